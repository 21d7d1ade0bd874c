"""Hyperbolic functions and their inverses.

A slope that would cancel or overflow as a formula is an op of its own, whose derivative is a
polynomial in itself.
"""

from __future__ import annotations

import numpy as np

import runtime as rt
from runtime.plugin import (
    COMPLEXES,
    NativeLibrary,
    Op,
    elementwise,
    hookimpl,
    ops_in,
    tensor_method,
)

__all__ = ["acosh", "arccosh", "arcsinh", "arctanh", "asinh", "atanh", "cosh", "sinh", "tanh"]

_native = NativeLibrary("runtime_plugins.native.exponential")


def _sech_squared(z: np.ndarray) -> np.ndarray:
    decay = np.exp(-2 * np.where(z.real < 0, -z, z))
    return 4 * decay / (1 + decay) ** 2


def _complex_tanh(z: np.ndarray) -> np.ndarray:
    """At an infinite real part, the array API gives the zero the sign of z's imaginary part."""
    result = np.tanh(z)
    result.imag = np.where(np.isinf(z.real), np.copysign(0, z.imag), result.imag)
    return result


sinh: Op = elementwise(
    "sinh", np.sinh, [lambda x, out: cosh(x)], cuda="sinh(x)", doc="The hyperbolic sine."
)
cosh: Op = elementwise(
    "cosh", np.cosh, [lambda x, out: sinh(x)], cuda="cosh(x)", doc="The hyperbolic cosine."
)
tanh: Op = elementwise(
    "tanh",
    [_native.tanh, _complex_tanh],
    [lambda x, out: _sech2(x)],
    dtypes=COMPLEXES,
    reference=np.tanh,
    doc="The hyperbolic tangent. Its derivatives stay accurate where it has saturated.",
)
_sech2: Op = elementwise(
    "sech2",
    [_native.sech2, _sech_squared],
    [lambda x, out: -2 * tanh(x) * out],
    dtypes=COMPLEXES,
    doc="1 / cosh(x)**2, the slope of tanh.",
)

_asinh_slope = elementwise(
    "asinh_slope",
    [_native.asinh_slope, lambda x: 1 / np.sqrt(1 + x * x)],
    [lambda x, out: -(x * out) * rt.square(out)],
    dtypes=COMPLEXES,
    doc="1 / sqrt(1 + x**2).",
)
asinh = arcsinh = elementwise(
    "asinh",
    np.arcsinh,
    [lambda x, out: _asinh_slope(x)],
    cuda="asinh(x)",
    doc="The inverse of sinh.",
)
_acosh_slope = elementwise(
    "acosh_slope",
    [_native.acosh_slope, lambda x: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1))],
    [lambda x, out: -(x * out) * rt.square(out)],
    dtypes=COMPLEXES,
    domain=(1.5, 4),
    doc="1 / sqrt(x**2 - 1).",
)
acosh = arccosh = elementwise(
    "acosh",
    np.arccosh,
    [lambda x, out: _acosh_slope(x)],
    cuda="acosh(x)",
    domain=(1.5, 4),
    doc="The inverse of cosh.",
)
_atanh_slope = elementwise(
    "atanh_slope",
    [_native.atanh_slope, lambda x: 1 / ((1 - x) * (1 + x))],
    [lambda x, out: 2 * x * rt.square(out)],
    dtypes=COMPLEXES,
    domain=(-0.8, 0.8),
    doc="1 / (1 - x**2).",
)
atanh = arctanh = elementwise(
    "atanh",
    np.arctanh,
    [lambda x, out: _atanh_slope(x)],
    cuda="atanh(x)",
    domain=(-0.8, 0.8),
    doc="The inverse of tanh.",
)

tensor_method("tanh", tanh)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
