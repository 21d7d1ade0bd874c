"""The primitives that read and write the window that integers, slices and new axes choose.

The attribute `index` has an entry per axis, counted from the end: an integer, a slice as
(start, stop, step), or None for a new axis. Bounds may be unknown sizes.
"""

from __future__ import annotations

from typing import Any

from runtime.plugin import (
    Case,
    Op,
    Spec,
    Tensor,
    Window,
    WindowUpdate,
    derive,
    hookimpl,
    is_known,
    linear,
    ops_in,
    require,
)

from . import arithmetic
from .axes import require_same
from .creation import filled

WHOLE = (None, None, None)
Index = tuple[Any, ...]


def _slice_length(size: int, start: int | None, stop: int | None, step: int | None) -> int:
    return len(range(size)[start:stop:step])


def _indexed_shape(shape: tuple[Any, ...], index: Index) -> tuple[Any, ...]:
    axis = len(shape) - sum([entry is not None for entry in index])
    require(axis >= 0, "the index {} is too long for shape {}", index, shape, error=IndexError)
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
            start, stop, step = entry
            require(step is None or step != 0, "the step cannot be 0")
            whole = start is None and stop is None and (step is None or is_known(abs(step), 1))
            result.append(size if whole else derive(_slice_length, size, *entry))
        axis += 1
    return tuple(result)


def _updated_spec(x: Spec, update: Spec, index: Index) -> Spec:
    shape, message = _indexed_shape(x.shape, index), "cannot put shape {} into a part of shape {}"
    require_same(shape, update.shape, message, update.shape, shape)
    return Spec(x.shape, x.dtype)


def _numpy_index(index: Index) -> Index:
    return (..., *[slice(*entry) if type(entry) is tuple else entry for entry in index])


def _set_reference(x: Any, update: Any, index: Index) -> Any:
    result = x.copy()
    result[_numpy_index(index)] = update
    return result


def _add_reference(x: Any, update: Any, index: Index) -> Any:
    return _set_reference(x, x[_numpy_index(index)] + update, index)


def _read_part(g: Tensor, x: Tensor, update: Tensor, index: Index) -> Tensor:
    return get_slice(g, index=index)


_UPDATES = [Case((4, 5), (2,), index=(1, (4, 0, -2))), Case((3,), (), index=(-1,))]

get_slice: Op = linear(
    "slice",
    Window(),
    lambda x, index: Spec(_indexed_shape(x.shape, index), x.dtype),
    [lambda g, x, index: set_slice(filled(0, g, x.shape), g, index=index)],
    accumulate=lambda total, g, x, index: _add_slice.reusing(total, g, index=index),
    passes_masks=True,
    batch="leading",
    reference=lambda x, index: x[_numpy_index(index)],
    cases=[Case((4, 5), index=(1, None, (4, 0, -2))), Case((3, 4), index=((1, None, None), WHOLE))],
    doc="The window of x that `index` chooses.",
)
set_slice: Op = linear(
    "set_slice",
    WindowUpdate(),
    _updated_spec,
    [lambda g, x, update, index: set_slice(g, filled(0, g, update.shape), index=index), _read_part],
    overwrite=lambda g, x, update, index: set_slice.reusing(
        g, filled(0, g, update.shape), index=index
    ),
    promote=lambda x, update: (x, x),
    passes_masks=True,
    batch="leading",
    reference=_set_reference,
    cases=_UPDATES,
    doc="x with an update in the window that `index` chooses.",
)
_add_slice: Op = linear(
    "add_slice",
    WindowUpdate(arithmetic.add),
    _updated_spec,
    [lambda g, x, update, index: g, _read_part],
    promote=lambda x, update: (x, x),
    passes_masks=True,
    batch="leading",
    reference=_add_reference,
    cases=_UPDATES,
    doc="x with an update added to the window that `index` chooses.",
)


def along(x: Tensor, axis: int, start: Any = None, stop: Any = None, step: Any = None) -> Tensor:
    """A slice of `x` along one axis, which is counted from the end."""
    return get_slice(x, index=((start, stop, step), *(WHOLE,) * (-axis - 1)))


def reversed_along(x: Tensor, axis: int) -> Tensor:
    return along(x, axis, None, None, -1)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
