"""The primitives that read and write rows of a table by an integer index.

The attribute `axes` is a range (start, stop) of the table's axes, which the index addresses as if
they were one. In the rows, the index's axes stand in their place. The first `batch` axes of table
and index go together: each part of the index addresses its own part of the table. A negative index
counts from the end.
"""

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
    Routine,
    Spec,
    Tensor,
    custom,
    hookimpl,
    linear,
    ops_in,
    require,
    widened,
)

from . import on_gpu
from .axes import require_same
from .creation import filled
from .routines import for_flat_index, for_gather, for_scatter, rows_of_lookup, rows_of_scatter

Span = tuple[int, int]
Shape = tuple[Any, ...]


def _index_dtype(dtype: DType) -> DType:
    if dtype.kind not in "iu":
        raise IndexError(f"indices must be integers, got {dtype}")
    return rt.int64


def _table_dtypes(table: DType, index: DType, *rows: DType) -> tuple[DType, ...]:
    return (table, _index_dtype(index), *[table for _ in rows])


def rows_shape(table: Shape, index: Shape, axes: Span, batch: int = 0) -> Shape:
    require(
        0 <= batch <= axes[0] <= axes[1] <= len(table), "the shape {} has no axes {}", table, axes
    )
    message = "the shapes {} and {} must agree in their first {} axes"
    require_same(table[:batch], index[:batch], message, table, index, batch)
    return (*table[: axes[0]], *index[batch:], *table[axes[1] :])


def _gathered_spec(table: Spec, index: Spec, axes: Span, batch: int) -> Spec:
    return Spec(rows_shape(table.shape, index.shape, axes, batch), table.dtype)


def _scattered_spec(table: Spec, index: Spec, rows: Spec, axes: Span, batch: int) -> Spec:
    shape = rows_shape(table.shape, index.shape, axes, batch)
    require_same(shape, rows.shape, "expected values of shape {}, got {}", shape, rows.shape)
    return Spec(table.shape, table.dtype)


def check_range(caller: str, index: Any, size: int, wrap: bool = True) -> None:
    for end in (int(index.min()), int(index.max())) if index.size else ():
        if not (-size if wrap else 0) <= end < size:
            raise IndexError(f"{caller}: index {end} is out of range for size {size}")


def _places(caller: str, shape: Shape, index: Any, axes: Span, batch: int) -> tuple[Any, ...]:
    """The key that makes NumPy choose the rows, and keep the index's axes where they belong."""
    (start, stop), size = axes, math.prod(shape[axes[0] : axes[1]])
    check_range(caller, index, size)
    before: list[Any] = [slice(None)] * start
    if batch:
        index = index.reshape(*shape[:batch], *(1,) * (start - batch), *index.shape[batch:])
        before = [
            np.arange(n, like=index).reshape(n, *(1,) * (index.ndim - 1 - axis))
            for axis, n in enumerate(shape[:start])
        ]
    parts, rest = [], index
    for n in shape[stop - 1 : start : -1] if stop > start else ():
        rest, part = divmod(rest, max(n, 1))
        parts.append(part)
    return (*before, rest, *reversed(parts), ...)


def _with_an_axis(table: Any, axes: Span) -> tuple[Any, Span]:
    """An empty range of axes is one axis of size 1."""
    if axes[0] < axes[1]:
        return table, axes
    return np.expand_dims(table, axes[0]), (axes[0], axes[0] + 1)


def _gather_kernel(table: Any, index: Any, axes: Span, batch: int) -> Any:
    table, axes = _with_an_axis(table, axes)
    return table[_places("gather", table.shape, index, axes, batch)]


def _scatter_kernel(mode: str, combine: np.ufunc | None) -> Routine:
    def kernel(table: Any, index: Any, rows: Any, axes: Span, batch: int) -> Any:
        result = table.copy()
        target, axes = _with_an_axis(result, axes)
        places = _places(f"scatter_{mode}", target.shape, index, axes, batch)
        if combine is None:
            target[places] = rows
        else:
            with np.errstate(all="ignore"):
                combine.at(target, places[:-1], rows)
        return result

    choose, rows = for_scatter(mode), rows_of_scatter(mode)
    return Routine(kernel, combine is not None, choose=choose, updates=True, independent=rows)


def _gather_on_gpu(table: Any, index: Any, axes: Span, batch: int) -> Any:
    check_range("gather", index, math.prod(table.shape[axes[0] : axes[1]]))
    return on_gpu.gather(table, index, axes, batch)


