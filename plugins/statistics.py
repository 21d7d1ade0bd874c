"""Spread, averages and quantiles."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Spec,
    Tensor,
    as_tensor,
    derive,
    fused,
    hookimpl,
    ops_in,
    public_composite,
    replayed,
    require,
    tensor_method,
    widened,
)

from .axes import Axes, Ints, all_from_end, from_end, require_same
from .lengths import length
from .peaks import without_axes
from .promotion import in_full_precision, inexact
from .reductions import merged_last, reduced_spec
from .rows import along_rows
from .slicing import WHOLE, along, get_slice
from .sorting import order_statistics

__all__ = [
    "average", "median", "nanmax", "nanmean", "nanmin", "nansum", "percentile", "ptp", "quantile",
    "std", "trapezoid", "var",
]  # fmt: skip


def from_first(x: Tensor, axes: Ints) -> Tensor:
    """`x` less its first element. Equal values then deviate from their mean by exactly 0."""
    first = [(None, 1, None) if axis in axes else WHOLE for axis in range(-x.ndim, 0)]
    shifted = x - get_slice(x.detach(), index=tuple(first))
    return rt.ops.reshape(shifted, shape=x.shape)  # a trace cannot tell that it is


def _deviations(x: Tensor, axes: Ints) -> Tensor:
    shifted = from_first(x, axes)
    shifted -= rt.mean(shifted, axes, keepdims=True)
    return shifted


_deviations_length = along_rows(
    "spread",
    lambda x, axes: length(_deviations(x, axes), axes, True),
    reference=lambda x, axes: np.sqrt(
        np.square(x - x.mean(axes, keepdims=True)).sum(axes, keepdims=True)
    ),
    cases=[Case((2, 19), axes=(-1,))],
    doc="The Euclidean length of x - mean(x).",
)


def _spread(name: str, x: Any, axis: Axes, correction: Any, ddof: Any, keepdims: bool) -> Tensor:
    x = as_tensor(x)
    (dtype,), axes = inexact(x.dtype), all_from_end(name, axis, x.ndim)
    x = x.astype(widened(dtype), copy=False)
    if name == "var":
        d = _deviations(x, axes)
        squares = rt.square(d.real) + rt.square(d.imag) if dtype.kind == "c" else rt.square(d)
        total = squares.sum(axes, keepdims=keepdims)
    elif dtype.kind == "c":
        total = length(_deviations(x, axes), axes, keepdims)
    else:
        total = without_axes(_deviations_length(x, axes=axes), axes, keepdims)
    count = math.prod([x.shape[axis] for axis in axes])
    freedom = rt.asarray(count - (correction if ddof is None else ddof), total.dtype)
    freedom = rt.where(freedom > 0, freedom, math.nan).to_device(x.device)
    result = total / (rt.sqrt(freedom) if name == "std" else freedom)
    return result.astype(dtype) if dtype.is_half else result


_SPREADS = [Case((5,)), Case((2, 3, 4), axis=(0, 2), correction=1, keepdims=True)]


@fused
@public_composite("x", reference=np.var, cases=_SPREADS)
def var(
    x: Any, /, axis: Axes = None, *, correction: Any = 0, keepdims: bool = False, ddof: Any = None
) -> Tensor:
    """The squared deviations over `axis`, divided by their number less `correction` (or `ddof`)."""
    return _spread("var", x, axis, correction, ddof, keepdims)


@fused
@public_composite("x", reference=np.std, cases=_SPREADS)
def std(
    x: Any, /, axis: Axes = None, *, correction: Any = 0, keepdims: bool = False, ddof: Any = None
) -> Tensor:
    """The square root of `var`. Where it is 0, so is its slope."""
    return _spread("std", x, axis, correction, ddof, keepdims)


@replayed
def ptp(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element over `axis` less the smallest."""
    return rt.max(x, axis, keepdims=keepdims) - rt.min(x, axis, keepdims=keepdims)


