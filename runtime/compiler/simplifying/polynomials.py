"""Collecting like terms in sums and products that derivative rules emitted.

Beside each sum and product stands its polynomial, over the values that are neither. An expression
keeps the form that it was written in unless terms of that polynomial actually merge. Differences
and sums with constants are never opened: a rule writes (1 - x) * (1 + x) for the sake of accuracy.
"""

from __future__ import annotations

from collections import Counter

from ...core.dtypes import DType
from ...plugin.registry import ops
from .values import Graph, Value

Monomial = tuple[int, ...]
Polynomial = dict[Monomial, float]
Scaled = tuple[float, Value | None]  # a factor that is yet to be applied; None stands for 1

MOST_TERMS = 16
MOST_FACTORS = 16
FEW = 3  # with no more variables, as in a higher derivative of one function, products are expanded


def _variables(*polynomials: Polynomial) -> int:
    return len({index for each in polynomials for monomial in each for index in monomial})


class Polynomials:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.known: dict[Value, Polynomial] = {}
        self.monomials: dict[Monomial, Value] = {}

    def applied(self, scaled: Scaled, dtype: DType) -> Value:
        factor, value = scaled
        if value is None:
            return self.graph.scalar(factor, dtype)
        if factor == 1:
            return value
        return self.graph.arithmetic(ops.multiply, self.graph.scalar(factor, dtype), value)

    def opaque(self, value: Value) -> Polynomial:
        self.monomials[(value.index,)] = value
        return {(value.index,): 1.0}

    def of(self, value: Value) -> Polynomial:
        return self.known.get(value) or self.opaque(value)

    def multiply(self, a: Value, b: Value) -> Value:
        left, right = self.of(a), self.of(b)
        if len(left) * len(right) > 1 and _variables(left, right) > FEW:
            left = left if len(left) == 1 else self.opaque(a)
            right = right if len(right) == 1 else self.opaque(b)
        product: Polynomial = {}
        for p, c in left.items():
            for q, d in right.items():
                monomial = tuple(sorted(p + q))
                product[monomial] = product.get(monomial, 0.0) + c * d
        value = self.graph.arithmetic(ops.multiply, a, b)
        if len(product) <= MOST_TERMS and len(monomial) <= MOST_FACTORS:
            self.known[value] = product
            if len(product) == 1 and product[monomial] == 1:
                self.monomials[monomial] = value
        return value

    def add(self, c: float, a: Value, d: float, b: Value) -> Scaled:
        left, right = self.of(a), self.of(b)
        total = {monomial: c * each for monomial, each in left.items()}
        for monomial, each in right.items():
            # A term that cancels stays, with factor 0, because it may be infinite.
            total[monomial] = total.get(monomial, 0.0) + d * each
        merged = len(total) < len(left) + len(right)
        if merged and (_variables(total) <= FEW or all(m in self.monomials for m in total)):
            factor, value = self.written(total, a.dtype)
        else:
            factor, value = self.sum((c, a), (d, b), a.dtype)
        if value is not None and factor and 1 < len(total) <= MOST_TERMS:
            self.known.setdefault(value, {m: each / factor for m, each in total.items()})
        return factor, value

    def sum(self, first: Scaled, second: Scaled, dtype: DType) -> Scaled:
        (c, a), (d, b) = first, second
        if a is not None and b is not None and c and abs(c) == abs(d):
            return c, self.graph.arithmetic(ops.add if c == d else ops.subtract, a, b)
        if c == -1 and a is not None:
            return 1.0, self.graph.arithmetic(ops.subtract, self.applied(second, dtype), a)
        if d == -1 and b is not None:
            return 1.0, self.graph.arithmetic(ops.subtract, self.applied(first, dtype), b)
        terms = self.applied(first, dtype), self.applied(second, dtype)
        return 1.0, self.graph.arithmetic(ops.add, *terms)

    def written(self, polynomial: Polynomial, dtype: DType) -> Scaled:
        """A polynomial as values: from its monomials if they exist, else by Horner's rule."""
        if all(not monomial or monomial in self.monomials for monomial in polynomial):
            total, *rest = [(c, self.monomials.get(m)) for m, c in polynomial.items()]
            for term in rest:
                total = self.sum(total, term, dtype)
            return total
        counts = Counter(index for monomial in polynomial for index in set(monomial))
        common = max(counts, key=lambda index: (counts[index], index))
        inner: Polynomial = {}
        outer: Polynomial = {}
        for monomial, c in polynomial.items():
            if common in monomial:
                position = monomial.index(common)
                inner[monomial[:position] + monomial[position + 1 :]] = c
            else:
                outer[monomial] = c
        factor, value = self.written(inner, dtype)
        variable = self.monomials[(common,)]
        value = variable if value is None else self.graph.arithmetic(ops.multiply, value, variable)
        if not outer:
            return factor, value
        return self.sum((factor, value), self.written(outer, dtype), dtype)