def _scatter_on_gpu(mode: str, combine: np.ufunc | None) -> Callable[..., Any]:
    def kernel(table: Any, index: Any, rows: Any, axes: Span, batch: int) -> Any:
        check_range(f"scatter_{mode}", index, math.prod(table.shape[axes[0] : axes[1]]))
        return on_gpu.scatter(combine, table, index, rows, axes, batch)

    return kernel


def _leading(x: Tensor, has_batch: bool, size: Any) -> Tensor:
    return x if has_batch else rt.ops.broadcast_to(x, shape=(size, *x.shape))


def _batched(op: Callable[[], Op]) -> Callable[..., Tensor]:
    def rule(batched: tuple[bool, ...], *inputs: Tensor, axes: Span, batch: int) -> Tensor:
        size, (table, index, *rows) = inputs[batched.index(True)].shape[0], inputs
        if batched == (False, True) and not batch:
            return rt.moveaxis(gather(table, index, axes=axes, batch=0), axes[0], 0)
        if batched[1] or batch:
            index, batch = _leading(index, batched[1], size), batch + 1
        rows = [_leading(x, batched[2], size) for x in rows]
        later = (axes[0] + 1, axes[1] + 1)
        return op()(_leading(table, batched[0], size), index, *rows, axes=later, batch=batch)

    return rule


_READS = [
    Case((4, 3), [[2, 0], [-1, 2]], axes=(0, 1), batch=0),
    Case((2, 3, 2), [5, 0, 5], axes=(1, 3), batch=0),
    Case((2, 3, 4), [[1, 1], [3, 0]], axes=(2, 3), batch=1),
]
_WRITES = [
    Case(*case.operands, rows, **case.attrs)
    for case, rows in zip(_READS, [(2, 2, 3), (2, 3), (2, 3, 2)])
]


def _gather_reference(table: Any, index: Any, axes: Span, batch: int) -> Any:
    if batch:
        inner = (axes[0] - 1, axes[1] - 1)
        parts = [
            _gather_reference(*pair, inner, batch - 1) for pair in zip(table, index, strict=True)
        ]
        return np.stack(parts)
    shape = table.shape
    merged = (*shape[: axes[0]], math.prod(shape[axes[0] : axes[1]]), *shape[axes[1] :])
    return table.reshape(merged).take(np.arange(merged[axes[0]])[index], axes[0])


def _scatter_record(combine: Callable[[Any, Any], Any]) -> dict[str, Any]:
    def reference(table: Any, index: Any, rows: Any, axes: Span, batch: int) -> Any:
        targets = _gather_reference(np.arange(table.size).reshape(table.shape), index, axes, batch)
        result = table.flatten()
        for target, value in zip(targets.flat, rows.reshape(targets.shape).flat):
            result[target] = combine(result[target], value)
        return result.reshape(table.shape)

    return {"promote": _table_dtypes, "reference": reference, "cases": _WRITES}


def _gather_rows(g: Tensor, table: Tensor, index: Tensor, rows: Tensor, **attrs: Any) -> Tensor:
    return gather(g, index, **attrs)


def _gather_survivors(
    g: Tensor, table: Tensor, index: Tensor, rows: Tensor, axes: Span, batch: int
) -> Tensor:
    shape, (start, stop) = table.shape, axes
    survives = _is_last(index, size=math.prod(shape[start:stop]), batch=batch)
    around = (1,) * (start - batch), (1,) * (len(shape) - stop)
    survives = survives.reshape(*index.shape[:batch], *around[0], *index.shape[batch:], *around[1])
    return rt.where(survives, gather(g, index, axes=axes, batch=batch), False)


def _clear_rows(g: Tensor, table: Tensor, index: Tensor, rows: Tensor, **attrs: Any) -> Tensor:
    return scatter_set(g, index, filled(0, g, rows.shape), **attrs)


gather: Op = linear(
    "gather",
    Routine(_gather_kernel, False, choose=for_gather, independent=rows_of_lookup),
    _gathered_spec,
    [lambda g, x, index, **attrs: scatter_add(filled(0, g, x.shape), index, g, **attrs), None],
    accumulate=lambda total, g, x, index, **attrs: scatter_add.reusing(total, index, g, **attrs),
    passes_masks=True,
    batch=_batched(lambda: gather),
    promote=_table_dtypes,
    cuda=_gather_on_gpu,
    reference=_gather_reference,
    cases=_READS,
    doc="The rows of a table that an index chooses.",
)
scatter_add: Op = linear(
    "scatter_add",
    _scatter_kernel("add", np.add),
    _scattered_spec,
    [lambda g, table, index, rows, **attrs: g, None, _gather_rows],
    passes_masks=True,
    batch=_batched(lambda: scatter_add),
    cuda=_scatter_on_gpu("add", np.add),
    doc="A table with rows added where an index says.",
    **_scatter_record(np.add),
)
scatter_set: Op = linear(
    "scatter_set",
    _scatter_kernel("set", None),
    _scattered_spec,
    [_clear_rows, None, _gather_survivors],
    overwrite=lambda g, table, index, rows, **attrs: scatter_set.reusing(
        g, index, filled(0, g, rows.shape), **attrs
    ),
    passes_masks=True,
    batch=_batched(lambda: scatter_set),
    cuda=_scatter_on_gpu("set", None),
    doc="A table with rows written where an index says. Of those for one place, the last stays.",
    **_scatter_record(lambda old, new: new),
)


