"""Ops that choose between values. What they do not choose contributes exactly 0 to a derivative."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    NativeLibrary,
    Op,
    Selected,
    Tensor,
    as_tensor,
    common_dtype,
    composite,
    elementwise,
    fused,
    hookimpl,
    ops_in,
    replayed,
    tensor_method,
)

__all__ = [
    "abs", "absolute", "clip", "copysign", "fabs", "fmax", "fmin", "heaviside", "maximum",
    "minimum", "nan_to_num", "sign",
]  # fmt: skip

_native = NativeLibrary("runtime_plugins.native.piecewise")

where = elementwise(
    "where",
    _native.where + _native.complex_where,
    [0, lambda c, x, y, out: Selected(c), lambda c, x, y, out: Selected(~c)],
    promote=lambda c, x, y: (rt.bool, *common_dtype(x, y)),
    reference=np.where,
    doc="x where the condition holds, and y elsewhere. The other never reaches a gradient.",
)


def _complex_sign(x: Tensor) -> Tensor:
    parts = [rt.ops.direction(x.real, x.imag), rt.ops.direction(x.imag, x.real)]
    return rt.ops.from_parts(*parts)


sign: Op = elementwise(
    "sign",
    _native.sign,
    [0],
    complex=_complex_sign,
    reference=np.sign,
    doc="x / abs(x), and 0 at 0.",
)
abs = absolute = fabs = elementwise(
    "abs",
    _native.abs + _native.integer_abs,
    [lambda x, out: sign(x)],
    complex=lambda x: rt.hypot(x.real, x.imag),
    reference=np.abs,
    kinks=[(0.0, 0.0)],
    doc="The absolute value. Its slope at 0 is 0.",
)
copysign = elementwise(
    "copysign",
    _native.copysign,
    [lambda x, y, out: sign(x) * sign(out), 0],
    reference=np.copysign,
    kinks=[((0.0, 1.0), (0.0, 0.0))],
    doc="The size of x with the sign bit of y.",
)
heaviside = elementwise(
    "heaviside",
    _native.heaviside,
    [0, lambda x, y, out: Selected(x == 0)],
    reference=np.heaviside,
    kinks=[((0.0, 0.5), (0.0, 1.0))],
    doc="0 for negative x, 1 for positive x, and y at 0.",
)

_not_below = elementwise(
    "not_below",
    _native.not_below,
    reference=lambda x, y: ~(x < y),
    doc="x >= y, or either is NaN.",
)
_tie_share = elementwise(
    "tie_share",
    _native.tie_share,
    [0, 0],
    reference=lambda x, y: np.where(x == y, 0.5, 1).astype(x.dtype),
    doc="1/2 where x == y, and 1 elsewhere.",
)


def _extreme(ufunc: np.ufunc, wins: Callable[[Tensor, Tensor], Tensor], loops: Any, doc: str) -> Op:
    """`wins(x, y)` says where x is chosen or tied. Integers cannot share, so x takes a tie."""

    def by_first(x: Tensor, y: Tensor, out: Tensor) -> Selected:
        return Selected(wins(x, y), _tie_share(x, y)) if x.dtype.kind == "f" else Selected(x == out)

    def by_second(x: Tensor, y: Tensor, out: Tensor) -> Selected:
        return Selected(wins(y, x), _tie_share(x, y)) if x.dtype.kind == "f" else Selected(x != out)

    return elementwise(
        ufunc.__name__,
        loops,
        [by_first, by_second],
        reference=ufunc,
        kinks=[((1.0, 1.0), (0.5, 0.5))],
        doc=f"{doc} A tie shares the gradient equally.",
    )


maximum: Op = _extreme(np.maximum, _not_below, _native.maximum, "The larger, or NaN if either is.")
minimum: Op = _extreme(
    np.minimum, lambda x, y: _not_below(y, x), _native.minimum, "The smaller, or NaN if either is."
)
fmax: Op = _extreme(
    np.fmax,
    lambda x, y: x == fmax(x, y),
    _native.fmax + _native.maximum,
    "The larger, ignoring NaN.",
)
fmin: Op = _extreme(
    np.fmin,
    lambda x, y: x == fmin(x, y),
    _native.fmin + _native.minimum,
    "The smaller, ignoring NaN.",
)

_clip = elementwise(
    "clip",
    _native.clip,
    [
        lambda x, low, high, out: Selected(x == out),
        lambda x, low, high, out: Selected((x < low) & (low <= high)),
        lambda x, low, high, out: Selected((x != out) & ((x > high) | (low > high))),
    ],
    domain=[(-2, 2), (-1.5, -0.5), (0.5, 1.5)],
    reference=np.clip,
    kinks=[((0.0, 0.0, 1.0), (1.0, 0.0, 0.0)), ((1.0, 0.0, 1.0), (1.0, 0.0, 0.0))],
    doc="minimum(maximum(x, low), high).",
)
# For the x in a rule such as x * exp(-x**2). Beyond the limit, the other factor and all its
# derivatives have underflowed to 0, of which a huge x or its powers would make NaN.
bounded = elementwise(
    "bounded",
    _native.bounded,
    [1],
    attrs={"limit": 40},
    reference=lambda x, limit=40: np.clip(x, -limit, limit),
    doc="x limited to the range from -limit to limit, but with slope 1 everywhere.",
)


@replayed
def clip(x: Any, /, min: Any = None, max: Any = None) -> Tensor:
    """x limited to the range from `min` to `max`. On a bound, the gradient goes to x."""
    x = as_tensor(x)
    lowest: Any = -np.inf
    highest: Any = np.inf
    if x.dtype.kind == "b":
        lowest, highest = False, True
    elif x.dtype.kind in "iu":
        lowest, highest = np.iinfo(x.dtype.dtype).min, np.iinfo(x.dtype.dtype).max
    if min is None or (type(min) is int and min < lowest):
        min = lowest
    if max is None or (type(max) is int and max > highest):
        max = highest
    return _clip(x, min, max)


def _nan_to_num(x: Any, /, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    """x with NaN and the infinities replaced, those by default with the largest finite numbers."""
    x = as_tensor(x)
    if x.dtype.kind == "c":
        parts = [_nan_to_num(p, nan=nan, posinf=posinf, neginf=neginf) for p in (x.real, x.imag)]
        return rt.ops.from_parts(*parts)
    if x.dtype.kind != "f":
        return rt.asarray(x, copy=True)
    largest = rt.finfo(x.dtype).max
    finite = where(x == np.inf, largest if posinf is None else posinf, x)
    finite = where(x == -np.inf, -largest if neginf is None else neginf, finite)
    return where(rt.isnan(x), nan, finite)


nan_to_num = composite(
    "nan_to_num", fused(_nan_to_num), reference=np.nan_to_num, cases=[Case((5,))]
)

tensor_method("__abs__", abs)
tensor_method("abs", abs)
tensor_method("clip", clip)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
