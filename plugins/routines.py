"""Which compiled routine serves a call, and the sizes that it is given."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from runtime.plugin import DType, Spec

from .native import moves, radix

ROUTINES = moves.__pyx_capi__ | radix.__pyx_capi__
MODES = ("set", "add", "max", "min")
SHORTEST_RADIX_SORT = 1024

Choice = tuple[Any, tuple[int, ...]] | None
Cut = tuple[int | None, ...]


def _words(dtype: DType) -> tuple[str, int]:
    """For moving elements: the letter of an unsigned type, and how many of it make one."""
    alignment = dtype.itemsize // (2 if dtype.kind == "c" else 1)
    letter, width = {4: ("I", 4), 8: ("L", 8)}.get(alignment, ("B", 1))
    return letter, dtype.itemsize // width


def _numbers(dtype: DType, adds: bool) -> tuple[str, int] | None:
    """For arithmetic: the letter of a type that the routines compute in, and how many make one."""
    if dtype.char in "fdl":
        return dtype.char, 1
    return (dtype.char.lower(), 2) if adds and dtype.kind == "c" else None


def _lookup(
    table: Spec, index: Spec, axes: tuple[int, int], batch: int, items: tuple[str, int], mode: str
) -> tuple[int, ...]:
    shape, (start, stop) = table.shape, axes
    parts = (shape[:batch], shape[batch:start], shape[start:stop], index.shape[batch:])
    inner = math.prod(shape[stop:]) * items[1]
    return (ord(items[0]), *map(math.prod, parts), inner, MODES.index(mode))


def for_gather(table: Any, index: Spec, axes: tuple[int, int], batch: int) -> Choice:
    # A table is copied to make it contiguous, which pays only if much of it is read.
    rows, read = math.prod(table.shape[axes[0] : axes[1]]), math.prod(index.shape[batch:])
    if not table.contiguous and rows > 4 * read and table.size > 1024:
        return None
    return ROUTINES["gather"], _lookup(table, index, axes, batch, _words(table.dtype), "set")


def for_scatter(mode: str) -> Callable[..., Choice]:
    def choose(table: Spec, index: Spec, rows: Spec, axes: tuple[int, int], batch: int) -> Choice:
        items = _words(table.dtype) if mode == "set" else _numbers(table.dtype, mode == "add")
        return items and (ROUTINES["scatter"], _lookup(table, index, axes, batch, items, mode))

    return choose


def rows_of_lookup(table: Spec, index: Spec, axes: tuple[int, int], batch: int) -> list[Cut]:
    """The independent axes of a table, an index, and the rows that it chooses."""
    cuts: list[Cut] = [(i, i if i < batch else None, i) for i in range(axes[0])]
    return cuts + [(None, i, axes[0] + i - batch) for i in range(batch, len(index.shape))]


def rows_of_scatter(mode: str) -> Callable[..., list[Cut]]:
    """Blocks of the index add into copies of the table, which must be small beside the rows.

    Those copies are not widened, so in float32 an entry must not have very many terms.
    """

    def cuts(table: Spec, index: Spec, rows: Spec, **attrs: Any) -> list[Cut]:
        terms = math.prod(rows.shape) // math.prod(table.shape)
        adds = mode == "add" and terms >= 4 and (terms <= 512 or table.dtype.char not in "fF")
        found = rows_of_lookup(table, index, **attrs)
        return [(*cut, cut[0]) for cut in found if adds or cut[0] is not None]

    return cuts


def rows_of_scan(*operands: Spec, axis: int, **attrs: Any) -> list[Cut]:
    rank = len(operands[0].shape)
    return [(i,) * (len(operands) + 1) for i in range(rank) if i != axis % rank]


def for_flat_index(*indices: Spec, sizes: tuple[int, ...], wrap: bool, caller: str) -> Choice:
    return ROUTINES["flat_index"], (math.prod(indices[0].shape), len(sizes), wrap, *sizes)


def _scan(routine: str, x: Spec, axis: int, items: tuple[str, int], *options: int) -> Choice:
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis:][1:])
    return ROUTINES[routine], (ord(items[0]), outer, x.shape[axis], inner * items[1], *options)


def for_cumulative_sum(x: Spec, axis: int) -> Choice:
    items = _numbers(x.dtype, True)
    return items and _scan("cumulative_sum", x, axis, items)


def for_cumulative_prod(x: Spec, axis: int) -> Choice:
    return _scan("cumulative_prod", x, axis, (x.dtype.char, 1)) if x.dtype.char in "fd" else None


def for_prod(x: Any, axes: tuple[int, ...], keepdims: bool) -> Choice:
    adjacent = axes and max(axes) - min(axes) < len(axes)
    if not (adjacent and x.dense and x.dtype.char in "fd"):
        return None
    start, stop = x.ndim + min(axes), x.ndim + max(axes) + 1
    parts = x.shape[:start], x.shape[start:stop], x.shape[stop:]
    return ROUTINES["prod"], (ord(x.dtype.char), *map(math.prod, parts))


def for_recurrence(factors: Spec, terms: Spec, axis: int) -> Choice:
    letter = terms.dtype.char
    return _scan("recurrence", terms, axis, (letter, 1)) if letter in "fd" else None


def for_argsort(x: Spec, axis: int, descending: bool, stable: bool) -> Choice:
    if x.dtype.char not in "fdil" or x.shape[axis] < SHORTEST_RADIX_SORT:
        return None
    return _scan("argsort", x, axis, (x.dtype.char, 1), descending)


def for_running_best(x: Spec, axis: int, largest: bool) -> Choice:
    chosen = _scan("running_best", x, axis, (x.dtype.char, 1)) if x.dtype.char in "fd" else None
    return chosen and (chosen[0], (*chosen[1], 1 if largest else -1))
