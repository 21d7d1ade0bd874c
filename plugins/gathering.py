"""Functions that read and write by integer indices. Those that write return a new tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Tensor,
    as_tensor,
    broadcast_shapes,
    hookimpl,
    ops_in,
    public_composite,
    replayed,
    require,
    tensor_method,
)

from . import lookups
from .axes import from_end
from .indexing import as_index, as_update
from .lookups import checked_ids, rows_shape
from .shaping import flattened_if_none, stretched

__all__ = [
    "gather_nd", "index_add", "masked_fill", "put_along_axis", "scatter_add", "scatter_max",
    "scatter_min", "scatter_nd_add", "take", "take_along_axis",
]  # fmt: skip


def _one_axis(axis: int, x: Tensor) -> tuple[int, int]:
    return axis + x.ndim, axis + x.ndim + 1


def _write(op: Op, x: Tensor, index: Tensor, values: Any, axes: Any, batch: int = 0) -> Tensor:
    rows = as_update(values, x, rows_shape(x.shape, index.shape, axes, batch))
    return op(x, index, rows, axes=axes, batch=batch)


@replayed
@public_composite(
    "x", "indices", reference=np.take, cases=[Case((3, 4), [[1, -1], [1, 0]], axis=1)]
)
def take(x: Any, /, indices: Any, axis: int | None = None) -> Tensor:
    """The slices of `x` at `indices` along `axis`; by default, its elements as if it were flat."""
    x = as_tensor(x)
    axes = (0, x.ndim) if axis is None else _one_axis(from_end("take", axis, x.ndim), x)
    return lookups.gather(x, as_index(indices, x), axes=axes, batch=0)


def _aligned(name: str, x: Tensor, index: Tensor, axis: int) -> list[Tensor]:
    """Both with `axis` last, and the other axes broadcast."""
    shapes, message = (
        (x.shape, index.shape),
        "{}: the shapes {} and {} may differ only along axis {}",
    )
    require(x.ndim == index.ndim, message, name, *shapes, axis)
    moved = [rt.moveaxis(each, axis, -1) for each in (x, index)]
    for m, n in zip(moved[0].shape[:-1], moved[1].shape[:-1]):
        require((m == n) | (m == 1) | (n == 1), message, name, *shapes, axis)
    batch = broadcast_shapes(*[each.shape[:-1] for each in moved])
    return [stretched(each, (*batch, each.shape[-1])) for each in moved]


@replayed
@public_composite(
    "x",
    "indices",
    reference=np.take_along_axis,
    cases=[Case((2, 3), [[1, 1], [-1, 0]], axis=1), Case((3, 2), [[2], [2]], axis=0)],
)
def take_along_axis(x: Any, /, indices: Any, axis: int | None = -1) -> Tensor:
    """From each line of `x` along `axis`, the elements that the same line of `indices` names."""
    x, axis = flattened_if_none("take_along_axis", x, axis)
    table, index = _aligned("take_along_axis", x, as_index(indices, x), axis)
    result = lookups.gather(table, index, axes=_one_axis(-1, x), batch=x.ndim - 1)
    return rt.moveaxis(result, -1, axis)


def _put_reference(x: Any, indices: Any, values: Any, axis: int) -> Any:
    np.put_along_axis(x, indices, values, axis)
    return x


@replayed
@public_composite(
    "x",
    "indices",
    "values",
    reference=_put_reference,
    cases=[Case((3, 2), [[2, 0], [2, 1]], (2, 2), axis=0)],
)
def put_along_axis(
    x: Any, /, indices: Any, values: Any, axis: int | None, reduce: str = "assign"
) -> Tensor:
    """A new tensor: `x` with `values` at the places that `take_along_axis` reads.

    With "assign", the last value for a place stays. With "add", "max" or "min", all values for a
    place are combined with what was there.
    """
    if reduce not in lookups.SCATTERS:
        raise ValueError(
            f"put_along_axis: reduce must be one of {list(lookups.SCATTERS)}, got {reduce!r}"
        )
    original = as_tensor(x)
    x, axis = flattened_if_none("put_along_axis", original, axis)
    table, index = _aligned("put_along_axis", x, as_index(indices, x), axis)
    message = "put_along_axis: the indices are too many for shape {}"
    require(table.size == x.size, message, x.shape)
    rows = rt.moveaxis(as_update(values, x, rt.moveaxis(index, -1, axis).shape), axis, -1)
    result = _write(lookups.SCATTERS[reduce], table, index, rows, _one_axis(-1, x), x.ndim - 1)
    return rt.ops.reshape(rt.moveaxis(result, -1, axis), shape=original.shape)


@replayed
def scatter_add(x: Any, /, axis: int, index: Any, source: Any) -> Tensor:
    """`put_along_axis` with reduce="add", and arguments in the order of PyTorch."""
    return put_along_axis(x, index, source, axis, "add")


@replayed
def scatter_max(x: Any, /, axis: int, index: Any, source: Any) -> Tensor:
    """As `scatter_add`, keeping the largest. Ties share the gradient equally."""
    return put_along_axis(x, index, source, axis, "max")


@replayed
def scatter_min(x: Any, /, axis: int, index: Any, source: Any) -> Tensor:
    """As `scatter_add`, keeping the smallest. Ties share the gradient equally."""
    return put_along_axis(x, index, source, axis, "min")


def _index_add_reference(x: Any, index: Any, source: Any, axis: int) -> Any:
    np.add.at(np.moveaxis(x, axis, 0), index, np.moveaxis(source, axis, 0))
    return x


@replayed
@public_composite(
    "x",
    "index",
    "source",
    reference=_index_add_reference,
    cases=[Case((2, 4), [3, 0, 3], (2, 3), axis=1)],
)
def index_add(x: Any, axis: int, index: Any, source: Any, *, alpha: Any = 1) -> Tensor:
    """A new tensor: `x` with `alpha * source` added to the slices that `take` reads."""
    x = as_tensor(x)
    axes = _one_axis(from_end("index_add", axis, x.ndim), x)
    scaled = source if type(alpha) is int and alpha == 1 else rt.multiply(source, alpha)
    return _write(lookups.scatter_add, x, as_index(index, x), scaled, axes)


def _coordinates(name: str, x: Tensor, index: Any) -> tuple[Tensor, tuple[int, int]]:
    index = as_index(index, x)
    depth = int(index.shape[-1]) if index.ndim else 0
    message = "{}: the last axis of the index {} must hold 1 to {} coordinates"
    require(0 < depth <= x.ndim, message, name, index.shape, x.ndim)
    parts = [index[..., axis] for axis in range(depth)]
    if depth == 1:
        return parts[0], (0, 1)
    return lookups.flat_index(*parts, sizes=x.shape[:depth], wrap=True, caller=name), (0, depth)


_FIXED_DEPTH = {"sizes": "the number of coordinates decides the rank, so it cannot stay unknown"}


@replayed
@public_composite(
    "x",
    "index",
    reference=lambda x, index: x[tuple(np.moveaxis(index, -1, 0))],
    cases=[Case((3, 4, 2), [[2, 1], [0, -1], [2, 1]])],
    skip=_FIXED_DEPTH,
)
def gather_nd(x: Any, /, index: Any) -> Tensor:
    """The slices of `x` whose leading coordinates lie along the last axis of `index`."""
    x = as_tensor(x)
    flat, axes = _coordinates("gather_nd", x, index)
    return lookups.gather(x, flat, axes=axes, batch=0)


def _scatter_nd_reference(x: Any, index: Any, updates: Any) -> Any:
    np.add.at(x, tuple(np.moveaxis(index, -1, 0)), updates)
    return x


@replayed
@public_composite(
    "x",
    "index",
    "updates",
    reference=_scatter_nd_reference,
    cases=[Case((3, 4, 2), [[2, 1], [0, -1], [2, 1]], (3, 2))],
    skip=_FIXED_DEPTH,
)
def scatter_nd_add(x: Any, /, index: Any, updates: Any) -> Tensor:
    """A new tensor: `x` with `updates` added to the slices that `gather_nd` reads."""
    x = as_tensor(x)
    flat, axes = _coordinates("scatter_nd_add", x, index)
    return _write(lookups.scatter_add, x, flat, updates, axes)


@replayed
@public_composite(
    "x",
    "mask",
    reference=lambda x, mask, value: np.where(mask, np.asarray(value, x.dtype), x),
    cases=[Case((2, 3), [True, False, True], value=3)],
)
def masked_fill(x: Any, /, mask: Any, value: Any) -> Tensor:
    """A new tensor: `x` with `value` where `mask` is true."""
    x, mask = as_tensor(x), as_tensor(mask)
    if mask.dtype is not rt.bool:
        raise TypeError(f"masked_fill: the mask must be bool, got {mask.dtype}")
    return rt.where(stretched(mask, x.shape), as_update(value, x, x.shape), x)


@replayed
@public_composite(
    "x", "weight", reference=lambda x, weight: weight[x], cases=[Case([[2, 0], [3, 2]], (4, 3))]
)
def embedding(x: Any, /, weight: Any, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that the integers `x` name. The row `padding_idx` gets no gradient."""
    weight = as_tensor(weight)
    require(weight.ndim == 2, "embedding: the weight must be a matrix, got shape {}", weight.shape)
    count = weight.shape[0]
    ids = checked_ids("embedding", as_index(x, weight), count)
    rows = lookups.gather(weight, ids, axes=(0, 1), batch=0)
    if padding_idx is None:
        return rows
    message = "embedding: padding_idx {} is out of range for {} rows"
    require((-count <= padding_idx) & (padding_idx < count), message, padding_idx, count)
    return rt.where((ids == padding_idx % count)[..., None], rows.detach(), rows)


for _method in (take, masked_fill, index_add, scatter_add):
    tensor_method(_method.__name__, _method)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
