"""Exponentials and logarithms."""

from __future__ import annotations

import math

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

__all__ = ["exp", "exp2", "expm1", "log", "log1p", "log2", "log10", "logaddexp", "logaddexp2"]

_native = NativeLibrary("runtime_plugins.native.exponential")
_LN2 = math.log(2)


def _complex_expm1(z: np.ndarray) -> np.ndarray:
    """NumPy's loop is accurate near 0, but makes NaN of the limits that exp gets right."""
    result = np.where((z != 0) & (np.abs(z) < 1), np.expm1(z), np.exp(z) - 1)
    return np.where((z.real == -np.inf) & ~np.isfinite(z.imag), -1, result)


def _complex_log1p(z: np.ndarray) -> np.ndarray:
    """NumPy's loop rounds 1 + z first, and so loses the real part of a small z."""
    result = np.log1p(z)
    near = np.log1p(z.real * (2 + z.real) + z.imag**2) / 2
    result.real = np.where(np.abs(z) < 0.5, near, result.real)
    return result


exp = elementwise("exp", [_native.exp, np.exp], [lambda x, out: out], doc="e to the power x.")
exp2 = elementwise(
    "exp2",
    [_native.exp2, np.exp2],
    [lambda x, out: _LN2 * out],
    cuda="exp2(x)",
    doc="2 to the power x.",
)
expm1 = elementwise(
    "expm1",
    [_native.expm1, _complex_expm1],
    [lambda x, out: exp(x)],
    dtypes=COMPLEXES,
    reference=np.expm1,
    doc="exp(x) - 1, accurate near 0.",
)
log = elementwise(
    "log",
    [_native.log, np.log],
    [lambda x, out: rt.reciprocal(x)],
    domain=(0.5, 3),
    doc="The natural logarithm.",
)
log1p = elementwise(
    "log1p",
    [_native.log1p, _complex_log1p],
    [lambda x, out: rt.reciprocal(1 + x)],
    dtypes=COMPLEXES,
    domain=(-0.5, 2),
    reference=np.log1p,
    doc="log(1 + x), accurate near 0.",
)
log2 = elementwise(
    "log2",
    [_native.log2, np.log2],
    [lambda x, out: rt.reciprocal(x) * (1 / _LN2)],
    cuda="log2(x)",
    domain=(0.5, 3),
    doc="The logarithm to base 2.",
)
log10 = elementwise(
    "log10",
    [_native.log10, np.log10],
    [lambda x, out: rt.reciprocal(x) * math.log10(math.e)],
    cuda="log10(x)",
    domain=(0.5, 3),
    doc="The logarithm to base 10.",
)

_gap = elementwise(
    "gap", _native.gap, [1, -1], reference=np.subtract, doc="x - y, and 0 between equal infinities."
)
logaddexp = elementwise(
    "logaddexp",
    _native.logaddexp,
    [lambda x, y, out: rt.ops.sigmoid(_gap(x, y)), lambda x, y, out: rt.ops.sigmoid(_gap(y, x))],
    reference=np.logaddexp,
    doc="log(exp(x) + exp(y)), without overflow.",
)
logaddexp2 = elementwise(
    "logaddexp2",
    _native.logaddexp2,
    [
        lambda x, y, out: rt.ops.sigmoid(_LN2 * _gap(x, y)),
        lambda x, y, out: rt.ops.sigmoid(_LN2 * _gap(y, x)),
    ],
    reference=np.logaddexp2,
    doc="log2(2**x + 2**y), without overflow.",
)

tensor_method("exp", exp)
tensor_method("log", log)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
