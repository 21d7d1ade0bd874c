"""Which compiled routine serves a call, the sizes that it is given, and its independent axes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from runtime.plugin import Choice, DType, Spec

from .native import moves, ordering, scans

ROUTINES = moves.ROUTINES | ordering.ROUTINES | scans.ROUTINES
MODES = ("set", "add", "max", "min")
SORTERS = [ordering.numpy_function(np.dtype(name), "sort") for name in ("int32", "int64")]
MOST_AXES = 32
CACHED_BYTES, LINE_BYTES = 1 << 19, 64
SHORTEST_VECTORISED, SHORTEST_SHARED = 32, 1 << 14
# Work for each element, where a copy takes 1.
STEP, ROW, SORTING = 3, 4, 16

Cut = tuple[int | None, ...]
Groups = Sequence[Sequence[int]]


def _sizes(x: Spec, groups: Groups) -> list[int]:
    return [math.prod([x.shape[i] for i in group]) for group in groups]


def _strides(x: Any, groups: Groups) -> list[int] | None:
    """For each group of axes the stride that walks them as one, if all have such."""
    found = []
    for group in groups:
        moving = [(x.shape[i], x.strides[i]) for i in group if x.shape[i] != 1]
        if any(outer != n * inner for (_, outer), (n, inner) in itertools.pairwise(moving)):
            return None
        found.append(moving[-1][1] if moving else 1)
    return found


def _packed(x: Spec, groups: Groups) -> list[int]:
    """`_strides` for a contiguous copy."""
    sizes = _sizes(x, groups)
    return [math.prod(sizes[i + 1 :]) for i in range(len(sizes))]


def _cut_at(x: Spec, *bounds: int) -> Groups:
    return [range(*pair) for pair in itertools.pairwise((0, *bounds, x.ndim))]


def _numbers(dtype: DType, adds: bool) -> tuple[str, int] | None:
    """For arithmetic: the letter of a type that the routines compute in, and how many make one."""
    if dtype.char in "fdl":
        return dtype.char, 1
    return (dtype.char.lower(), 2) if adds and dtype.kind == "c" else None


def for_gather(table: Any, index: Spec, axes: tuple[int, int], batch: int) -> Choice | None:
    (start, stop), width = axes, table.dtype.itemsize
    whole = _strides(table, [range(start, stop)]) is not None
    groups = _cut_at(table, batch, start, stop if whole else stop - 1, stop)
    tables, outer, major, minor, inner = _sizes(table, groups)
    count, own = math.prod(index.shape[batch:]), _strides(table, groups)
    # Copying a table pays only if much of it is read, and then only if it lies across the cache.
    few = major * minor > 16 * count
    if own is None and few and table.size > 1024:
        return None
    last = next((abs(step) for step in reversed(table.strides) if step), 0)
    if not few and table.size * width > CACHED_BYTES and last * width >= LINE_BYTES:
        own = None
    *leading, per_minor, per_item = [step * width for step in own or _packed(table, groups)]
    work = tables * outer * count * (ROW + inner)
    if per_item == width:
        width, inner = width * inner, 1
    sizes = (0, 0, width, tables, outer, major * minor, count, inner, *leading, per_item)
    return Choice(ROUTINES["gather"], (*sizes, minor, per_minor), work, (0,) if own else ())


def for_scatter(mode: str) -> Callable[..., Choice | None]:
    def choose(table: Any, index: Spec, rows: Any, axes: Any, batch: int) -> Choice | None:
        items = ("B", 1) if mode == "set" else _numbers(table.dtype, mode == "add")
        if items is None or not table.size:
            return None
        tables, outer, size, inner = _sizes(table, _cut_at(table, batch, *axes))
        groups = _cut_at(rows, batch, axes[0], axes[0] + index.ndim - batch)
        count, width, own = _sizes(rows, groups)[2], table.dtype.itemsize, _strides(rows, groups)
        if own and own[-1] not in ((0, 1) if mode == "set" else (1,)):
            own = None
        strides = [step * width for step in own or _packed(rows, groups)]
        # Parts share one table only if a row costs more than picking out its index does.
        shared = tables * outer > 1 or inner * width >= LINE_BYTES or size * width > CACHED_BYTES
        work = tables * outer * count * (ROW + inner) if shared else 0
        width, inner = width // items[1], inner * items[1]
        if mode == "set" and strides[-1]:
            width, inner = width * inner, 1
        sizes = (ord(items[0]), MODES.index(mode), width, tables, outer, size, count, inner)
        return Choice(
            ROUTINES["scatter"], (*sizes, *strides), work, (2,) if own else (), None, True
        )

    return choose


def for_flat_index(*indices: Any, sizes: tuple[int, ...], wrap: bool, caller: str) -> Choice | None:
    count, steps = indices[0].size, [_strides(index, [range(index.ndim)]) for index in indices]
    axes = [n for size, step in zip(sizes, steps) for n in (size, step[0] if step else 1)]
    strided = [i for i, step in enumerate(steps) if step]
    found = Choice(
        ROUTINES["flat_index"], (count, len(sizes), wrap, *axes), count * len(sizes), strided
    )
    return found if len(sizes) <= MOST_AXES else None


def for_iota(size: int) -> Choice:
    return Choice(ROUTINES["iota"], (size,), size)


def _around(axes: Sequence[int], order: Sequence[int]) -> Groups | None:
    """The axes before, among and after `axes` in this order, if those are neighbours there."""
    places = [place for place, axis in enumerate(order) if axis - len(order) in axes]
    if not places or places[-1] - places[0] >= len(places):
        return None
    return order[: places[0]], order[places[0] : places[-1] + 1], order[places[-1] + 1 :]


def _scan(kind: str, letters: str, axes: Sequence[int], *operands: Any, flip: bool = False) -> Any:
    """Lines are walked as they lie in memory if they can be, and the result then lies likewise."""
    x = operands[0]
    if x.dtype.char not in letters or not x.size:
        return None
    order = sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))
    groups = _around(axes, order)
    found: list[Any] = [groups and _strides(each, groups) for each in operands]
    strided = tuple(range(len(operands)))
    if not groups or not all(strides and strides[-1] == 1 for strides in found):
        order, strided = list(range(x.ndim)), ()
        if (groups := _around(axes, order)) is None:
            return None
        found = [_packed(x, groups)]
    (outer, size, inner), parts = _sizes(x, groups), 1 + (x.dtype.kind == "c")
    steps = [strides[i] * parts for i in (0, 1) for strides in (found[0], found[-1])]
    sizes = (scans.KINDS[kind], ord(x.dtype.char.lower()), -flip, outer, size, inner * parts)
    return Choice(ROUTINES["scan"], (*sizes, *steps), STEP * x.size, strided, order)


def _without(choice: Choice | None, axes: Sequence[int], ndim: int) -> Choice | None:
    """A scan's choice, for a result that lacks these axes."""
    kept = [axis for axis in range(ndim) if axis - ndim not in axes]
    return choice and choice._replace(
        order=[kept.index(i) for i in choice.order or () if i in kept]
    )


