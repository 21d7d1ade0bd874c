"""Trigonometric functions, their inverses, and polar coordinates."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    COMPLEXES,
    NativeLibrary,
    Op,
    Tensor,
    elementwise,
    hookimpl,
    ops_in,
    tensor_method,
)

from .promotion import inexact

__all__ = [
    "acos", "arccos", "arcsin", "arctan", "arctan2", "asin", "atan", "atan2", "cos", "deg2rad",
    "degrees", "hypot", "rad2deg", "radians", "sin", "tan",
]  # fmt: skip

_native = NativeLibrary("runtime_plugins.native.trigonometric")

sin: Op = elementwise("sin", [_native.sin, np.sin], [lambda x, out: cos(x)], doc="The sine.")
cos: Op = elementwise("cos", [_native.cos, np.cos], [lambda x, out: -sin(x)], doc="The cosine.")
tan = elementwise(
    "tan",
    [_native.tan, np.tan],
    [lambda x, out: 1 + rt.square(out)],
    cuda="tan(x)",
    domain=(-1.2, 1.2),
    doc="The tangent.",
)


def _inverse_slope(name: str, sign: int) -> Op:
    return elementwise(
        name,
        [getattr(_native, name), lambda x: sign / np.sqrt((1 - x) * (1 + x))],
        [lambda x, out: x * rt.ops.cube(out)],
        dtypes=COMPLEXES,
        domain=(-0.8, 0.8),
        doc=f"{sign} / sqrt(1 - x**2), accurate near -1 and 1.",
    )


_asin_slope = _inverse_slope("asin_slope", 1)
_acos_slope = _inverse_slope("acos_slope", -1)
asin = arcsin = elementwise(
    "asin",
    [_native.asin, np.arcsin],
    [lambda x, out: _asin_slope(x)],
    domain=(-0.8, 0.8),
    doc="The inverse of sin.",
)
acos = arccos = elementwise(
    "acos",
    [_native.acos, np.arccos],
    [lambda x, out: _acos_slope(x)],
    domain=(-0.8, 0.8),
    doc="The inverse of cos.",
)


def decay(
    name: str, loops: Any, shift: int, inverse: Callable[[Tensor], Tensor], **checks: Any
) -> Op:
    """x / (x**2 + shift), given `inverse`, which is 1 / (x**2 + shift).

    The derivatives of a power of that are polynomials in these two, which unlike x cannot overflow.
    """
    return elementwise(
        name,
        [loops, lambda x: x / (x * x + 1 if shift > 0 else (x - 1) * (x + 1))],
        # As a sum and not a difference, its terms are collected by the compiler.
        [lambda x, out: inverse(x) + -2 * rt.square(out)],
        dtypes=COMPLEXES,
        doc=f"x / (x**2 {shift:+}).",
        **checks,
    )


_atan_decay = decay("atan_decay", _native.atan_decay, 1, lambda x: _atan_slope(x))
_atan_slope: Op = elementwise(
    "atan_slope",
    [_native.atan_slope, lambda x: 1 / (1 + x * x)],
    [lambda x, out: -2 * _atan_decay(x) * out],
    dtypes=COMPLEXES,
    doc="1 / (1 + x**2).",
)
atan = arctan = elementwise(
    "atan", [_native.atan, np.arctan], [lambda x, out: _atan_slope(x)], doc="The inverse of tan."
)

# Every derivative of a radius or an angle is a polynomial in the two direction cosines over a power
# of the radius. Formed that way, none cancels or leaves the range before the true value does.
_per_radius: Op = elementwise(
    "per_radius",
    _native.per_radius,
    [lambda x, r, out: _per_radius(1, r), lambda x, r, out: -_per_radius(out, r)],
    domain=[(-2, 2), (0.5, 3)],
    reference=np.divide,
    doc="x / r, and 0 where r is 0.",
)
_direction: Op = elementwise(
    "direction",
    _native.direction,
    [
        lambda x, y, out: _per_radius(rt.square(_direction(y, x)), hypot(x, y)),
        lambda x, y, out: -_per_radius(out * _direction(y, x), hypot(x, y)),
    ],
    domain=[(-2, 2), (0.5, 3)],
    reference=lambda x, y: x / np.hypot(x, y),
    doc="x / hypot(x, y), and 0 at the origin.",
)
hypot: Op = elementwise(
    "hypot",
    _native.hypot,
    [lambda x, y, out: _direction(x, y), lambda x, y, out: _direction(y, x)],
    domain=[(-2, 2), (0.5, 3)],
    reference=np.hypot,
    kinks=[((0.0, 0.0), (0.0, 0.0))],
    doc="sqrt(x**2 + y**2), without overflow. Its slope at the origin is 0.",
)
atan2 = arctan2 = elementwise(
    "atan2",
    _native.atan2,
    [
        lambda y, x, out: _per_radius(_direction(x, y), hypot(x, y)),
        lambda y, x, out: -_per_radius(_direction(y, x), hypot(x, y)),
    ],
    reference=np.arctan2,
    domain=[(0.5, 3), (-2, 2)],
    kinks=[((0.0, 0.0), (0.0, 0.0))],
    doc="atan2(y, x): the angle of the point (x, y), from -pi to pi. Its slope at the origin is 0.",
)

deg2rad = radians = elementwise(
    "deg2rad",
    _native.deg2rad,
    [math.pi / 180],
    promote=inexact,
    reference=np.deg2rad,
    doc="Degrees as radians.",
)
rad2deg = degrees = elementwise(
    "rad2deg",
    _native.rad2deg,
    [180 / math.pi],
    promote=inexact,
    reference=np.rad2deg,
    doc="Radians as degrees.",
)

tensor_method("sin", sin)
tensor_method("cos", cos)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
