"""What stands between the brackets, read as NumPy reads it.

Slices and new axes open a window. Integer arrays and masks become one index over adjacent axes of
that window, which `gather` reads and `scatter_set` writes.
"""

from __future__ import annotations

import math
import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Function,
    Op,
    Tensor,
    as_tensor,
    basic_index,
    custom,
    has_value,
    hookimpl,
    is_known,
    read_window,
    replayed,
    require,
    tensor_method,
    write_window,
)

from .axes import require_same
from .devices import together
from .lookups import flat_index, gather, rows_shape, scatter_set
from .shaping import stretched
from .slicing import get_slice, set_slice

__all__: list[str] = []

FEW = 4096
_MISFIT = "index: a mask of shape {} does not match the sizes {}"


class Selection(NamedTuple):
    window: tuple[Any, ...] | None  # the attribute `index` of `slice`, unless that takes everything
    order: tuple[int, ...] | None  # of the window's axes, if the indexed ones must move together
    axes: tuple[int, int]
    flat: Tensor


def as_index(value: Any, like: Tensor) -> Tensor:
    """Indices or a mask, on the device of `like`."""
    index = as_tensor(value)
    if isinstance(value, (list, tuple)) and not index.size:
        index = index.astype(rt.int64)
    return index if isinstance(value, Tensor) else index.to_device(like.device)


def as_update(value: Any, x: Tensor, shape: tuple[Any, ...]) -> Tensor:
    """What is assigned to a part of `x` that has `shape`."""
    stays = isinstance(value, Tensor) and (value.ndim or value.device != "cpu")
    update = rt.asarray(value, x.dtype, device=None if stays else x.device)
    extra = update.shape[: max(0, update.ndim - len(shape))]
    for size in extra:
        require(size == 1, "the shape {} cannot be assigned to the shape {}", update.shape, shape)
    if extra:
        update = update.reshape(update.shape[len(extra) :])
    return stretched(update, shape)


def _is_basic(entry: Any) -> bool:
    return entry is None or entry is Ellipsis or type(entry) is slice


def _as_array(entry: Any, x: Tensor) -> Tensor:
    message = "expected integers, slices, None, ..., or arrays of integers or bools"
    try:
        array = as_index(entry, x)
    except (TypeError, ValueError):
        raise IndexError(f"index: {message}, got {entry!r:.60}") from None
    if array.dtype.kind not in "biu":
        raise IndexError(f"index: {message}, got {array.dtype}")
    return array


def _true_places(entry: Any, mask: Tensor, sizes: tuple[Any, ...]) -> Tensor:
    for have, want in zip(mask.shape, sizes):
        # The standard lets a mask without elements select nothing from any size.
        require((have == want) | (have == 0), _MISFIT, mask.shape, sizes, error=IndexError)
    if isinstance(entry, (bool, list, np.bool_, np.ndarray)):  # known even in a trace
        return as_index(np.flatnonzero(entry), mask)
    return rt.ops.flatnonzero(mask)


def _layout(x: Tensor, key: Any) -> tuple[Any, list[tuple[int, Any, Tensor, range]]]:
    """The window; and per array its place in `key`, it as given and as a tensor, and its axes."""
    entries = key if type(key) is tuple else (key,)
    arrays = {i: _as_array(entry, x) for i, entry in enumerate(entries) if not _is_basic(entry)}
    widths = [int(type(entry) is slice) for entry in entries]
    for i, array in arrays.items():
        widths[i] = array.ndim if array.dtype is rt.bool else 1
    basic, found, axis = [], [], 0
    for i, (entry, width) in enumerate(zip(entries, widths)):
        if i in arrays:
            found.append((i, entry, arrays[i], range(axis, axis + width)))
        basic += [slice(None)] * width if i in arrays else [entry]
        axis += x.ndim - sum(widths) if entry is Ellipsis else 1 if entry is None else width
    window = basic_index(x, tuple(basic))
    assert window is not None
    whole = all(entry is not None and all(bound is None for bound in entry) for entry in window)
    return None if whole else window, found


