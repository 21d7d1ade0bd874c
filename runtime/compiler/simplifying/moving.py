"""Views and assemblies of pieces.

An op only says how it maps strides. Giving it a stride of 1 along one axis and 0 along the others
shows where that axis goes.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...core.layout import contiguous_strides
from ..tasks import Ints
from .pieces import Box, Cuts, Cutter, Pieces, Term, add_cuts, boxes, count_of

SMALLEST_WINDOW = 16  # a smaller part of a tensor is written in place
MOST_UNROLLED = 8


def _unit(rank: int, axis: int) -> Ints:
    return tuple([int(i == axis) for i in range(rank)])


def _moving(shape: Ints, steps: Ints) -> list[int]:
    return [axis for axis, step in enumerate(steps) if step and shape[axis] > 1]


def _dot(positions: Ints, strides: Ints) -> int:
    return sum([position * stride for position, stride in zip(positions, strides)])


def view(cutter: Cutter, x: Pieces, shape: Ints, kernel: Any, attrs: Any) -> Pieces:
    def rule(strides: Ints) -> Any:
        return kernel.rule(x.shape, strides, shape, **attrs)

    result = _viewed_pieces(cutter, x, shape, rule)
    if result is None and x.cuts:
        result = _viewed_pieces(cutter, cutter.whole(x), shape, rule)
    if result is None:
        copy = Pieces(x.shape, x.dtype, [(1.0, cutter.contiguous(x))])
        result = _viewed_pieces(cutter, copy, shape, rule)
    assert result is not None, "a view rule must accept a contiguous input"
    return result


def _viewed_pieces(
    cutter: Cutter, x: Pieces, shape: Ints, rule: Callable[[Ints], Any]
) -> Pieces | None:
    cuts: Cuts = {}
    probes = {axis: rule(_unit(len(x.shape), axis)) for axis in x.cuts}
    for axis, probe in probes.items():
        targets = [] if probe is None else _moving(shape, probe[1])
        if probe is None or (len(targets) > 1 and x.shape[axis] > MOST_UNROLLED**2):
            return None
        for target in targets:
            first, step = probe[0], probe[1][target]
            crossings = [
                -((first - cut) // step) if step > 0 else (first - cut) // -step + 1
                for cut in x.cuts[axis]
            ]
            size = shape[target]
            add_cuts(cuts, target, size, crossings if len(targets) == 1 else range(size))
    terms: list[Term] = []
    for box in boxes(shape, cuts):
        position = [0] * len(x.shape)
        for axis, (first, steps) in probes.items():
            position[axis] = first + _dot(box.starts, steps)
        source, term = x.at(position)
        if term is not None and (value := term[1]) is not None and value.names:
            strides = value.along(source.names)
            if (found := rule(strides)) is None:
                return None
            shift = found[0] - _dot(source.starts, strides) + _dot(box.starts, found[1])
            at = value.offset + shift
            term = term[0], cutter.graph.value(value.buffer, at, box.names, found[1], value.maker)
        terms.append(term)
    return Pieces(shape, x.dtype, terms, cuts)


class Part(NamedTuple):
    """A box of an input in the output: `axes` has, for each axis of the output, the input's."""

    x: Pieces
    origin: Ints  # in the input
    starts: Ints  # in the output
    axes: list[int | None]


def _parts(inputs: Sequence[Pieces], shape: Ints, kernel: Any, attrs: Any) -> list[Part] | None:
    """Where the inputs lie. A short axis with gaps in its window is taken apart; others cannot."""
    shapes, rank = [x.shape for x in inputs], len(shape)
    probes = [kernel.windows(shape, _unit(rank, axis), shapes, **attrs) for axis in range(rank)]
    found = []
    for x, windows in zip(inputs, zip(*probes)):
        axes: list[int | None] = [None] * rank
        spans = [range(min(size, 1)) for size in x.shape]
        for axis in _moving(x.shape, x.shape):
            steps = [own[axis] for _, own in windows]
            if sum(map(abs, steps)) == 1 and 1 in steps and axes[steps.index(1)] is None:
                axes[steps.index(1)] = axis
            else:
                spans[axis] = range(x.shape[axis])
        if math.prod(map(len, spans)) > MOST_UNROLLED:
            return None
        for origin in itertools.product(*spans):
            starts = tuple([start + _dot(origin, steps) for start, steps in windows])
            found.append(Part(x, origin, starts, axes))
    return found


