"""Reading and assigning through integers, slices, `None` and `...`.

The ops' attribute `index` has an entry per axis, counted from the end: an integer, a slice as
(start, stop, step), or None for a new axis. Bounds may be unknown sizes.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Assemble,
    Case,
    Op,
    Size,
    Spec,
    Tensor,
    View,
    as_tensor,
    common_size,
    derive,
    hookimpl,
    is_known,
    linear,
    ops_in,
    require,
    same_shape,
    tensor_method,
)

from . import arithmetic
from .axes import as_size

__all__: list[str] = []

WHOLE = (None, None, None)
Ints = tuple[int, ...]
Index = tuple[Any, ...]


def _slice_length(size: int, start: int | None, stop: int | None, step: int | None) -> int:
    return len(range(size)[start:stop:step])


def _indexed_shape(shape: tuple[Any, ...], index: Index) -> tuple[Any, ...]:
    axis = len(shape) - len(index) + sum([entry is None for entry in index])
    result = list(shape[:axis])
    for entry in index:
        if entry is None:
            result.append(1)
            continue
        size = shape[axis]
        if type(entry) is not tuple:
            message = "index {} is out of range for axis {} of size {}"
            require((entry >= -size) & (entry < size), message, entry, axis, size, error=IndexError)
        else:
            whole = entry[0] is None and entry[1] is None and entry[2] is None
            result.append(size if whole else derive(_slice_length, size, *entry))
        axis += 1
    return tuple(result)


def _window(shape: Ints, strides: Ints, index: Index) -> tuple[int, Ints]:
    axis = len(shape) - len(index) + index.count(None)
    offset, result = 0, list(strides[:axis])
    for entry in index:
        if entry is None:
            result.append(0)
            continue
        if type(entry) is tuple:
            chosen = range(shape[axis])[entry[0] : entry[1] : entry[2]]
            offset += chosen.start * strides[axis] if chosen else 0
            result.append(chosen.step * strides[axis] if len(chosen) > 1 else 0)
        else:
            offset += entry % shape[axis] * strides[axis]
        axis += 1
    return offset, tuple(result)


def _windows(shape: Ints, strides: Ints, shapes: Any, index: Index) -> list[tuple[int, Ints]]:
    return [(0, strides), _window(shape, strides, index)]


def _updated_spec(x: Spec, update: Spec, index: Index) -> Spec:
    shape, message = _indexed_shape(x.shape, index), "cannot put shape {} into a part of shape {}"
    require(len(shape) == update.ndim, message, update.shape, shape)
    for sizes in zip(shape, update.shape):
        common_size(sizes, message, update.shape, shape)
    return Spec(x.shape, x.dtype)


def _numpy_index(index: Index) -> Index:
    return (..., *[slice(*entry) if type(entry) is tuple else entry for entry in index])


def _set_reference(x: Any, update: Any, index: Index) -> Any:
    result = x.copy()
    result[_numpy_index(index)] = update
    return result


def _add_reference(x: Any, update: Any, index: Index) -> Any:
    return _set_reference(x, x[_numpy_index(index)] + update, index)


def _zeros(like: Tensor, shape: tuple[Any, ...]) -> Tensor:
    return rt.ops.broadcast_to(rt.asarray(0, like.dtype, device=like.device), shape=shape)


def _set_transpose(g: Tensor, x: Tensor, update: Tensor, index: Index) -> Tensor:
    return _set_slice(g, _zeros(g, update.shape), index=index)


_UPDATES = [Case((4, 5), (2,), index=(1, (4, 0, -2))), Case((3,), (), index=(-1,))]

_slice: Op = linear(
    "slice",
    View(lambda shape, strides, result, index: _window(shape, strides, index)),
    lambda x, index: Spec(_indexed_shape(x.shape, index), x.dtype),
    [lambda g, x, index: _set_slice(_zeros(g, x.shape), g, index=index)],
    accumulate=lambda total, g, x, index: _add_slice.reusing(total, g, index=index),
    passes_masks=True,
    batch="leading",
    reference=lambda x, index: x[_numpy_index(index)],
    cases=[Case((4, 5), index=(1, None, (4, 0, -2))), Case((3, 4), index=((1, None, None), WHOLE))],
)
_set_slice: Op = linear(
    "set_slice",
    Assemble(_windows, overlay=True),
    _updated_spec,
    [_set_transpose, lambda g, x, update, index: _slice(g, index=index)],
    promote=lambda x, update: (x, x),
    passes_masks=True,
    batch="leading",
    reference=_set_reference,
    cases=_UPDATES,
)
_add_slice: Op = linear(
    "add_slice",
    Assemble(_windows, overlay=True, combine=arithmetic.add),
    _updated_spec,
    [lambda g, x, update, index: g, lambda g, x, update, index: _slice(g, index=index)],
    promote=lambda x, update: (x, x),
    passes_masks=True,
    batch="leading",
    reference=_add_reference,
    cases=_UPDATES,
)


def _bound(value: Any) -> Any:
    return value if value is None or type(value) is int else as_size("index", value)


def basic_index(x: Tensor, key: Any) -> Index:
    """The attribute `index` for what stands between the brackets."""
    index: list[Any] = []
    free, gap = x.ndim, None
    for entry in key if type(key) is tuple else (key,):
        if entry is Ellipsis:
            if gap is not None:
                raise IndexError("an index can have only one ellipsis")
            gap = len(index)
            continue
        if type(entry) is slice:
            entry = (_bound(entry.start), _bound(entry.stop), _bound(entry.step))
            if entry[2] is not None:
                require(entry[2] != 0, "slice: the step cannot be 0")
        elif entry is not None and type(entry) is not int and type(entry) is not Size:
            if not isinstance(entry, np.integer):
                raise IndexError(f"cannot index by {entry!r:.60}")
            entry = int(entry)
        index.append(entry)
        free -= entry is not None
    if free < 0:
        raise IndexError(f"slice: {x.ndim - free} indices are too many for shape {x.shape}")
    gap = len(index) if gap is None else gap
    return (*index[:gap], *[WHOLE] * free, *index[gap:])


def _getitem(x: Tensor, key: Any) -> Tensor:
    return _slice(x, index=basic_index(x, key))


def _setitem(x: Tensor, key: Any, value: Any) -> Tensor:
    index = basic_index(x, key)
    shape = _indexed_shape(x.shape, index)
    update = as_tensor(value) if isinstance(value, Tensor) else rt.asarray(value, x.dtype)
    while update.ndim > len(shape) and is_known(update.shape[0], 1):
        update = update[0]
    if not same_shape(update.shape, shape):
        update = rt.ops.broadcast_to(update, shape=shape)
    return _set_slice.reusing(x, update, index=index)


tensor_method("__getitem__", _getitem)
tensor_method("__setitem__", _setitem)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