def _selection(x: Tensor, window: Any, found: list[Any]) -> Selection:
    shape = x.shape if window is None else get_slice(x, index=window).shape
    indices, sizes, chosen = [], [], []
    for _, entry, array, axes in found:
        own = shape[axes.start : axes.stop]
        indices.append(_true_places(entry, array, own) if array.dtype is rt.bool else array)
        sizes.append(math.prod(own))
        chosen += axes
    flat = indices[0]
    if len(indices) > 1:
        indices = together(indices)
        try:
            spread = rt.broadcast_arrays(*indices)
        except ValueError:
            shapes = [index.shape for index in indices]
            raise IndexError(f"index: arrays of shapes {shapes} do not broadcast") from None
        flat = flat_index(*spread, sizes=tuple(sizes), wrap=True, caller="index")
    if found[-1][0] - found[0][0] < len(found):
        return Selection(window, None, (found[0][3].start, found[-1][3].stop), flat)
    order = (*chosen, *[axis for axis in range(len(shape)) if axis not in chosen])
    return Selection(window, order, (0, len(chosen)), flat)


def _table(x: Tensor, selection: Selection) -> Tensor:
    x = x if selection.window is None else get_slice(x, index=selection.window)
    return x if selection.order is None else rt.ops.permute_dims(x, axes=selection.order)


_masked_rows = custom(
    "masked_rows",
    Function(operator.getitem, widens=False),
    None,
    cuda=operator.getitem,
    reference=operator.getitem,
    cases=[Case((3, 2), [True, False, True])],
    doc="x[mask], where no derivative is wanted. Unlike a gather, it needs no plan for each count.",
)


@replayed
def _read(x: Tensor, key: Any) -> Tensor:
    # One array is the commonest of these keys, and needs no parsing.
    if type(key) is Tensor or (type(key) is np.ndarray and x.device == "cpu"):
        if key.dtype.kind == "i" and x.ndim:
            return gather(x, key, axes=(0, 1), batch=0)
        if key.dtype is rt.bool and key.shape == x.shape[: key.ndim]:
            if x.size <= FEW and x.device == "cpu" and has_value(x) and not x.requires_grad:
                return _masked_rows(x, key)
            return gather(x, rt.flatnonzero(key), axes=(0, key.ndim), batch=0)
    selection = _selection(x, *_layout(x, key))
    return gather(_table(x, selection), selection.flat, axes=selection.axes, batch=0)


def _masked(x: Tensor, mask: Tensor, axes: range, value: Tensor) -> Tensor:
    """An assignment whose value is the same wherever the mask is true, which a trace can follow."""
    shape = x.shape
    own, before, after = shape[axes.start : axes.stop], shape[: axes.start], shape[axes.stop :]
    require_same(mask.shape, own, _MISFIT, mask.shape, own, error=IndexError)
    update = as_update(value, x, (*before, 1, *after)).reshape(*before, *[1] * len(own), *after)
    return rt.where(mask.reshape(*own, *[1] * len(after)), update, x)


@replayed
def _write(x: Tensor, key: Any, value: Any) -> Tensor:
    window, found = _layout(x, key)
    value = rt.asarray(value, x.dtype, device=None if isinstance(value, Tensor) else x.device)
    _, _, mask, axes = found[0]
    if len(found) == 1 and mask.dtype is rt.bool and not is_known(mask.size, 0):
        part = x if window is None else get_slice(x, index=window)
        later = part.ndim - axes.stop
        if value.ndim <= later or is_known(value.shape[-1 - later], 1):
            result = _masked(part, mask, axes, value)
            return result if window is None else set_slice(x, result, index=window)
        del part
    selection = _selection(x, window, found)
    table = _table(x, selection)
    rows = as_update(value, x, rows_shape(table.shape, selection.flat.shape, selection.axes))
    table = scatter_set.reusing(table, selection.flat, rows, axes=selection.axes, batch=0)
    if selection.order is not None:
        table = rt.permute_dims(table, [selection.order.index(i) for i in range(table.ndim)])
    return table if window is None else set_slice.reusing(x, table, index=window)


def _stretch_into(x: Tensor, index: Any, value: Any) -> Tensor:
    update = as_update(value, x, get_slice(x, index=index).shape)
    return set_slice.reusing(x, update, index=index)


tensor_method("__getitem__", partial(read_window, get_slice, _read))
tensor_method("__setitem__", partial(write_window, set_slice, _stretch_into, _write.reusing))  # type: ignore[attr-defined]


@hookimpl
def runtime_ops() -> list[Op]:
    return [_masked_rows]
