"""Tensors as grids of pieces, each with a value of its own.

What `concat` or the gradient of a slice puts together stays in pieces, and so does a very short
axis, such as x, y, z or the directions of a Hessian. Ops then work piece by piece. That saves the
copy, drops pieces that are zero or unused, and turns a sum over a short axis into plain additions.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...core.dtypes import DType
from ...core.layout import contiguous_strides
from ...plugin.registry import ops
from ..tasks import Buffer, Ints
from .algebra import Algebra
from .polynomials import Scaled
from .values import Value, names_of

Term = Scaled | None  # None is a true zero
Cuts = dict[int, Ints]  # by axis: where pieces start, after the first

THINNEST = 16  # a piece that is a smaller part of its axis is not worth an op of its own


class Box(NamedTuple):
    starts: Ints
    shape: Ints
    names: Ints


def boxes(shape: Ints, cuts: Cuts) -> Iterator[Box]:
    """The pieces of a grid, with the last axis changing fastest."""
    bounds = [itertools.pairwise((0, *cuts.get(i, ()), size)) for i, size in enumerate(shape)]
    for spans in itertools.product(*bounds):
        sizes = tuple([stop - start for start, stop in spans])
        yield Box(tuple([start for start, _ in spans]), sizes, names_of(sizes))


def add_cuts(cuts: Cuts, axis: int, size: int, starts: Any) -> None:
    found = sorted({start for start in (*cuts.get(axis, ()), *starts) if 0 < start < size})
    if found:
        cuts[axis] = tuple(found)


def count_of(cuts: Cuts) -> int:
    return math.prod([len(starts) + 1 for starts in cuts.values()])


def has_slivers(shape: Ints, cuts: Cuts) -> bool:
    return any(
        (stop - start) * THINNEST < shape[axis]
        for axis, starts in cuts.items()
        for start, stop in itertools.pairwise((0, *starts, shape[axis]))
    )


class Pieces:
    """`terms` has one entry per box of the grid."""

    __slots__ = ("boxes", "cuts", "dtype", "joined", "names", "shape", "terms")

    def __init__(
        self, shape: Ints, dtype: DType, terms: Sequence[Term], cuts: Cuts | None = None
    ) -> None:
        self.shape, self.dtype, self.terms, self.cuts = shape, dtype, terms, cuts or {}
        self.names = names_of(shape)
        self.boxes = list(boxes(shape, cuts)) if cuts else None
        self.joined: Pieces | None = None

    def settle(self) -> None:
        """Make sure that `terms` is filled in."""

    def at(self, position: Sequence[int]) -> tuple[Box, Term]:
        if self.boxes is None:
            return Box((0,) * len(self.shape), self.shape, self.names), self.terms[0]
        index = 0
        for axis, starts in sorted(self.cuts.items()):
            index = index * (len(starts) + 1) + bisect.bisect(starts, position[axis])
        return self.boxes[index], self.terms[index]


class Cutter:
    """Takes pieces apart and puts them together."""

    def __init__(self, algebra: Algebra) -> None:
        self.algebra, self.graph = algebra, algebra.graph

    def value(self, term: Term, dtype: DType) -> Value:
        return self.graph.scalar(0, dtype) if term is None else self.algebra.applied(term, dtype)

    def part(self, x: Pieces, starts: Ints, names: Ints) -> Term:
        """`x` from `starts` on, under these names. That must lie within one piece."""
        box, term = x.at(starts)
        if term is None or term[1] is None or not term[1].names:
            return term
        if names == box.names:
            return term
        shifts = [start - origin for start, origin in zip(starts, box.starts)]
        return term[0], self.graph.moved(term[1], box.names, names, shifts)

    def whole(self, x: Pieces) -> Pieces:
        """`x` in one piece."""
        if x.boxes is not None and x.joined is None:
            x.settle()
            strides, version = contiguous_strides(x.shape), None
            for box, term in zip(x.boxes, x.terms):
                offset = sum([start * step for start, step in zip(box.starts, strides)])
                value = self.value(term, x.dtype)
                version = self.write(x.shape, version, value, box.names, (offset, strides), True)
            x.joined = Pieces(x.shape, x.dtype, [(1.0, version)])
        return x.joined or x

    def whole_value(self, x: Pieces) -> Value:
        return self.value(self.whole(x).terms[0], x.dtype)

    def contiguous(self, x: Pieces) -> Value:
        """`x` as all of a buffer, in row-major order."""
        value, strides = self.whole_value(x), contiguous_strides(x.shape)
        in_order = (value.offset, value.along(x.names)) == (0, strides)
        if in_order and value.buffer.size == math.prod(x.shape):
            return value
        key = (ops.copy, value, x.shape)
        if key not in self.graph.operations:
            axes = tuple([name for name in x.names if name])
            made = self.graph.operation("map", ops.copy, None, axes, (value,))
            self.graph.operations[key] = made.outputs = [self.graph.fresh(x.dtype, axes, made)]
        return self.graph.operations[key][0]

    def write(
        self,
        shape: Ints,
        version: Value | None,
        value: Value,
        names: Ints,
        window: tuple[int, Ints],
        disjoint: bool,
        combine: Any = None,
    ) -> Value:
        """The next version of a contiguous tensor, with `value` in a window of it."""
        graph, (offset, strides) = self.graph, window
        key = (shape, version, value, names, offset, tuple(strides), combine)
        if key not in graph.operations:
            inputs: tuple[Value, ...] = (value,)
            if combine is not None and version is not None:
                inputs = graph.value(version.buffer, offset, names, strides, version.maker), value
            axes = tuple([name for name in names if name])
            made = graph.operation("window", combine or ops.copy, None, axes, inputs)
            buffer = Buffer(value.dtype, math.prod(shape))
            made.outputs = [graph.value(buffer, offset, names, strides, made)]
            made.base, made.disjoint = version, disjoint
            whole = graph.value(buffer, 0, names_of(shape), contiguous_strides(shape), made)
            graph.operations[key] = [whole]
        return graph.operations[key][0]
