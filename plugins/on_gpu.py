"""Kernels for the GPU, where the CPU's would not do on CuPy arrays.

NumPy hands its functions on to CuPy when it sees CuPy's arrays, so nothing here imports it. Nothing
uses atomics either, whose order, and so whose rounding, changes from run to run.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import numpy as np


def scanned(combine: np.ufunc, x: Any, axis: int) -> Any:
    """`combine.accumulate`, which CuPy lacks. Each round doubles how far back the totals reach."""
    totals, reach = x.swapaxes(axis, 0).copy(), 1
    while reach < len(totals):
        totals[reach:] = combine(totals[:-reach], totals[reach:])
        reach *= 2
    return totals.swapaxes(axis, 0)


def accumulated(method: str, x: Any, axis: int) -> Any:
    """`cumsum` or `cumprod`. Integers go through 64 bits, and wrap on the way back."""
    return getattr(x, method)(axis).astype(x.dtype, copy=False) if x.size else x


def sortable(x: Any) -> Any:
    """CuPy sorts a vector by its bits, which would put a NaN with the sign bit first."""
    return np.where(x != x, x.dtype.type(math.nan), x) if x.dtype.kind == "f" else x


def place_of_extreme(method: str, x: Any, axis: int) -> Any:
    """The first NaN, or else the first `max` or `min`. CuPy's `argmax` may choose any NaN."""
    unknown, best = x != x, x == getattr(x, method)(axis, keepdims=True)
    return np.where(unknown.any(axis, keepdims=True), unknown, best).astype(np.int8).argmax(axis)


def _as_bits(x: Any) -> Any:
    """To be moved, a half need not be known to CuPy."""
    return x.view(np.int16) if x.itemsize == 2 else x


def _as_rows(table: Any, index: Any, axes: tuple[int, int], batch: int) -> tuple[Any, Any]:
    """The table as a matrix, and which of its rows the index chooses, for each leading position."""
    bounds = (0, batch, *axes, table.ndim)
    tables, outer, size, inner = [math.prod(table.shape[a:b]) for a, b in pairwise(bounds)]
    starts = np.arange(tables * outer, like=index).reshape(tables, outer, 1) * size
    places = starts + index.reshape(tables, 1, math.prod(index.shape[batch:])) % max(size, 1)
    return table.reshape(tables * outer * size, inner), places.ravel()


def gather(table: Any, index: Any, axes: tuple[int, int], batch: int) -> Any:
    shape = (*table.shape[: axes[0]], *index.shape[batch:], *table.shape[axes[1] :])
    rows, places = _as_rows(_as_bits(table), index, axes, batch)
    return rows.take(places, 0).reshape(shape).view(table.dtype)


def runs(places: Any) -> tuple[Any, Any]:
    """The stable order of these places, and where in that order each run of equal ones ends."""
    order = places.argsort()
    ends = np.ones_like(order, bool)
    ends[:-1] = places[order[1:]] != places[order[:-1]]
    return order, ends.nonzero()[0]


def scatter(
    combine: np.ufunc | None, table: Any, index: Any, rows: Any, axes: tuple[int, int], batch: int
) -> Any:
    """Sorting brings together the rows for one place, and a scan within each run combines them."""
    values, updates = (table, rows) if combine else (_as_bits(table), _as_bits(rows))
    result, places = _as_rows(values.copy(), index, axes, batch)
    if rows.size:
        order, ends = runs(places)
        places, updates, reach = places[order], updates.reshape(len(places), -1)[order], 1
        while combine and (same := places[reach:] == places[:-reach]).any():
            combined = combine(updates[:-reach], updates[reach:])
            updates[reach:] = np.where(same[:, None], combined, updates[reach:])
            reach *= 2
        places, updates = places[ends], updates[ends]
        result[places] = combine(result[places], updates) if combine else updates
    return result.reshape(table.shape).view(table.dtype)


def next_half(x: Any, y: Any) -> Any:
    """`nextafter` on the bits, which count outwards from 0 on either side."""
    if x.itemsize != 2:
        return np.nextafter(x, y)
    bits = [each.view(np.int16).astype(np.int32) for each in (x, y)]
    sizes = [each & 0x7FFF for each in bits]
    start, goal = [np.where(each < 0, -size, size) for each, size in zip(bits, sizes)]
    place = start + np.sign(goal - start)
    result = abs(place) + np.where(place == 0, bits[0] < 0, place < 0) * 0x8000
    unknown = np.maximum(*sizes) > (0x7C00 if x.dtype == np.float16 else 0x7F80)
    return np.where(unknown, 0x7FFF, result).astype(np.uint16).view(x.dtype)