def _extreme_jvp(
    tangents: Any, table: Tensor, index: Tensor, rows: Tensor, out: Tensor, **attrs: Any
) -> Tensor:
    """Ties share equally."""
    kept, won = table == out, rows == gather(out, index, **attrs)
    dtype = widened(out.dtype)
    count = scatter_add(kept.astype(dtype), index, won.astype(dtype), **attrs)
    old, new = (
        filled(0, out, chosen.shape) if t is None else rt.where(chosen, t, 0)
        for chosen, t in ((kept, tangents[0]), (won, tangents[2]))
    )
    return scatter_add(old, index, new, **attrs) / count


def _scatter_extreme(mode: str, combine: np.ufunc) -> Op:
    op: Op = custom(
        f"scatter_{mode}",
        _scatter_kernel(mode, combine),
        _scattered_spec,
        jvp=_extreme_jvp,
        batch=_batched(lambda: op),
        cuda=_scatter_on_gpu(mode, combine),
        doc=f"A table with each row replaced by the {combine.__name__} of it and those sent to it.",
        **_scatter_record(combine),
    )
    return op


scatter_max = _scatter_extreme("max", np.maximum)
scatter_min = _scatter_extreme("min", np.minimum)


def _is_last_kernel(index: Any, size: int, batch: int) -> Any:
    tables = math.prod(index.shape[:batch])
    starts = np.arange(tables, like=index) * size
    places = (
        index % max(size, 1) + starts.reshape(index.shape[:batch] + (1,) * (index.ndim - batch))
    ).ravel()
    # Only the places that are written are read, so the work does not grow with `size`.
    turns, latest = np.arange(index.size, like=index), np.empty(tables * size, np.int64, like=index)
    latest[places] = 0
    np.maximum.at(latest, places, turns)
    return (latest[places] == turns).reshape(index.shape)


_is_last: Op = custom(
    "is_last",
    _is_last_kernel,
    lambda index, size, batch: Spec(index.shape, "bool"),
    differentiable=False,
    cuda=_is_last_kernel,  # a maximum does not depend on the order
    batch=lambda batched, index, size, batch: _is_last(index, size=size, batch=batch + 1),
    cases=[Case([1, 0, -2, 2], size=3, batch=0), Case([[1, 1], [0, 1]], size=2, batch=1)],
    doc="Whether no later entry of an index addresses the same of `size` places.",
)


def _flat_index_kernel(*indices: Any, sizes: tuple[int, ...], wrap: bool, caller: str) -> Any:
    result = 0
    for index, size in zip(indices, sizes):
        check_range(caller, index, size, wrap)
        result = result * size + index % max(size, 1)
    return result


def _flat_index_spec(*indices: Spec, sizes: Shape, wrap: bool, caller: str) -> Spec:
    shapes = tuple([index.shape for index in indices])
    require(len(indices) == len(sizes) > 0, "expected an index for each of the sizes {}", sizes)
    for shape in shapes[1:]:
        require_same(shapes[0], shape, "the indices' shapes {} must be equal", shapes)
    return Spec(shapes[0], "int64")


flat_index = custom(
    "flat_index",
    Routine(_flat_index_kernel, choose=for_flat_index),
    _flat_index_spec,
    differentiable=False,
    batch="leading",
    promote=lambda *dtypes: tuple(map(_index_dtype, dtypes)),
    cuda=_flat_index_kernel,
    reference=lambda *indices, sizes, wrap, caller: np.ravel_multi_index(indices, sizes, "wrap"),
    cases=[Case([0, -1, 1], [2, 0, -3], sizes=(2, 3), wrap=True, caller="index")],
    doc="One index for an index per axis, each checked. They may be negative if `wrap`.",
)


def checked_ids(caller: str, ids: Any, count: Any) -> Tensor:
    """Labels, for which a negative value is a mistake rather than a count from the end."""
    return flat_index(ids, sizes=(count,), wrap=False, caller=caller)


SCATTERS = {
    "assign": scatter_set,
    "add": scatter_add,
    "max": scatter_max,
    "min": scatter_min,
}


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
