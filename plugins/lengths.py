"""The Euclidean length behind norms and `std`. It leaves the range only if the result does."""

from __future__ import annotations

import math

import numpy as np

import runtime as rt
from runtime.plugin import FLOATS, Op, Tensor, composite, has_value, hookimpl

from .axes import Ints
from .peaks import peak, without_axes
from .reductions import CASES, with_axes_kept

# Magnitudes between the first number's inverse and itself can be squared and summed. Others can
# once they are multiplied or divided by the second, which is exact.
_RANGES = {"float32": (2.0**40, 2.0**90), "float64": (2.0**400, 2.0**600)}


def _sum_of_squares(x: Tensor, axes: Ints, keepdims: bool) -> Tensor:
    if len(axes) == x.ndim and not keepdims:  # a dot product stores no squares
        return rt.ops.contract(x, x, labels=(axes, axes, ()))
    return rt.ops.sum(x * x, axes=axes, keepdims=keepdims)


def _euclidean(x: Tensor, axes: Ints, keepdims: bool) -> Tensor:
    """The square root of the sum of squares."""
    limit, factor = _RANGES[x.dtype.name]
    if x.device == "cpu" and has_value(x):
        result = rt.sqrt(_sum_of_squares(x, axes, keepdims))
        if not result.ndim and 1 / limit < result.item() < math.inf:
            return result
        if result.size and rt.min(result).item() > 1 / limit and rt.max(result).item() < math.inf:
            return result
    largest = peak(abs(x), axes=axes, keepdims=True)
    scale = rt.where(largest < 1 / limit, factor, rt.where(largest > limit, 1 / factor, 1.0))
    scaled = x * (scale := scale.astype(x.dtype))
    result = rt.sqrt(rt.ops.sum(scaled * scaled, axes=axes, keepdims=True)) / scale
    return without_axes(result, axes, keepdims)


def _direction(x: Tensor, length: Tensor, axes: Ints, keepdims: bool) -> Tensor:
    return x / with_axes_kept(rt.where(length == 0, math.inf, length), x, axes, keepdims)


_euclidean_norm = composite(
    "euclidean_norm",
    _euclidean,
    jvp=[
        lambda t, x, out, axes, keepdims: rt.ops.sum(
            t * _direction(x, out, axes, keepdims), axes=axes, keepdims=keepdims
        )
    ],
    vjp=[
        lambda g, x, out, axes, keepdims: (
            with_axes_kept(g, x, axes, keepdims) * _direction(x, out, axes, keepdims)
        )
    ],
    batch="leading",
    dtypes=FLOATS[2:],
    reference=lambda x, axes, keepdims: np.sqrt(np.sum(x * x, axes, keepdims=keepdims)),
    cases=CASES,
)


def length(x: Tensor, axes: Ints, keepdims: bool) -> Tensor:
    """Of real or complex vectors in at least single precision. Its slope at 0 is 0."""
    if x.dtype.kind == "f":
        return _euclidean_norm(x, axes=axes, keepdims=keepdims)
    parts = rt.stack([rt.real(x), rt.imag(x)])
    result = _euclidean_norm(parts, axes=(-parts.ndim, *axes), keepdims=keepdims)
    return result[0] if keepdims else result


@hookimpl
def runtime_ops() -> list[Op]:
    return [_euclidean_norm]
