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
    Selected,
    Spec,
    Tensor,
    as_dtype,
    as_tensor,
    custom,
    hookimpl,
    linear,
    ops_in,
    public_composite,
    replayed,
    require,
    tensor_method,
    widened,
)

from . import arithmetic, contracting, logic, piecewise
from .axes import Axes, Ints, all_from_end, require_broadcast

__all__ = ["all", "allclose", "amax", "amin", "any", "array_equal", "max", "mean", "min", "sum"]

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


def merged_last(x: Tensor, axes: Ints) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """`x` with `axes` made into one last axis, and the function that undoes this."""
    last, kept = tuple(range(-len(axes), 0)), x.ndim - len(axes)
    moved = rt.moveaxis(x, axes, last)
    lines = moved.reshape(*moved.shape[:kept], math.prod(moved.shape[kept:]))
    return lines, lambda y: rt.moveaxis(y.reshape(moved.shape), last, axes)


def reduce_by(combine: Op, identity: Callable[[DType], Any], products: Any = None) -> Reduce:
    return Reduce(combine, identity, lambda shape, axes, keepdims: axes, products)


def _stretched_axes(old: Ints, shape: Ints) -> list[int]:
    return [-i for i in range(1, len(old) + 1) if i > len(shape) or shape[-i] != old[-i]]


def _summed_spec(x: Spec, shape: tuple[Any, ...]) -> Spec:
    require_broadcast(shape, x.shape, "the shape {} is no broadcast of {}", x.shape, shape)
    return Spec(shape, x.dtype)


def _batched_sum_to(batched: Any, x: Tensor, shape: tuple[Any, ...]) -> Tensor:
    padded = (x.shape[0], *(1,) * (x.ndim - 1 - len(shape)), *shape)
    return rt.ops.reshape(_sum_to(x, shape=padded), shape=(x.shape[0], *shape))


def _sum_transpose(g: Tensor, x: Tensor, axes: Ints, keepdims: bool) -> Tensor:
    return rt.ops.broadcast_to(with_axes_kept(g, x, axes, keepdims), shape=x.shape)