def _cuts_for(parts: Sequence[Part], shape: Ints) -> Cuts:
    cuts: Cuts = {}
    for x, _, starts, axes in parts:
        for target, (start, axis) in enumerate(zip(starts, axes)):
            bounds = (0, 1) if axis is None else (0, *x.cuts.get(axis, ()), x.shape[axis])
            add_cuts(cuts, target, shape[target], [start + bound for bound in bounds])
    return cuts


class Assembly(Pieces):
    """Inputs in their places. The pieces are worked out by `settle`, as more inputs may follow."""

    def __init__(
        self,
        cutter: Cutter,
        shape: Ints,
        parts: list[Part],
        combine: Callable[[Term, Term], Term] | None,
    ) -> None:
        super().__init__(shape, parts[0].x.dtype, (), _cuts_for(parts, shape))
        self.cutter, self.parts, self.combine = cutter, parts, combine
        for part in parts:
            part.x.settle()

    def settle(self) -> None:
        self.terms = self.terms or [self.term(box) for box in boxes(self.shape, self.cuts)]

    def term(self, box: Box) -> Term:
        covering: list[Term] = []
        for x, origin, starts, axes in self.parts:
            position, names = list(origin), [0] * len(x.shape)
            for start, axis, at, name in zip(starts, axes, box.starts, box.names):
                if not 0 <= at - start < (1 if axis is None else x.shape[axis]):
                    break
                if axis is not None:
                    position[axis], names[axis] = at - start, name
            else:
                covering.append(self.cutter.part(x, tuple(position), tuple(names)))
        self.cutter.graph.axes = box.names
        if self.combine is None:
            return covering[-1]
        # Terms with the same constant factor come first, so that it is applied once.
        factors = [term and abs(term[0]) for term in covering]
        order = sorted(range(len(covering)), key=lambda i: -factors.count(factors[i]))
        return functools.reduce(self.combine, [covering[i] for i in order])


def assemble(
    cutter: Cutter,
    inputs: list[Pieces],
    shape: Ints,
    kernel: Any,
    attrs: Any,
    most_pieces: int,
    combine: Callable[[Term, Term], Term] | None,
) -> Pieces:
    """The inputs in their windows: as pieces if they are few, else written to one buffer."""
    base = inputs[0]
    parts: list[Part] = []
    if len(inputs) <= most_pieces and not (kernel.overlay and _suits_an_update(inputs)):
        parts = _parts(inputs, shape, kernel, attrs) or []
    if parts and kernel.overlay and isinstance(base, Assembly) and base.combine is combine:
        parts[:1] = base.parts
    if not 0 < len(parts) <= most_pieces or count_of(_cuts_for(parts, shape)) > most_pieces:
        return _written(cutter, inputs, shape, kernel, attrs)
    result = Assembly(cutter, shape, parts, combine)
    if not result.cuts:
        result.settle()
    return result


def _suits_an_update(inputs: list[Pieces]) -> bool:
    """Whether writing into the first input's memory beats keeping pieces."""
    base, size = inputs[0], math.prod(inputs[0].shape)
    if any(math.prod(x.shape) * SMALLEST_WINDOW < size for x in inputs):
        return True
    term = None if any(x.cuts for x in inputs) else base.terms[0]
    return term is not None and term[1] is not None and bool(term[1].names)


def _written(cutter: Cutter, inputs: list[Pieces], shape: Ints, kernel: Any, attrs: Any) -> Pieces:
    shapes = [x.shape for x in inputs]
    windows = list(zip(inputs, kernel.windows(shape, contiguous_strides(shape), shapes, **attrs)))
    version = cutter.contiguous(windows.pop(0)[0]) if kernel.overlay else None
    for x, window in windows:
        if 0 not in x.shape:
            value, disjoint = cutter.whole_value(x), not kernel.overlay
            version = cutter.write(shape, version, value, x.names, window, disjoint, kernel.combine)
    return Pieces(shape, inputs[0].dtype, [(1.0, version)])
