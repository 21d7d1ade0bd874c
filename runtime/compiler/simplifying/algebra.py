"""The arithmetic of derivatives: constants are put off, and nothing is computed twice.

Nested derivatives reach the same quantity by different routes, since mixed partials commute. Often
one route has an extra factor per row, the cotangent of the loss. Here the second route reuses the
first, also through matrix products. Only what exists already is reused; all else stays as written.
"""

from __future__ import annotations

import math
from typing import Any

from ...core.dtypes import DType
from ...plugin.registry import ops
from . import fingerprints
from .fingerprints import Fingerprint
from .polynomials import Polynomials, Scaled
from .values import Graph, Ints, Value


def _modest(factor: float) -> bool:
    """Whether a factor may be applied later: a larger one moves the point of overflow too far."""
    return 1e-6 < abs(factor) < 1e6


def _factored(scaled: Scaled) -> Scaled:
    factor, value = scaled
    if value is not None and value.number and math.isfinite(factor * value.number):
        return factor * value.number, None
    return scaled


def _is_per_row(narrow: Value, other: Value) -> bool:
    """Whether `narrow` lacks an axis of `other`, but has the longest axis of the two."""
    names = narrow.names
    return bool(names) and not other.names <= names and max(names) >= max(other.names)


class Algebra:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.polynomials = graph, Polynomials(graph)
        self.fingerprints: dict[Value, Fingerprint] = {}
        self.by_key: dict[int, tuple[Value, Fingerprint]] = {}
        self.scales: dict[Value, Value] = {}  # a factor per row that all terms of a value have
        self.products: dict[Any, Scaled] = {}

    def applied(self, scaled: Scaled, dtype: DType) -> Value:
        return self.polynomials.applied(scaled, dtype)

    def fingerprint(self, value: Value) -> Fingerprint:
        if value not in self.fingerprints:
            self.remember(value, fingerprints.variable(value.index), None)
        return self.fingerprints[value]

    def remember(self, value: Value, fingerprint: Fingerprint, scale: Value | None) -> None:
        if 1e-30 < fingerprint[1] < 1e30:
            self.fingerprints.setdefault(value, fingerprint)
            self.by_key.setdefault(fingerprints.key(fingerprint), (value, fingerprint))
        if scale is not None:
            self.scales[value] = scale

    def found(self, fingerprint: Fingerprint) -> tuple[float, Value] | None:
        entry = self.by_key.get(fingerprints.key(fingerprint))
        if entry is None or not _modest(ratio := fingerprints.ratio(fingerprint, entry[1])):
            return None
        return ratio, entry[0]

    def reused(self, fingerprint: Fingerprint, scale: Value | None) -> tuple[float, Value] | None:
        """An earlier value with this fingerprint, or `scale` times an earlier one."""
        result = self.found(fingerprint)
        if result is None and scale is not None:
            result = self.found(fingerprints.quotient(fingerprint, self.fingerprint(scale)))
            if result is not None:
                result = result[0], self.polynomials.multiply(scale, result[1])
                self.remember(result[1], fingerprints.scaled(fingerprint, 1 / result[0]), scale)
        return result

    def rescaled(self, factor: float, scaled: Scaled, dtype: DType) -> Scaled:
        if scaled[1] is None and (_modest(factor * scaled[0]) or abs(factor) == 1):
            return factor * scaled[0], None
        if not _modest(factor * scaled[0]):
            value = self.applied(scaled, dtype)
            return 1.0, self.applied((factor, value), dtype)
        return factor * scaled[0], scaled[1]

    def multiply(self, first: Scaled, second: Scaled, dtype: DType) -> Scaled:
        (c, a), (d, b) = first, second = _factored(first), _factored(second)
        if a is None or b is None:
            return self.rescaled(c, second, dtype) if a is None else self.rescaled(d, first, dtype)
        if not _modest(c * d):
            c, a, d, b = 1.0, self.applied(first, dtype), 1.0, self.applied(second, dtype)
        scale = a if _is_per_row(a, b) else b if _is_per_row(b, a) else None
        if scale is None and (a in self.scales) != (b in self.scales):
            scale = self.scales.get(a) or self.scales[b]
        fingerprint = fingerprints.product(self.fingerprint(a), self.fingerprint(b))
        result = self.reused(fingerprint, scale)
        if result is None:
            result = 1.0, self.polynomials.multiply(a, b)
            self.remember(result[1], fingerprint, scale)
        return self.rescaled(c * d, result, dtype)

    def add(self, first: Scaled, second: Scaled, dtype: DType) -> Scaled:
        (c, a), (d, b) = first, second = _factored(first), _factored(second)
        if a is None and b is None and c + d:
            return c + d, None
        if a is None or b is None:
            terms = self.applied(first, dtype), self.applied(second, dtype)
            return 1.0, self.graph.arithmetic(ops.add, *terms)
        fingerprint = fingerprints.total(
            fingerprints.scaled(self.fingerprint(a), c), fingerprints.scaled(self.fingerprint(b), d)
        )
        scale = self.scales.get(a)
        scale = scale if scale is self.scales.get(b) else None
        result = self.reused(fingerprint, scale)
        if result is not None:
            return result
        factor, value = self.polynomials.add(c, a, d, b)
        if value is None or not _modest(factor):
            return 1.0, self.applied((factor, value), dtype)
        self.remember(value, fingerprints.scaled(fingerprint, 1 / factor), scale)
        return factor, value

    def contract(
        self, op: Any, first: Scaled, second: Scaled, axes: Ints, kept: int, dtype: DType
    ) -> Scaled:
        """The sum of products along all but the first `kept` of `axes`."""
        (c, a), (d, b) = first, second
        if a is None or b is None:
            c, a, d, b = 1.0, self.applied(first, dtype), 1.0, self.applied(second, dtype)
        summed = frozenset(axes[kept:]) - {0}
        # A factor that is constant along the sum may stand outside; any other, on either operand.
        keys: list[tuple[Value | None, Any]] = [(None, (frozenset((a, b)), summed))]
        for x, y in ((a, b), (b, a)):
            if x.factors is not None:
                scale, rest = x.factors
                pair = frozenset((rest, y))
                inside = not scale.names.isdisjoint(summed)
                keys.append((None, (pair, summed, scale)) if inside else (scale, (pair, summed)))
        for outside, key in keys:
            if key in self.products:
                result = self.rescaled(c * d, self.products[key], dtype)
                return result if outside is None else self.multiply((1.0, outside), result, dtype)
        operands = self.applied((c, a), dtype), self.applied((d, b), dtype)
        value = self.graph.gathered("contract", op, None, in_order(*operands), axes, kept)
        self.products.update([(key, (1 / (c * d), value)) for scale, key in keys if scale is None])
        return 1.0, value


def in_order(a: Value, b: Value) -> tuple[Value, Value]:
    """The operands of a contraction, in an order that does not depend on how it was written."""
    return (a, b) if (sorted(a.names), a.index) <= (sorted(b.names), b.index) else (b, a)
