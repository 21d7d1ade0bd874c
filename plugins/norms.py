"""Vector and matrix norms. They overflow only if the result does, and have slope 0 at 0."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Tensor,
    as_tensor,
    fused,
    hookimpl,
    is_known,
    ops_in,
    public_composite,
    replayed,
    widened,
)

from .axes import Axes, Ints, all_from_end
from .decompositions import svdvals
from .lengths import length
from .matrices import as_matrices, spread
from .peaks import peak, without_axes
from .promotion import inexact, real_dtype

__all__ = ["matrix_norm", "norm", "vector_norm"]


def _power_norm(x: Tensor, p: float, axes: Ints) -> Tensor:
    """Any norm is homogeneous, so a constant scale changes none of its derivatives."""
    magnitudes = abs(x)
    scale = peak(magnitudes if p > 0 else -magnitudes, axes=axes, keepdims=True)
    scale = scale if p > 0 else -scale
    regular = (scale > 0) & (scale < math.inf)
    # An even power of a real number is smooth at 0, where abs would hide its derivatives.
    ratios = (x if p % 2 == 0 and x.dtype.kind == "f" else magnitudes) / rt.where(regular, scale, 1)
    powers = rt.where(ratios == 0, 0, ratios**p) if 0 < p < 1 else ratios**p
    total = rt.ops.sum(powers, axes=axes, keepdims=True)
    return rt.where(regular, scale * total ** (1 / p), rt.maximum(scale, 0))


def _largest(x: Tensor, axes: Ints, keepdims: bool) -> Tensor:
    """The maximum of magnitudes; of none, 0."""
    if all(is_known(x.shape[axis]) and x.shape[axis] for axis in axes):
        return rt.max(x, axes, keepdims=keepdims)
    largest = rt.maximum(peak(x, axes=axes, keepdims=True), 0)
    ties = (x == largest).astype(x.dtype)
    # This is 0, with the derivative of a maximum.
    moved = rt.sum(rt.where(ties, rt.ops.gap(x, largest), 0), axes, keepdims=True)
    count = rt.maximum(rt.sum(ties, axes, keepdims=True), 1)
    return without_axes(largest + moved / count, axes, keepdims)


@fused
def _other_norm(x: Tensor, axes: Ints, keepdims: bool, p: Any) -> Tensor:
    if p in (0, 1):
        terms = abs(x) if p else (x != 0).astype(real_dtype(x.dtype))
        return rt.ops.sum(terms, axes=axes, keepdims=keepdims)
    if abs(p) == math.inf:
        return (
            _largest(abs(x), axes, keepdims) if p > 0 else rt.min(abs(x), axes, keepdims=keepdims)
        )
    return without_axes(_power_norm(x, float(p), axes), axes, keepdims)


@replayed
@public_composite(
    "x",
    reference=np.linalg.vector_norm,
    cases=[
        Case((2, 3)),
        Case((2, 3, 2), axis=(0, 2), keepdims=True),
        *[Case((2, 3), axis=1, ord=p) for p in (1, 3, 4, 0.5, -1, math.inf, -math.inf)],
    ],
    domain=(0.5, 2),
)
def vector_norm(x: Any, /, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Tensor:
    """The `ord`-norm of the elements along `axis`, by default of all."""
    x = as_tensor(x)
    axes = all_from_end("vector_norm", axis, x.ndim)
    if isinstance(ord, str):
        raise ValueError(f"vector_norm: ord must be a number, got {ord!r}")
    (dtype,) = inexact(x.dtype)
    x = x if x.dtype is widened(dtype) else x.astype(widened(dtype))
    result = length(x, axes, keepdims) if ord == 2 else _other_norm(x, axes, keepdims, ord)
    return result.astype(dtype) if dtype.is_half else result


_MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


@replayed
@public_composite(
    "x",
    reference=np.linalg.matrix_norm,
    cases=[Case(spread(2, 3, 3), ord=p, keepdims=p == 1) for p in _MATRIX_ORDERS],
)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    """A norm of each matrix. `ord` is "fro", "nuc", or plus or minus 1, 2 or infinity."""
    a = as_matrices("matrix_norm", x)
    if ord not in _MATRIX_ORDERS:
        raise ValueError(f"matrix_norm: ord is {ord!r}; expected one of {_MATRIX_ORDERS}")
    if ord == "fro":
        return vector_norm(a, axis=(-2, -1), keepdims=keepdims)
    if ord in ("nuc", 2, -2):
        parts = svdvals(a)
    else:
        parts = vector_norm(a, axis=-2 if abs(ord) == 1 else -1, ord=1)
    result = vector_norm(parts, axis=-1, ord=1 if ord == "nuc" else math.copysign(math.inf, ord))
    return result[..., None, None] if keepdims else result


@replayed
def norm(x: Any, /, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """NumPy's `norm`: `vector_norm` over one axis, `matrix_norm` over two; by default Euclidean."""
    if ord is None:
        return vector_norm(x, axis=axis, keepdims=keepdims)
    x = as_tensor(x)
    axes = all_from_end("norm", axis, x.ndim)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"norm: with an ord, expected one or two axes, got {len(axes)}")
    result = matrix_norm(rt.moveaxis(x, axes, (-2, -1)), ord=ord)
    return rt.expand_dims(result, axes) if keepdims else result


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
