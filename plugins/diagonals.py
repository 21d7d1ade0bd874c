"""Diagonals and triangles of matrices."""

from __future__ import annotations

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
    derive,
    hookimpl,
    is_known,
    linear,
    ops_in,
    public_composite,
    replayed,
    require,
    tensor_method,
)

from .axes import Ints, all_from_end, as_shape, as_size
from .creation import filled, leaf_if
from .ranges import positions
from .slicing import along, set_slice

__all__ = ["diag", "diag_embed", "diagonal", "eye", "identity", "tril", "triu"]


def _diagonal_length(rows: int, columns: int, offset: int) -> int:
    return max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)


def _length(rows: Any, columns: Any, offset: Any) -> Any:
    if rows is columns and is_known(offset, 0):
        return rows
    return derive(_diagonal_length, rows, columns, offset)


def _first_element(offset: int, row_stride: int, column_stride: int) -> int:
    return offset * column_stride if offset > 0 else -offset * row_stride


def _diagonal_view(old: Ints, strides: Ints, new: Ints, offset: int) -> tuple[int, Ints]:
    return _first_element(offset, *strides[-2:]), (*strides[:-2], strides[-2] + strides[-1])


def _diagonal_spec(x: Spec, offset: Any) -> Spec:
    require(x.ndim >= 2, "expected at least two axes, got shape {}", x.shape)
    return Spec((*x.shape[:-2], _length(x.shape[-2], x.shape[-1], offset)), x.dtype)


def _on_diagonal(values: Tensor, rows: Any, columns: Any, offset: Any) -> Tensor:
    """Matrices that are 0 but for one diagonal, which in a flat matrix is a slice."""
    stack, start = values.shape[:-1], derive(_first_element, offset, columns, 1)
    entries = (start, start + values.shape[-1] * (columns + 1), columns + 1)
    flat = set_slice(filled(0, values, (*stack, rows * columns)), values, index=(entries,))
    return rt.ops.reshape(flat, shape=(*stack, rows, columns))


_diagonal = linear(
    "diagonal",
    View(_diagonal_view),
    _diagonal_spec,
    [lambda g, x, offset: _on_diagonal(g, x.shape[-2], x.shape[-1], offset)],
    passes_masks=True,
    batch="leading",
    reference=lambda x, offset: x.diagonal(offset, -2, -1),
    cases=[Case((3, 3), offset=0), Case((2, 3, 4), offset=2), Case((4, 2), offset=-1)],
    doc="A diagonal of the matrices in the last two axes.",
)


@replayed
def diagonal(x: Any, /, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The diagonal `offset` places above the main one of two axes, as a new last axis."""
    x = as_tensor(x)
    matrices = rt.moveaxis(x, all_from_end("diagonal", (axis1, axis2), x.ndim), (-2, -1))
    return _diagonal(matrices, offset=as_size("diagonal", offset))


@replayed
@public_composite(
    "x",
    reference=lambda x, offset: np.apply_along_axis(np.diag, -1, x, offset),
    cases=[Case((2, 3), offset=0), Case((3,), offset=-2)],
)
def diag_embed(x: Any, /, offset: Any = 0, axis1: int = -2, axis2: int = -1) -> Tensor:
    """Square matrices, in the two axes given, with the last axis of `x` on a diagonal."""
    x, offset = as_tensor(x), as_size("diag_embed", offset)
    require(x.ndim > 0, "diag_embed: expected at least one axis, got shape {}", x.shape)
    axes, size = all_from_end("diag_embed", (axis1, axis2), x.ndim + 1), x.shape[-1] + abs(offset)
    return rt.moveaxis(_on_diagonal(x, size, size, offset), (-2, -1), axes)


@replayed
@public_composite(
    "x", reference=lambda x, k: np.diag(x, k), cases=[Case((3,), k=1), Case((3, 4), k=-1)]
)
def diag(x: Any, /, k: Any = 0) -> Tensor:
    """The matrix with a vector on its `k`-th diagonal, or that diagonal of a matrix."""
    x = as_tensor(x)
    require(x.ndim in (1, 2), "diag: expected a vector or a matrix, got shape {}", x.shape)
    return diag_embed(x, k) if x.ndim == 1 else diagonal(x, k)


@replayed
def eye(
    n_rows: Any,
    n_cols: Any = None,
    /,
    k: Any = 0,
    dtype: Any = None,
    *,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """A matrix with ones on its `k`-th diagonal and zeros elsewhere; by default a square one."""
    rows, columns = as_shape("eye", (n_rows, n_rows if n_cols is None else n_cols))
    require((rows >= 0) & (columns >= 0), "eye: sizes cannot be negative, got {}", (rows, columns))
    k, one = as_size("eye", k), rt.asarray(1, dtype or rt.float64, device=device)
    ones = rt.broadcast_to(one, (_length(rows, columns, k),))
    return leaf_if(requires_grad, _on_diagonal(ones, rows, columns, k))


def identity(
    n: Any, /, dtype: Any = None, *, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """The identity matrix of size `n`."""
    return eye(n, dtype=dtype, device=device, requires_grad=requires_grad)


def _triangle(name: str, x: Any, k: Any, keeps: Op) -> Tensor:
    x, k = as_tensor(x), as_size(name, k)
    require(x.ndim >= 2, "{}: expected at least two axes, got shape {}", name, x.shape)
    rows, columns = x.shape[-2:]
    # The rows that the diagonal does not reach need no mask.
    reached = rows if rows is columns else derive(min, rows, derive(max, columns - k, 0))
    is_all = reached is rows or is_known(reached - rows, 0)
    top = x if is_all else along(x, -2, None, reached)
    top = rt.where(keeps(positions(columns, x), positions(top.shape[-2], x, -2) + k), top, False)
    if is_all:
        return top
    rest = along(x, -2, reached)
    rest = rest if keeps is rt.less_equal else filled(0, x, rest.shape)
    return rt.ops.reshape(rt.ops.concat(top, rest, axis=-2), shape=x.shape)


_TRIANGLES = [Case((2, 3, 4), k=1), Case((3, 3), k=-1)]


@replayed
@public_composite("x", reference=np.tril, cases=_TRIANGLES)
def tril(x: Any, /, k: Any = 0) -> Tensor:
    """The matrices `x` with zeros above their `k`-th diagonal."""
    return _triangle("tril", x, k, rt.less_equal)


@replayed
@public_composite("x", reference=np.triu, cases=_TRIANGLES)
def triu(x: Any, /, k: Any = 0) -> Tensor:
    """The matrices `x` with zeros below their `k`-th diagonal."""
    return _triangle("triu", x, k, rt.greater_equal)


def _trace(x: Tensor, /, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The sum of a diagonal of two axes."""
    return rt.sum(diagonal(x, offset, axis1, axis2), axis=-1)


tensor_method("diagonal", diagonal)
tensor_method("trace", _trace)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
