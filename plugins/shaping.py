"""Views that rearrange axes: reshaping, transposing and broadcasting."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import runtime as rt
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
    require,
    tensor_method,
)

from .axes import all_from_end, as_shape

__all__ = ["broadcast_to", "expand_dims", "permute_dims", "reshape", "transpose"]

Ints = tuple[int, ...]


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
    require(math.prod(shape) == math.prod(x.shape), "cannot make {} into {}", x.shape, shape)
    return Spec(shape, x.dtype)


def _broadcast_spec(x: Spec, shape: tuple[Any, ...]) -> Spec:
    message = "the shape {} does not broadcast to {}"
    require(x.ndim <= len(shape), message, x.shape, shape)
    for have, want in zip(reversed(x.shape), reversed(shape)):
        if have is not want:
            require((have == want) | (have == 1), message, x.shape, shape)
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


def reshape(x: Any, /, shape: Any, *, copy: bool | None = None) -> Tensor:
    """`x` with another shape, of which one size may be -1. Tensors are values, so `copy` is moot."""
    x, sizes = as_tensor(x), as_shape("reshape", shape)
    free = [axis for axis, size in enumerate(sizes) if is_known(size, -1)]
    if free:
        message = "reshape: cannot make {} into {}"
        rest = math.prod(sizes[: free[0]] + sizes[free[0] + 1 :])
        require(len(free) == 1 and rest > 0, message, x.shape, sizes)
        require(x.size % rest == 0, message, x.shape, sizes)
        sizes = (*sizes[: free[0]], x.size // rest, *sizes[free[0] + 1 :])
    return _reshape(x, shape=sizes)


def permute_dims(x: Any, /, axes: Any) -> Tensor:
    """`x` with its axes in the order `axes`."""
    x = as_tensor(x)
    order = all_from_end("permute_dims", axes, x.ndim)
    return _permute_dims(x, axes=tuple([axis + x.ndim for axis in order]))


def transpose(x: Any, /, axes: Any = None) -> Tensor:
    """`permute_dims`, by default reversing all axes."""
    x = as_tensor(x)
    if axes is None:
        return _permute_dims(x, axes=tuple(range(x.ndim - 1, -1, -1)))
    return permute_dims(x, axes)


def broadcast_to(x: Any, /, shape: Any) -> Tensor:
    """`x` repeated to fill `shape`, without using memory."""
    return _broadcast_to(x, shape=as_shape("broadcast_to", shape))


def expand_dims(x: Any, /, axis: Any = 0) -> Tensor:
    """`x` with axes of size 1 at the positions `axis` of the result."""
    x = as_tensor(x)
    ndim = x.ndim + (len(axis) if isinstance(axis, (tuple, list)) else 1)
    new, sizes = all_from_end("expand_dims", axis, ndim), iter(x.shape)
    return _reshape(x, shape=tuple([1 if i in new else next(sizes) for i in range(-ndim, 0)]))


def _reshape_method(x: Tensor, *shape: Any) -> Tensor:
    """This tensor with another shape, given as a tuple or size by size."""
    return reshape(x, shape[0] if len(shape) == 1 else shape)


tensor_method("reshape", _reshape_method)
tensor_method("T", property(transpose, doc="This tensor with its axes reversed."))


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
