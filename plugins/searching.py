"""Finding extremes, true elements, and places in a sorted vector."""

from __future__ import annotations

from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Choice,
    Op,
    Routine,
    Spec,
    Tensor,
    as_tensor,
    common_dtype,
    custom,
    hookimpl,
    ops_in,
    public_composite,
    replayed,
    require,
    tensor_method,
)

from . import on_gpu, piecewise
from .axes import Axes, require_same
from .native import counting
from .reductions import extreme_spec
from .routines import for_place_of_extreme, for_searchsorted, rows_of_search
from .shaping import flattened_if_none

__all__ = [
    "argmax", "argmin", "argwhere", "count_nonzero", "flatnonzero", "nonzero", "searchsorted",
    "where",
]  # fmt: skip


def _place_of_extreme(name: str) -> Op:
    return custom(
        name,
        Routine(
            lambda x, axis: getattr(x, name)(axis),
            writable=True,
            choose=for_place_of_extreme(name),
            independent=rows_of_search,
        ),
        lambda x, axis: Spec(extreme_spec(x, (axis,), False).shape, "int64"),
        differentiable=False,
        batch="leading",
        cuda=lambda x, axis: on_gpu.place_of_extreme(name[3:], x, axis),
        reference=getattr(np, name),
        cases=[Case((5,), axis=-1), Case((2, 3, 4), axis=-2)],
        doc=f"The index of the first {name[3:]}imum along `axis`.",
    )


_argmax, _argmin = _place_of_extreme("argmax"), _place_of_extreme("argmin")


def _find(op: Op, x: Any, axis: int | None, keepdims: bool) -> Tensor:
    x = as_tensor(x)
    lines, along = flattened_if_none(op.name, x, axis)
    result = op(rt.moveaxis(lines, along, -1), axis=-1)
    if not keepdims:
        return result
    return result.reshape((1,) * x.ndim) if axis is None else rt.expand_dims(result, along)


@replayed
def argmax(x: Any, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first largest element along `axis`, by default as if `x` were flat."""
    return _find(_argmax, x, axis, keepdims)


@replayed
def argmin(x: Any, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first smallest element along `axis`, by default as if `x` were flat."""
    return _find(_argmin, x, axis, keepdims)


def _for_count(x: Any) -> Choice | None:
    sizes = x.size, x.dtype.itemsize, x.dtype.kind == "f"
    return Choice(counting.ROUTINE, sizes, 0, [0]) if x.dense and x.dtype.kind != "c" else None


_count_true = custom(
    "count_true",
    Routine(lambda x: np.asarray(np.count_nonzero(x), np.int64), choose=_for_count),
    lambda x: Spec((), "int64"),
    differentiable=False,
    batch=lambda batched, x: rt.sum(x != 0, tuple(range(1, x.ndim))),
    cuda=lambda x: (x != 0).sum(dtype=np.int64),
    reference=lambda x: np.asarray(np.count_nonzero(x), np.int64),
    cases=[Case((2, 3))],
    doc="How many elements are true, counted without widening each to an integer.",
)


@replayed
@public_composite("x", reference=np.count_nonzero, cases=[Case((2, 3), axis=0)])
def count_nonzero(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements over `axis` are not 0."""
    if axis is None and not keepdims:
        return _count_true(x)
    return rt.sum(rt.astype(x, rt.bool, copy=False), axis, keepdims=keepdims)


flatnonzero = custom(
    "flatnonzero",
    lambda x: x.ravel().nonzero()[0],
    None,
    differentiable=False,
    promote=lambda x: (rt.bool,),
    cuda=np.flatnonzero,
    cases=[Case([[True, False], [False, True]])],
    doc="The indices of the elements that are not 0, as if x were flat.",
)
_nonzero = custom(
    "nonzero",
    lambda x: x.nonzero(),
    None,
    differentiable=False,
    promote=lambda x: (rt.bool,),
    cuda=np.nonzero,
    cases=[Case([[True, False], [True, True]])],
    doc="Per axis, the indices of the elements that are not 0.",
)


def nonzero(x: Any, /) -> tuple[Tensor, ...]:
    """Per axis, the indices of the elements that are not 0. This cannot be traced."""
    x = as_tensor(x)
    if not x.ndim:
        raise ValueError("nonzero: expected at least one axis, got shape ()")
    found: Any = _nonzero(x)
    return found if x.ndim > 1 else (found,)


def where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    """`x` where the condition holds, and `y` elsewhere. The other never reaches a gradient.

    Given only the condition, it is `nonzero`.
    """
    if x is not None and y is not None:
        return piecewise.where(condition, x, y)
    if x is not None or y is not None:
        raise ValueError("where: expected both x and y, or neither")
    return nonzero(condition)


def argwhere(x: Any, /) -> Tensor:
    """A row of indices for each element that is not 0. This cannot be traced."""
    x = as_tensor(x)
    return rt.stack(nonzero(x), 1) if x.ndim else argwhere(x[None])[:, :0]


def _searchsorted_kernel(lines: Any, values: Any, side: str) -> Any:
    if lines.ndim == 1:
        return lines.searchsorted(values, side)
    result = np.empty_like(values, np.int64, order="C")
    for i in np.ndindex(lines.shape[:-1]):
        result[i] = lines[i].searchsorted(values[i], side)
    return result


def _searchsorted_spec(lines: Spec, values: Spec, side: str) -> Spec:
    require(side in ("left", "right"), "the side must be 'left' or 'right', got {!r}", side)
    message, stack = "cannot search shape {} for shape {}", lines.shape[:-1]
    require(lines.ndim > 0, message, lines.shape, values.shape)
    require_same(stack, values.shape[: len(stack)], message, lines.shape, values.shape)
    return Spec(values.shape, "int64")


def _batched_search(batched: tuple[bool, ...], lines: Tensor, values: Tensor, side: str) -> Tensor:
    if not batched[1]:
        values = rt.broadcast_to(values, (lines.shape[0], *values.shape))
    elif not batched[0] and lines.ndim > 1:
        lines = rt.broadcast_to(lines, (values.shape[0], *lines.shape))
    return _searchsorted(lines, values, side=side)


_searchsorted: Op = custom(
    "searchsorted",
    Routine(_searchsorted_kernel, choose=for_searchsorted),
    _searchsorted_spec,
    batch=_batched_search,
    differentiable=False,
    promote=common_dtype,
    cuda=_searchsorted_kernel,
    reference=_searchsorted_kernel,
    cases=[Case([-1.0, 0.0, 0.0, 1.5], (2, 3), side=side) for side in ("left", "right")],
    doc="Where in a sorted vector each value would be inserted. Leading axes are shared.",
)


@replayed
def searchsorted(x1: Any, x2: Any, /, side: str = "left", sorter: Any = None) -> Tensor:
    """Where each of `x2` belongs in the vector `x1`, which is sorted, or which `sorter` sorts."""
    return _searchsorted(x1 if sorter is None else rt.take(x1, sorter, 0), x2, side=side)


for _method in (argmax, argmin, nonzero):
    tensor_method(_method.__name__, _method)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
