"""Ordering and merging the dimensions of a loop nest."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..compiler.tasks import Ints, Ref


class Axis(NamedTuple):
    """`size` steps, each of which moves an operand by its stride along `dimension`."""

    size: int
    dimension: int


def merged(dims: Ints, chosen: Iterable[int], refs: Sequence[Ref]) -> list[Axis]:
    """These dimensions in the first operand's memory order, and as few as all operands allow."""
    axes: list[Axis] = []
    for dimension in sorted(chosen, key=lambda d: [-abs(ref.strides[d]) for ref in refs]):
        size = dims[dimension]
        if axes and all(
            ref.strides[axes[-1].dimension] == ref.strides[dimension] * size for ref in refs
        ):
            size *= axes.pop().size
        axes.append(Axis(size, dimension))
    return axes


def is_dense(ref: Ref, axes: Sequence[Axis]) -> bool:
    """Whether an element's offset is its position in the nest."""
    expected = 1
    for size, dimension in reversed(axes):
        if ref.strides[dimension] != expected:
            return False
        expected *= size
    return True


def ceiling(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)
