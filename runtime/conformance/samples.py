"""The inputs that an op is tried on."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import runtime as rt

from ..core.dtypes import DType
from ..plugin.checks import Case, Interval
from .comparing import Array, is_inexact

Shape = tuple[int, ...]
LARGEST = 1e100  # stands for an infinite end of a domain


@dataclass(frozen=True)
class Sample:
    """One call, with data. If `pointwise`, each element is a call of its own."""

    case: Case
    dtypes: tuple[DType, ...]
    domains: tuple[Interval, ...]
    seed: int
    pointwise: bool
    operands: tuple[Any, ...] = ()
    declared: Any = None  # what the op's record says about this very call

    @property
    def arrays(self) -> list[Array]:
        return [x for x in self.operands if isinstance(x, np.ndarray)]

    @property
    def size(self) -> int:
        return sum(x.size for x in self.arrays)

    @property
    def shapes(self) -> list[Shape]:
        """Of the operands that the case gives as shapes."""
        return [x.shape for x, given in zip(self.operands, self.case.operands) if is_shape(given)]

    def rng(self, stream: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])

    def tensors(self, device: str | None = None) -> list[Any]:
        return [
            rt.asarray(x, device=device) if isinstance(x, np.ndarray) else x for x in self.operands
        ]

    def having(self, operands: Sequence[Any]) -> Sample:
        """The same case with these operands."""
        items = [np.asarray(x) if isinstance(x, np.generic) else x for x in operands]
        return replace(self, operands=tuple(items))

    def mapped(self, function: Callable[[Array], Any]) -> Sample:
        return self.having([function(x) if isinstance(x, np.ndarray) else x for x in self.operands])

    def spread(self) -> Sample:
        """With the operands broadcast against each other, and flat."""
        return self.having([x.ravel() for x in np.broadcast_arrays(*self.operands)])

    def narrowed(self) -> Sample:
        """With floating-point operands in the dtypes that the sample was drawn in."""
        pairs = zip(self.operands, self.dtypes)
        return self.having([x.astype(dtype.dtype) if is_inexact(x) else x for x, dtype in pairs])

    def drawn(self, stream: int = 0, shapes: Sequence[Shape] | None = None) -> Sample:
        """The same case with fresh data, and with other `shapes` if they are given."""
        rng, operands = self.rng(100 + stream), []
        remaining = iter(self.shapes if shapes is None else shapes)
        for given, dtype, domain in zip(self.case.operands, self.dtypes, self.domains):
            if is_shape(given):
                given = draw(rng, next(remaining, given), dtype, domain)
            elif callable(given):
                given = np.asarray(given(rng, dtype.dtype))
            elif isinstance(given, (list, rt.Tensor)):
                given = np.asarray(given)
            operands.append(given)
        return self.having(operands)

    def resized(self, size_for: Callable[[int], int]) -> Sample:
        """Sizes that were equal stay equal, which keeps most ops' demands on them."""
        return self.drawn(shapes=[tuple(map(size_for, shape)) for shape in self.shapes])

    def each_resized(self, size_for: Callable[[int], int]) -> Iterator[Sample]:
        """One of the distinct sizes changed at a time."""
        for size in sorted({n for shape in self.shapes for n in shape}, reverse=True):
            if 0 <= size_for(size) != size:
                yield self.resized(lambda n, size=size: size_for(n) if n == size else n)  # type: ignore[misc]

    def smaller(self, index: int | None) -> Iterator[Sample]:
        """Candidates for a simpler input that still fails, given where this one did."""
        if not self.pointwise or any(x.ndim != 1 for x in self.arrays):
            yield from self.each_resized(lambda n: min(n, 1))
            yield from self.each_resized(lambda n: n - 1 if n > 2 else n)
        elif (count := self.arrays[0].size) > 1:
            order = np.argsort(np.sum(np.abs(self.arrays), 0, dtype=float), kind="stable")
            singles = [[i] for i in order]
            halves = [order[: count // 2], order[count // 2 :]]
            hinted = [] if index is None else [[index % count]]
            for part in [*singles[:8], *hinted, *halves, *singles[8:]]:
                yield self.mapped(lambda x, part=part: x[part])  # type: ignore[misc]

    def rounded(self, digits: int) -> Sample | None:
        """This sample in round numbers, if those are still inside the domain."""
        operands = list(self.operands)
        for i, (x, given, domain) in enumerate(zip(operands, self.case.operands, self.domains)):
            if is_shape(given) and is_inexact(x):
                operands[i] = np.round(x, digits)
                if not np.all(inside(operands[i].real, domain) & ((operands[i] != 0) | (x == 0))):
                    return None
        return self.having(operands)

    def as_text(self, name: str) -> str:
        parts = [*map(shown, self.operands), *[f"{k}={v!r}" for k, v in self.case.attrs.items()]]
        return f"{name}({', '.join(parts)})"


def is_shape(operand: Any) -> bool:
    return type(operand) is tuple


def inside(values: Any, domain: Interval) -> Any:
    return (values > domain[0]) & (values < domain[1])


def shown(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return repr(value)
    if not value.size:
        return f"{value.dtype}(shape {value.shape})"
    text = np.array2string(value, sys.maxsize, separator=", ", threshold=64, floatmode="unique")
    return f"{value.dtype}({' '.join(text.split())})"


def draw(rng: np.random.Generator, shape: Shape, dtype: DType, domain: Interval) -> Array:
    """Values that cover `domain` evenly, and keep a little away from its ends and from 0."""
    count = int(np.prod(shape))
    low, high = max(domain[0], -LARGEST), min(domain[1], LARGEST)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype.dtype)
        first = min(max(int(np.ceil(low)), limits.min), limits.max)
        last = max(min(int(np.floor(high)), limits.max), first)
        return np.asarray(rng.integers(first, last, shape, dtype.dtype, endpoint=True))
    fractions = 0.005 + 0.99 * (rng.permutation(count) + rng.random(count)) / max(count, 1)
    values = low + (high - low) * fractions
    if high - low > 20:
        # Even steps across a wide domain would miss what happens at the scale of 1.
        start, stop = np.arcsinh([low, high])
        values[::2] = np.sinh(start + (stop - start) * fractions[::2])
    margin = min(high - low, 4) / 80
    moved = values + np.copysign(margin, values)
    values = np.where((np.abs(values) < margin) & inside(moved, domain), moved, values)
    if dtype.kind == "c":
        values = values + 20j * margin * rng.uniform(0.1, 1, count) * rng.choice([-1, 1], count)
    return values.reshape(shape).astype(dtype.dtype)


def noise(rng: np.random.Generator, like: Any) -> Array:
    """A tangent or cotangent for `like`, with no element near 0 or 1."""
    values = rng.uniform(0.3, 0.9, like.shape) * rng.choice([-1, 1], like.shape)
    if like.dtype.kind == "c":
        values = values * np.exp(1j * rng.uniform(0.3, 1.3, like.shape))
    return np.asarray(values).astype(like.dtype)