def for_cumulative_sum(x: Spec, axis: int) -> Choice | None:
    return _scan("sum", "fdilFD", [axis], x)


def for_cumulative_prod(x: Spec, axis: int) -> Choice | None:
    return _scan("product", "fd", [axis], x)


def for_prod(x: Spec, axes: tuple[int, ...], keepdims: bool) -> Choice | None:
    return _without(_scan("last_product", "fd", axes, x), () if keepdims else axes, x.ndim)


def for_product_of_others(x: Spec, axes: tuple[int, ...]) -> Choice | None:
    return _scan("others", "fd", axes, x)


def for_recurrence(factors: Spec, terms: Spec, axis: int) -> Choice | None:
    return _scan("recurrence", "fd", [axis], factors, terms)


def for_running_extreme(x: Spec, axis: int, largest: bool) -> Choice | None:
    return _scan("best", "fdil", [axis], x, flip=not largest)


def for_running_best(x: Spec, axis: int, largest: bool) -> Choice | None:
    return _scan("latest_best", "fdil", [axis], x, flip=not largest)


def for_place_of_extreme(name: str) -> Callable[..., Choice | None]:
    def choose(x: Any, axis: int) -> Choice | None:
        size, function = x.shape[axis], ordering.numpy_function(x.dtype.dtype, name)
        others = _strides(x, [[i for i in range(x.ndim) if i - x.ndim != axis]])
        if function and size >= SHORTEST_VECTORISED:
            in_place = others and x.strides[axis] == 1
            if in_place or (axis == -1 and x.size < size * SHORTEST_VECTORISED // 2):
                pitch = (others[0] if others and in_place else size) * x.dtype.itemsize
                sizes = (function, x.size // size, size, pitch)
                return Choice(ROUTINES["find"], sizes, x.size, (0,) if in_place else ())
        found = _scan("first_best", "fdil", [axis], x, flip=name == "argmin")
        return _without(found, [axis], x.ndim)

    return choose


def for_running_log_sum(x: Any, axis: int) -> Choice | None:
    sizes = (ord(x.dtype.char), x.size // x.shape[axis], x.shape[axis])
    return Choice(ROUTINES["running_log_sum"], sizes, SORTING * x.size) if axis == -1 else None


def _sort(
    x: Any, axis: int, count: int, places: bool, descending: bool, ranks: Any = ()
) -> Choice | None:
    size = x.shape[axis]
    suits = (
        axis == -1
        and x.dtype.char in "fdil"
        and size < 2**31
        and len(ranks) <= ordering.LONGEST_RANKS
    )
    if not (suits and all(SORTERS)):
        return None
    lines = x.size // size
    sizes = (x.dtype.itemsize, x.dtype.kind == "f", lines, size, count, places, descending)
    work = 2 * ROW * x.size + SORTING * lines * count
    if lines == 1 and size < SHORTEST_SHARED:
        work = min(work, SHORTEST_SHARED * 2)
    return Choice(
        ROUTINES["sort"], (*SORTERS, *sizes, len(ranks), *ranks), work, rereads=lines == 1
    )


def for_sort(x: Spec, axis: int) -> Choice | None:
    return _sort(x, axis, x.shape[axis], False, False)


def for_argsort(x: Spec, axis: int, descending: bool, stable: bool) -> Choice | None:
    return _sort(x, axis, x.shape[axis], True, descending)


def for_first_places(x: Spec, count: int, descending: bool) -> Choice | None:
    return _sort(x, -1, count, True, descending)


def for_order_statistics(x: Spec, ranks: tuple[int, ...]) -> Choice | None:
    return _sort(x, -1, len(ranks), False, False, ranks)


def for_ranked_places(x: Spec, ranks: tuple[int, ...]) -> Choice | None:
    return _sort(x, -1, len(ranks), True, False, ranks)


def for_searchsorted(lines: Any, values: Any, side: str) -> Choice | None:
    stack, size = math.prod(lines.shape[:-1]), lines.shape[-1]
    if lines.dtype.char not in "fdil" or (not lines.contiguous and lines.size > 64 * values.size):
        return None
    sizes = (ord(lines.dtype.char), stack, size, values.size // stack, side == "right")
    return Choice(ROUTINES["search"], sizes, STEP * values.size * size.bit_length())


def for_isin(x: Any, members: Any) -> Choice | None:
    if not (x.dtype.char == members.dtype.char == "l" and members.size):
        return None
    return Choice(ROUTINES["isin"], (x.size, members.size), STEP * x.size, rereads=True)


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


def rows_of_scan(*operands: Spec, axis: int = -1, **attrs: Any) -> list[Cut]:
    rank = len(operands[0].shape)
    return [(i,) * (len(operands) + 1) for i in range(rank) if i != axis % rank]


def rows_of_search(x: Spec, axis: int) -> list[Cut]:
    """For a result that lacks `axis`."""
    return [(i, place) for place, (i, _) in enumerate(rows_of_scan(x, axis=axis))]
