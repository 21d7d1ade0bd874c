"""Sums, products and quotients."""

from __future__ import annotations

import numpy as np

from runtime.plugin import NativeLibrary, Op, elementwise, hookimpl, ops_in, tensor_method

from .promotion import inexact, signed

__all__ = ["add", "divide", "lerp", "multiply", "negative", "positive", "subtract", "true_divide"]

_native = NativeLibrary("runtime_plugins.native.arithmetic")
_complex = NativeLibrary("runtime_plugins.native.complexes")

add: Op = elementwise("add", [_native.add, np.add], [1, 1], arithmetic="+", doc="x + y.")
subtract = elementwise(
    "subtract",
    [_native.subtract, np.subtract],
    [1, -1],
    promote=signed,
    arithmetic="-",
    doc="x - y.",
)
negative = elementwise(
    "negative",
    _native.negative + _complex.negative,
    [-1],
    promote=signed,
    arithmetic="neg",
    reference=np.negative,
    doc="-x.",
)
positive = elementwise(
    "positive",
    _native.positive + _native.complex_positive,
    [1],
    promote=signed,
    arithmetic="copy",
    reference=np.positive,
    doc="+x.",
)
multiply = elementwise(
    "multiply",
    _native.multiply + _complex.multiply,
    [lambda x, y, out: y, lambda x, y, out: x],
    arithmetic="*",
    reference=np.multiply,
    doc="x * y.",
)
divide = true_divide = elementwise(
    "divide",
    [_native.divide, np.divide],
    # Not -x / y**2: the square overflows long before the slope does.
    [lambda x, y, out: 1 / y, lambda x, y, out: -out / y],
    promote=inexact,
    arithmetic="/",
    domain=[(-2, 2), (0.5, 3)],
    doc="x / y. Integers are divided as float64, so a zero divisor gives infinity or NaN.",
)
lerp = elementwise(
    "lerp",
    _native.lerp,
    [lambda x, y, t, out: 1 - t, lambda x, y, t, out: t, lambda x, y, t, out: y - x],
    promote=inexact,
    complex=lambda x, y, t: x + t * (y - x),
    reference=lambda x, y, t: x + t * (y - x),
    doc="x + t * (y - x), which is exactly x at t = 0 and exactly y at t = 1.",
)

tensor_method("__add__", add)
tensor_method("__sub__", subtract)
tensor_method("__mul__", multiply)
tensor_method("__truediv__", divide)
tensor_method("__neg__", negative)
tensor_method("__pos__", positive)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
