"""Sums, means and extremes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    DType,
    Op,
    Reduce,
    Spec,
    Tensor,
    as_dtype,
    as_tensor,
    custom,
    hookimpl,
    linear,
    ops_in,
    require,
    tensor_method,
    widened,
)

from . import arithmetic, piecewise
from .axes import Axes, all_from_end

__all__ = ["max", "mean", "min", "sum"]

Ints = tuple[int, ...]
CASES = [
    Case((2, 3, 4), axes=(-3, -1), keepdims=False),
    Case((3, 4), axes=(-1,), keepdims=True),
    Case((5,), axes=(-1,), keepdims=False),
]


def reduced_spec(x: Spec, axes: Ints, keepdims: bool) -> Spec:
    sizes = enumerate(x.shape, -x.ndim)
    return Spec([1 if i in axes else n for i, n in sizes if keepdims or i not in axes], x.dtype)


def with_axes_kept(y: Tensor, x: Tensor, axes: Ints, keepdims: bool) -> Tensor:
    """A reduction's result, shaped so that it broadcasts against the input."""
    if keepdims or not y.ndim:
        return y
    return rt.ops.reshape(y, shape=reduced_spec(Spec(x.shape), axes, True).shape)


def reduce_by(combine: Op, identity: Callable[[DType], Any]) -> Reduce:
    return Reduce(combine, identity, lambda shape, axes, keepdims: axes)


def _stretched_axes(old: Ints, shape: Ints) -> list[int]:
    return [-i for i in range(1, len(old) + 1) if i > len(shape) or shape[-i] != old[-i]]


def _summed_spec(x: Spec, shape: tuple[Any, ...]) -> Spec:
    message = "the shape {} is no broadcast of {}"
    require(x.ndim >= len(shape), message, x.shape, shape)
    for have, want in zip(reversed(x.shape), reversed(shape)):
        if have is not want:
            require((have == want) | (want == 1), message, x.shape, shape)
    return Spec(shape, x.dtype)


def _batched_sum_to(batched: Any, x: Tensor, shape: tuple[Any, ...]) -> Tensor:
    padded = (x.shape[0], *(1,) * (x.ndim - 1 - len(shape)), *shape)
    return rt.ops.reshape(_sum_to(x, shape=padded), shape=(x.shape[0], *shape))


def _sum_transpose(g: Tensor, x: Tensor, axes: Ints, keepdims: bool) -> Tensor:
    return rt.ops.broadcast_to(with_axes_kept(g, x, axes, keepdims), shape=x.shape)


_sum = linear(
    "sum",
    reduce_by(arithmetic.add, lambda dtype: 0),
    reduced_spec,
    [_sum_transpose],
    passes_masks=True,
    batch="leading",
    reference=lambda x, axes, keepdims: x.sum(axes, x.dtype, keepdims=keepdims),
    cases=CASES,
)
_sum_to: Op = linear(
    "sum_to",
    Reduce(arithmetic.add, lambda dtype: 0, _stretched_axes),
    _summed_spec,
    [lambda g, x, shape: rt.ops.broadcast_to(g, shape=x.shape)],
    passes_masks=True,
    batch=_batched_sum_to,
    reference=lambda x, shape: x.sum(tuple(_stretched_axes(x.shape, shape)), x.dtype).reshape(
        shape
    ),
    cases=[Case((2, 3, 4), shape=(3, 1)), Case((3,), shape=())],
    doc="The sum that undoes a broadcast from `shape`.",
)


def _extreme_spec(x: Spec, axes: Ints, keepdims: bool) -> Spec:
    for axis in axes:
        require(x.shape[axis] != 0, "axis {} of shape {} has no elements", axis, x.shape)
    return reduced_spec(x, axes, keepdims)


def _extreme_jvp(t: Tensor, x: Tensor, out: Tensor, axes: Ints, keepdims: bool) -> Tensor:
    """Ties share equally."""
    chosen = x == with_axes_kept(out, x, axes, keepdims)
    count = _sum(chosen.astype(widened(x.dtype)), axes=axes, keepdims=keepdims)
    total = _sum(rt.where(chosen, t, 0), axes=axes, keepdims=keepdims)
    return total / count


def _extreme(name: str, combine: Op, end: int, reference: Callable[..., Any]) -> Op:
    def identity(dtype: DType) -> Any:
        if dtype.kind in "iu":
            return np.iinfo(dtype.dtype).max if end > 0 else np.iinfo(dtype.dtype).min
        return end > 0 if dtype.kind == "b" else end * math.inf

    return custom(
        name,
        reduce_by(combine, identity),
        _extreme_spec,
        jvp=[_extreme_jvp],
        batch="leading",
        reference=lambda x, axes, keepdims: reference(x, axes, keepdims=keepdims),
        cases=CASES,
    )


_max = _extreme("max", piecewise.maximum, -1, np.max)
_min = _extreme("min", piecewise.minimum, 1, np.min)


def accumulated(x: Any, dtype: Any) -> Tensor:
    """`x` in the dtype that it is summed or multiplied in: small integers become 64 bits."""
    x = as_tensor(x)
    if dtype is None and x.dtype.kind in "biu":
        dtype = rt.uint64 if x.dtype.kind == "u" else rt.int64
    return x if dtype is None else x.astype(dtype, copy=False)


def sum(x: Any, /, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The sum over `axis`, by default over all. It is pairwise along every axis."""
    x = accumulated(x, dtype)
    return _sum(x, axes=all_from_end("sum", axis, x.ndim), keepdims=keepdims)


def mean(x: Any, /, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The arithmetic mean over `axis`, by default over all."""
    x = as_tensor(x)
    axes = all_from_end("mean", axis, x.ndim)
    result = as_dtype(dtype) if dtype else x.dtype if x.dtype.kind in "fc" else rt.float64
    total = _sum(x.astype(widened(result), copy=False), axes=axes, keepdims=keepdims)
    return (total / math.prod([x.shape[axis] for axis in axes])).astype(result, copy=False)


def max(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element over `axis`. Ties share the gradient equally."""
    x = as_tensor(x)
    return _max(x, axes=all_from_end("max", axis, x.ndim), keepdims=keepdims)


def min(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element over `axis`. Ties share the gradient equally."""
    x = as_tensor(x)
    return _min(x, axes=all_from_end("min", axis, x.ndim), keepdims=keepdims)


for _method in (sum, mean, max, min):
    tensor_method(_method.__name__, _method)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
