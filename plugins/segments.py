"""Grouping by integer ids: sums, extremes and counts per id."""

from __future__ import annotations

from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Function,
    Op,
    Tensor,
    as_tensor,
    custom,
    has_value,
    hookimpl,
    is_known,
    ops_in,
    public_composite,
    replayed,
    widened,
)

from . import lookups, on_gpu
from .axes import as_size, require_same
from .creation import filled
from .indexing import as_index
from .lookups import checked_ids
from .promotion import inexact
from .ranges import positions
from .reductions import lowest_or_highest

__all__ = ["bincount", "segment_max", "segment_mean", "segment_min", "segment_sum"]


def _count_of(name: str, ids: Tensor, count: Any, least: int = 0) -> Any:
    """`count`, or else as many as hold every id, which only the data can tell."""
    if count is not None:
        return as_size(name, count)
    try:
        return max(int(ids.max()) + 1 if ids.size else 0, least)
    except TypeError:
        raise TypeError(
            f"{name}: the size of the result depends on the data, so it cannot be traced by jit "
            "or vmap; pass that size"
        ) from None


def _segments(name: str, mode: str, data: Any, ids: Any, count: Any) -> Tensor:
    data = as_tensor(data)
    ids = as_index(ids, data)
    count = _count_of(name, ids, count)
    start = 0 if mode == "add" else lowest_or_highest(data.dtype, mode == "min")
    table = filled(start, data, (count, *data.shape[ids.ndim :]))
    return lookups.SCATTERS[mode](table, checked_ids(name, ids, count), data, axes=(0, 1), batch=0)


@replayed
@public_composite(
    "data",
    "segment_ids",
    reference=lambda data, ids, num_segments: np.eye(num_segments, dtype=data.dtype)[ids].T @ data,
    cases=[Case((3, 2), [2, 0, 2], num_segments=4)],
)
def segment_sum(data: Any, /, segment_ids: Any, num_segments: Any = None) -> Tensor:
    """The sum of the rows of `data` that have each id. The ids need not be sorted."""
    return _segments("segment_sum", "add", data, segment_ids, num_segments)


@replayed
def segment_mean(data: Any, /, segment_ids: Any, num_segments: Any = None) -> Tensor:
    """As `segment_sum`, for the mean. An empty segment gives 0."""
    data = as_tensor(data)
    (dtype,) = inexact(data.dtype)
    wide = data.astype(widened(dtype), copy=False)
    total = _segments("segment_mean", "add", wide, segment_ids, num_segments)
    ids = rt.ravel(as_index(segment_ids, data))
    counts = rt.maximum(bincount(ids, length=total.shape[0]), 1).astype(wide.dtype)
    return (total / counts[(..., *[None] * (total.ndim - 1))]).astype(dtype, copy=False)


@replayed
def segment_max(data: Any, /, segment_ids: Any, num_segments: Any = None) -> Tensor:
    """As `segment_sum`, for the largest. An empty segment gives the dtype's lowest value."""
    return _segments("segment_max", "max", data, segment_ids, num_segments)


@replayed
def segment_min(data: Any, /, segment_ids: Any, num_segments: Any = None) -> Tensor:
    """As `segment_sum`, for the smallest. An empty segment gives the dtype's highest value."""
    return _segments("segment_min", "min", data, segment_ids, num_segments)


def _tally_kernel(ids: Any, weights: Any = None, *, least: int) -> Any:
    try:
        totals = np.bincount(ids, weights, least)
    except ValueError:
        lookups.check_range("bincount", ids, np.iinfo(np.int64).max, wrap=False)
        raise
    return totals if weights is None else totals.astype(weights.dtype, copy=False)


def _tally_on_gpu(ids: Any, *weights: Any, least: int) -> Any:
    counts = _tally_kernel(ids, least=least)
    if not weights:
        return counts
    zeros, terms = np.zeros_like(counts, np.float64), weights[0].astype(np.float64)
    return on_gpu.scatter(np.add, zeros, ids, terms, (0, 1), 0).astype(weights[0].dtype)


_tally = custom(
    "tally",
    Function(_tally_kernel, writable=True),
    None,
    promote=lambda ids, *weights: (rt.int64, *[inexact(dtype)[0] for dtype in weights]),
    cuda=_tally_on_gpu,
    reference=_tally_kernel,
    cases=[Case([2, 0, 2], least=4)],
    doc="`bincount` in one pass, where no derivative is wanted and the data may decide the size.",
)


def bincount(x: Any, /, weights: Any = None, minlength: int = 0, *, length: Any = None) -> Tensor:
    """How often each integer from 0 up occurs in `x`, or the sum of its `weights`.

    `length` fixes the size of the result, as `jit` and `vmap` need.
    """
    x = as_tensor(x)
    if x.ndim != 1 or x.dtype.kind not in "biu":
        raise ValueError(f"bincount: expected a vector of integers, got {x.shape} {x.dtype}")
    if weights is None and length is None:
        return _tally(x, least=minlength)
    weights = filled(1, x, x.shape, rt.int64) if (counts := weights is None) else as_tensor(weights)
    is_constant = length is None and has_value(weights) and not weights.requires_grad
    if is_constant and weights.shape == x.shape and weights.dtype.kind != "c":
        return _tally(x, weights, least=minlength)
    require_same(weights.shape, x.shape, "bincount: {} weights for {}", weights.shape, x.shape)
    weights = weights if counts else weights.astype(inexact(weights.dtype)[0], copy=False)
    ids = x.astype(rt.int64, copy=False)
    return _segments("bincount", "add", weights, ids, _count_of("bincount", ids, length, minlength))


@replayed
@public_composite(
    "x",
    reference=lambda x, num_classes: np.eye(num_classes, dtype=np.int64)[x],
    cases=[Case([[2, 0], [3, 2]], num_classes=4)],
)
def one_hot(x: Any, /, num_classes: Any = -1, *, dtype: Any = None) -> Tensor:
    """Along a new last axis, 1 at each label of `x` and 0 elsewhere; int64 by default."""
    x = as_tensor(x)
    count = _count_of("one_hot", x, None if is_known(num_classes, -1) else num_classes)
    labels = checked_ids("one_hot", x, count)
    return (labels[..., None] == positions(count, x)).astype(dtype or rt.int64)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
