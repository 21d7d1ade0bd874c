"""Views that rearrange axes: reshaping, transposing and broadcasting."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import runtime as rt
from runtime import plugin
from runtime.plugin import (
    Case,
    Op,
    Spec,
    Tensor,
    View,
    as_tensor,
    broadcast_strides,
    hookimpl,
    is_known,
    linear,
    ops_in,
    replayed,
    require,
    same_shape,
    snapshot,
    tensor_method,
)

from .axes import Axes, Ints, all_from_end, as_shape, from_end, require_broadcast
from .devices import together

__all__ = [
    "atleast_1d", "atleast_2d", "broadcast_arrays", "broadcast_shapes", "broadcast_to",
    "expand_dims", "moveaxis", "ndim", "permute_dims", "ravel", "reshape", "shape", "size",
    "squeeze", "swapaxes", "transpose",
]  # fmt: skip


def _reshaped_strides(old: Ints, strides: Ints, new: Ints, shape: Any) -> tuple[int, Ints] | None:
    runs: list[tuple[int, int]] = []  # evenly spaced elements, innermost first
    for size, stride in zip(reversed(old), reversed(strides)):
        if size == 0:
            return 0, (0,) * len(new)
        if runs and runs[-1][0] * runs[-1][1] == stride:
            runs[-1] = (runs[-1][0] * size, runs[-1][1])
        elif size != 1:
            runs.append((size, stride))
    result, remaining, left, stride = [], iter(runs), 1, 0
    for size in reversed(new):
        if left == 1 and size != 1:
            left, stride = next(remaining)
        if left % size:
            return None
        result.append(stride if size != 1 else 0)
        left, stride = left // size, stride * size
    return 0, tuple(reversed(result))


def _reshape_spec(x: Spec, shape: tuple[Any, ...]) -> Spec:
    for size in shape:
        require(size >= 0, "sizes cannot be negative, got the shape {}", shape)
    require(math.prod(shape) == math.prod(x.shape), "cannot make {} into {}", x.shape, shape)
    return Spec(shape, x.dtype)


def _broadcast_spec(x: Spec, shape: tuple[Any, ...]) -> Spec:
    require_broadcast(x.shape, shape, "the shape {} does not broadcast to {}", x.shape, shape)
    for size in shape:
        require(size >= 0, "sizes cannot be negative, got the shape {}", shape)
    return Spec(shape, x.dtype)


def _permuted_spec(x: Spec, axes: Ints) -> Spec:
    require(sorted(axes) == list(range(x.ndim)), "{} is no order of {} axes", axes, x.ndim)
    return Spec([x.shape[axis] for axis in axes], x.dtype)


def _batched_broadcast(batched: Any, x: Tensor, shape: tuple[Any, ...]) -> Tensor:
    padded = (x.shape[0], *(1,) * (len(shape) + 1 - x.ndim), *x.shape[1:])
    return _broadcast_to(_reshape(x, shape=padded), shape=(x.shape[0], *shape))


_reshape: Op = linear(
    "reshape",
    View(_reshaped_strides),
    _reshape_spec,
    [lambda g, x, shape: _reshape(g, shape=x.shape)],
    passes_masks=True,
    batch=lambda batched, x, shape: _reshape(x, shape=(x.shape[0], *shape)),
    reference=lambda x, shape: x.reshape(shape),
    cases=[Case((2, 3, 4), shape=(6, 4)), Case((6,), shape=(1, 2, 3)), Case((1,), shape=())],
)
_permute_dims: Op = linear(
    "permute_dims",
    View(lambda old, strides, new, axes: (0, tuple([strides[axis] for axis in axes]))),
    _permuted_spec,
    [lambda g, x, axes: _permute_dims(g, axes=tuple(map(axes.index, range(len(axes)))))],
    passes_masks=True,
    batch=lambda batched, x, axes: _permute_dims(x, axes=(0, *[axis + 1 for axis in axes])),
    reference=np.transpose,
    cases=[Case((2, 3, 4), axes=(2, 0, 1)), Case((2, 3), axes=(1, 0))],
)
_broadcast_to: Op = linear(
    "broadcast_to",
    View(lambda old, strides, new, shape: (0, broadcast_strides(old, strides, new)), True),
    _broadcast_spec,
    [lambda g, x, shape: rt.ops.sum_to(g, shape=x.shape)],
    passes_masks=True,
    batch=_batched_broadcast,
    reference=np.broadcast_to,
    cases=[Case((3, 1), shape=(2, 3, 4)), Case((), shape=(3,))],
)


@replayed
def reshape(x: Any, /, shape: Any, *, copy: bool | None = None) -> Tensor:
    """`x` with another shape, where one size may be -1. `copy` matters only if memory is shared."""
    x, sizes = as_tensor(x), as_shape("reshape", shape)
    free = [axis for axis, size in enumerate(sizes) if is_known(size, -1)]
    if free:
        message = "reshape: cannot make {} into {}"
        rest = math.prod(sizes[: free[0]] + sizes[free[0] + 1 :])
        require(len(free) == 1 and rest > 0, message, x.shape, sizes)
        require(x.size % rest == 0, message, x.shape, sizes)
        sizes = (*sizes[: free[0]], x.size // rest, *sizes[free[0] + 1 :])
    return _reshape(rt.ops.copy(x) if copy else x, shape=sizes)


@replayed
def permute_dims(x: Any, /, axes: Any) -> Tensor:
    """`x` with its axes in the order `axes`."""
    x = as_tensor(x)
    order = all_from_end("permute_dims", axes, x.ndim)
    return _permute_dims(x, axes=tuple([axis + x.ndim for axis in order]))


@replayed
def transpose(x: Any, /, axes: Any = None) -> Tensor:
    """`permute_dims`, by default reversing all axes."""
    x = as_tensor(x)
    if axes is None:
        return _permute_dims(x, axes=tuple(range(x.ndim - 1, -1, -1)))
    return permute_dims(x, axes)


@replayed
def broadcast_to(x: Any, /, shape: Any) -> Tensor:
    """`x` repeated to fill `shape`, without using memory."""
    return _broadcast_to(x, shape=as_shape("broadcast_to", shape))


@replayed
def expand_dims(x: Any, /, axis: Any = 0) -> Tensor:
    """`x` with axes of size 1 at the positions `axis` of the result."""
    x = as_tensor(x)
    ndim = x.ndim + (len(axis) if isinstance(axis, (tuple, list)) else 1)
    new, sizes = all_from_end("expand_dims", axis, ndim), iter(x.shape)
    return _reshape(x, shape=tuple([1 if i in new else next(sizes) for i in range(-ndim, 0)]))


def stretched(x: Tensor, shape: tuple[Any, ...]) -> Tensor:
    """`broadcast_to`, but `x` itself if it has that shape."""
    return x if same_shape(x.shape, shape) else _broadcast_to(x, shape=shape)


def broadcast_shapes(*shapes: Any) -> tuple[Any, ...]:
    """The shape that tensors of these shapes broadcast to."""
    return plugin.broadcast_shapes(*[as_shape("broadcast_shapes", shape) for shape in shapes])


@replayed
def broadcast_arrays(*arrays: Any) -> tuple[Tensor, ...]:
    """The tensors, each broadcast to their common shape."""
    tensors = together([as_tensor(x) for x in arrays])
    common = plugin.broadcast_shapes(*[x.shape for x in tensors])
    return tuple([snapshot(stretched(x, common)) for x in tensors])


@replayed
def squeeze(x: Any, /, axis: Axes = None) -> Tensor:
    """`x` without the axes `axis`, which must have size 1; by default, without all that have."""
    x = as_tensor(x)
    axes = all_from_end("squeeze", axis, x.ndim)
    if axis is None:
        axes = tuple([i for i in axes if x.shape[i] == 1])
    for i in axes:
        require(
            x.shape[i] == 1, "squeeze: axis {} of shape {} is not of size 1", i + x.ndim, x.shape
        )
    return _reshape(x, shape=tuple([n for i, n in enumerate(x.shape, -x.ndim) if i not in axes]))


@replayed
def ravel(x: Any, /) -> Tensor:
    """The elements of `x` in order, as a vector."""
    x = as_tensor(x)
    return snapshot(x) if x.ndim == 1 else _reshape(x, shape=(x.size,))


def flattened_if_none(name: str, x: Any, axis: int | None) -> tuple[Tensor, int]:
    """`x` and `axis` counted from the end; for None, the elements of `x` and their one axis."""
    x = as_tensor(x)
    return (ravel(x), -1) if axis is None else (x, from_end(name, axis, x.ndim))


@replayed
def moveaxis(x: Any, /, source: Axes, destination: Axes) -> Tensor:
    """`x` with the axes `source` at the places `destination`, and the others in their order."""
    x = as_tensor(x)
    old, new = (all_from_end("moveaxis", axes, x.ndim) for axes in (source, destination))
    require(len(old) == len(new), "moveaxis: cannot move the axes {} to {}", source, destination)
    axes = range(-x.ndim, 0)
    moved, others = dict(zip(new, old)), (axis for axis in axes if axis not in old)
    order = [moved[axis] if axis in moved else next(others) for axis in axes]
    return snapshot(x) if order == list(axes) else permute_dims(x, order)


@replayed
def swapaxes(x: Any, /, axis1: int, axis2: int) -> Tensor:
    """`x` with two axes exchanged."""
    x = as_tensor(x)
    a, b = (from_end("swapaxes", axis, x.ndim) for axis in (axis1, axis2))
    return permute_dims(x, [{a: b, b: a}.get(axis, axis) for axis in range(-x.ndim, 0)])


def _at_least(rank: int, arrays: tuple[Any, ...]) -> Any:
    results = [_reshape(x, shape=(1,) * (rank - x.ndim) + x.shape) for x in map(as_tensor, arrays)]
    return results[0] if len(results) == 1 else tuple(results)


@replayed
def atleast_1d(*arrays: Any) -> Any:
    """The tensor, or a tuple of the tensors, with a 0-d one made a vector."""
    return _at_least(1, arrays)


@replayed
def atleast_2d(*arrays: Any) -> Any:
    """The tensor, or a tuple of the tensors, with leading axes added to make at least two."""
    return _at_least(2, arrays)


def shape(x: Any, /) -> tuple[int, ...]:
    """The sizes of the axes of `x`."""
    return as_tensor(x).shape


def ndim(x: Any, /) -> int:
    """The number of axes of `x`."""
    return as_tensor(x).ndim


def size(x: Any, /, axis: int | None = None) -> int:
    """The number of elements of `x`, or its size along `axis`."""
    x = as_tensor(x)
    return x.size if axis is None else x.shape[from_end("size", axis, x.ndim)]


@replayed
def _transpose_method(x: Tensor, *axes: Any) -> Tensor:
    """This tensor with its axes reversed, or in an order given as a tuple or axis by axis."""
    return transpose(x, axes[0] if len(axes) == 1 else axes or None)


@replayed
def _flatten(x: Tensor, /) -> Tensor:
    """A copy of the elements in order, as a vector."""
    return ravel(rt.copy(x))


def _reshape_method(x: Tensor, *shape: Any) -> Tensor:
    """This tensor with another shape, given as a tuple or size by size."""
    return reshape(x, shape[0] if len(shape) == 1 else shape)


for _method in (ravel, squeeze, swapaxes):
    tensor_method(_method.__name__, _method)
tensor_method("flatten", _flatten)
tensor_method("unsqueeze", expand_dims)
tensor_method("transpose", _transpose_method)
tensor_method("reshape", _reshape_method)
tensor_method("T", property(transpose, doc="This tensor with its axes reversed."))


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