_sum = linear(
    "sum",
    reduce_by(arithmetic.add, lambda dtype: 0, contracting.PRODUCTS),
    reduced_spec,
    [_sum_transpose],
    passes_masks=True,
    batch="leading",
    reference=lambda x, axes, keepdims: x.sum(axes, x.dtype, keepdims=keepdims),
    cases=CASES,
)
_sum_to: Op = linear(
    "sum_to",
    Reduce(arithmetic.add, lambda dtype: 0, _stretched_axes, contracting.PRODUCTS),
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


def extreme_spec(x: Spec, axes: Ints, keepdims: bool) -> Spec:
    for axis in axes:
        require(x.shape[axis] != 0, "axis {} of shape {} has no elements", axis, x.shape)
    return reduced_spec(x, axes, keepdims)


def _chosen(x: Tensor, out: Tensor, axes: Ints, keepdims: bool) -> Tensor:
    """Where an extreme came from. One that is NaN came from the NaNs."""
    return (x == with_axes_kept(out, x, axes, keepdims)) | (x != x)


def _extreme_jvp(t: Tensor, x: Tensor, out: Tensor, axes: Ints, keepdims: bool) -> Tensor:
    """Ties share equally."""
    chosen = _chosen(x, out, axes, keepdims)
    count = _sum(chosen.astype(widened(x.dtype)), axes=axes, keepdims=keepdims)
    total = _sum(rt.where(chosen, t, 0), axes=axes, keepdims=keepdims)
    return total / count


def _extreme_vjp(g: Tensor, x: Tensor, out: Tensor, axes: Ints, keepdims: bool) -> Selected:
    chosen = _chosen(x, out, axes, keepdims)
    count = _sum(chosen.astype(widened(x.dtype)), axes=axes, keepdims=keepdims)
    return Selected(chosen, _sum_transpose(g / count, x, axes, keepdims))


def lowest_or_highest(dtype: DType, highest: bool) -> Any:
    if dtype.kind in "iu":
        return rt.iinfo(dtype).max if highest else rt.iinfo(dtype).min
    return highest if dtype.kind == "b" else math.inf if highest else -math.inf


def _extreme(name: str, combine: Op, reference: Callable[..., Any]) -> Op:
    return custom(
        name,
        reduce_by(combine, lambda dtype: lowest_or_highest(dtype, name == "min")),
        extreme_spec,
        jvp=[_extreme_jvp],
        vjp=[_extreme_vjp],
        batch="leading",
        reference=lambda x, axes, keepdims: reference(x, axes, keepdims=keepdims),
        cases=CASES,
    )


def _logical(name: str, combine: Op, reference: Callable[..., Any]) -> Op:
    return custom(
        name,
        reduce_by(combine, lambda dtype: name == "all"),
        reduced_spec,
        differentiable=False,
        batch="leading",
        promote=lambda x: (rt.bool,),
        reference=lambda x, axes, keepdims: reference(x, axes, keepdims=keepdims),
        cases=CASES,
        doc=f"Whether {name} of the elements over `axes` are true.",
    )


_max = _extreme("max", piecewise.maximum, np.max)
_min = _extreme("min", piecewise.minimum, np.min)
_all = _logical("all", logic.logical_and, np.all)
_any = _logical("any", logic.logical_or, np.any)


def accumulated(x: Any, dtype: Any) -> Tensor:
    """`x` in the dtype that it is summed or multiplied in: small integers become 64 bits."""
    x = as_tensor(x)
    if dtype is None and x.dtype.kind in "biu":
        dtype = rt.uint64 if x.dtype.kind == "u" else rt.int64
    return x if dtype is None else x.astype(dtype, copy=False)


@replayed
def sum(x: Any, /, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The sum over `axis`, by default over all. It is pairwise along every axis."""
    x = accumulated(x, dtype)
    return _sum(x, axes=all_from_end("sum", axis, x.ndim), keepdims=keepdims)


@replayed
@public_composite("x", reference=np.mean, cases=[Case((5,)), Case((2, 3, 4), axis=(0, 2))])
def mean(x: Any, /, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The arithmetic mean over `axis`, by default over all."""
    x = as_tensor(x)
    axes = all_from_end("mean", axis, x.ndim)
    result = as_dtype(dtype) if dtype else x.dtype if x.dtype.kind in "fc" else rt.float64
    total = _sum(x.astype(widened(result), copy=False), axes=axes, keepdims=keepdims)
    return (total / math.prod([x.shape[axis] for axis in axes])).astype(result, copy=False)


@replayed
def max(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element over `axis`. Ties share the gradient equally."""
    x = as_tensor(x)
    return _max(x, axes=all_from_end("max", axis, x.ndim), keepdims=keepdims)


@replayed
def min(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element over `axis`. Ties share the gradient equally."""
    x = as_tensor(x)
    return _min(x, axes=all_from_end("min", axis, x.ndim), keepdims=keepdims)


amax, amin = max, min


@replayed
def all(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether no element over `axis` is 0."""
    x = as_tensor(x)
    return _all(x, axes=all_from_end("all", axis, x.ndim), keepdims=keepdims)


@replayed
def any(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether some element over `axis` is not 0."""
    x = as_tensor(x)
    return _any(x, axes=all_from_end("any", axis, x.ndim), keepdims=keepdims)


def allclose(
    x: Any, y: Any, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(
        all(rt.isclose(as_tensor(x), as_tensor(y), rtol=rtol, atol=atol, equal_nan=equal_nan))
    )


def array_equal(x: Any, y: Any, /, equal_nan: bool = False) -> bool:
    """Whether two tensors have the same shape and the same elements."""
    x, y = as_tensor(x), as_tensor(y)
    return x.shape == y.shape and bool(
        all((x == y) | ((x != x) & (y != y)) if equal_nan else x == y)
    )


for _method in (sum, mean, max, min, all, any):
    tensor_method(_method.__name__, _method)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
