"""Composites along axes, for which a routine stands in where those are the last."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from runtime.plugin import FLOATS, Choice, Op, Spec, Tensor, composite, replayed

from .axes import Ints
from .native import rows

SHORTEST_COPIED = 32
WORK = 8  # for each element, where a copy takes 1


def _other_axes(x: Spec, *scalars: Spec, axes: Ints) -> list[tuple[int | None, ...]]:
    return [(i, *[None] * len(scalars), i) for i in range(x.ndim - len(axes))]


def along_rows(name: str, function: Callable[..., Tensor], **checks: Any) -> Op:
    """`function(x, *scalars, axes)` as an op, whose plain values come from the routine `name`."""

    def choose(x: Any, *scalars: Spec, axes: Ints) -> Choice | None:
        size = math.prod([x.shape[axis] for axis in axes])
        are_rows = sorted(axes) == list(range(-len(axes), 0)) and 0 < size <= rows.LONGEST_ROW
        if not are_rows or any(each.ndim for each in scalars):
            return None
        if not x.contiguous and size < SHORTEST_COPIED < x.size // size:
            return None  # the ops work across many short rows at once
        sizes = rows.KINDS[name], ord(x.dtype.char), x.size // size, size
        return Choice(rows.ROUTINE, sizes, WORK * x.size * x.dtype.itemsize // 4)

    return composite(
        f"{name}_rows",
        replayed(function),
        routine={"choose": choose, "independent": _other_axes},
        dtypes=FLOATS[2:],
        promote=lambda x, *scalars: (x,) * (1 + len(scalars)),
        **checks,
    )