@replayed
def average(x: Any, /, axis: Axes = None, weights: Any = None, *, keepdims: bool = False) -> Tensor:
    """The mean over `axis`, with `weights` in the shape of `x`, or in a vector along one axis."""
    if weights is None:
        return rt.mean(x, axis, keepdims=keepdims)
    x, weights = as_tensor(x), as_tensor(weights)
    (dtype,) = inexact(rt.result_type(x, weights))
    message = "average: weights of shape {} do not suit shape {} and axis {}"
    axes, details = all_from_end("average", axis, x.ndim), (weights.shape, x.shape, axis)
    if weights.ndim == len(axes) == 1:
        require(weights.size == x.shape[axes[0]], message, *details)
        weights = weights[(..., *[None] * (-axes[0] - 1))]
    else:
        require_same(weights.shape, x.shape, message, *details)
    weights = weights.astype(widened(dtype), copy=False)
    total = rt.broadcast_to(weights, x.shape).sum(axes, keepdims=keepdims)
    return ((x * weights).sum(axes, keepdims=keepdims) / total).astype(dtype, copy=False)


@fused
def nansum(x: Any, /, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """`sum`, leaving out NaNs."""
    return rt.sum(rt.where(rt.isnan(x), False, x), axis, dtype, keepdims=keepdims)


@fused
@in_full_precision
def nanmean(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`mean`, leaving out NaNs."""
    count = rt.count_nonzero(x == x, axis, keepdims=keepdims)
    return nansum(x, axis, keepdims=keepdims) / count.astype(x.dtype)


def _ignoring_nans(extreme: Any, loser: float, x: Any, axis: Axes, keepdims: bool) -> Tensor:
    x = as_tensor(x)
    if x.dtype.kind != "f":
        return extreme(x, axis, keepdims=keepdims)
    missing = rt.isnan(x)
    result = extreme(rt.where(missing, loser, x), axis, keepdims=keepdims)
    return rt.where(missing.all(axis, keepdims=keepdims), math.nan, result)


@fused
def nanmax(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`max`, leaving out NaNs unless there is nothing else."""
    return _ignoring_nans(rt.max, -math.inf, x, axis, keepdims)


@fused
def nanmin(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`min`, leaving out NaNs unless there is nothing else."""
    return _ignoring_nans(rt.min, math.inf, x, axis, keepdims)


def _rank(level: float, size: int, end: Callable[[float], int]) -> int:
    return end(level * (size - 1))


def _quantiles(name: str, x: Tensor, q: Any, axis: Axes, keepdims: bool) -> Tensor:
    axes, levels = all_from_end(name, axis, x.ndim), np.asarray(q, float)
    require(np.all((levels >= 0) & (levels <= 1)), "{}: {} is not within 0 and 1", name, q)
    lines, flat = merged_last(x, axes)[0], levels.ravel().tolist()
    size = lines.shape[-1]
    require(size > 0, "{}: shape {} has no elements along axis {}", name, x.shape, axis)
    ranks = [derive(_rank, level, size, end) for end in (math.floor, math.ceil) for level in flat]
    found = order_statistics(lines, ranks=(*ranks, size - 1))
    below, above, last = found[..., : len(flat)], found[..., len(flat) : -1], found[..., -1:]
    share = (rt.asarray(flat, device=x.device) * (size - 1) % 1).astype(x.dtype)
    # A lerp would make NaN of an infinite end.
    finite = rt.isfinite(below) & rt.isfinite(above)
    result = rt.where(finite, rt.lerp(below, above, share), below + above)
    result = rt.moveaxis(rt.where(rt.isnan(last), last, result), -1, 0)
    return result.reshape((*levels.shape, *reduced_spec(Spec(x.shape), axes, keepdims).shape))


@replayed
@in_full_precision
def quantile(x: Any, /, q: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The values below which the fractions `q` of the elements lie, interpolated linearly."""
    return _quantiles("quantile", x, q, axis, keepdims)


@replayed
def percentile(x: Any, /, q: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`quantile`, with `q` in percent."""
    return quantile(x, np.divide(np.asarray(q, float), 100).tolist(), axis, keepdims=keepdims)


@replayed
@in_full_precision
def median(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The middle element over `axis`, or the mean of the middle two."""
    return _quantiles("median", x, 0.5, axis, keepdims)


@fused
@in_full_precision
def trapezoid(y: Any, /, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    """The integral of `y` along `axis` by the trapezoid rule, at the points `x` or `dx` apart."""
    axis = from_end("trapezoid", axis, y.ndim)
    if x is not None:
        x = as_tensor(x)
        dx = rt.diff(x)[(..., *[None] * (-axis - 1))] if x.ndim == 1 else rt.diff(x, axis=axis)
    return ((along(y, axis, 1) + along(y, axis, None, -1)) * dx).sum(axis) / 2


for _method in (var, std):
    tensor_method(_method.__name__, _method)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
