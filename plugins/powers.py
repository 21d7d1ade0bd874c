"""Powers and roots."""

from __future__ import annotations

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
    replayed,
    tensor_method,
)

from .promotion import inexact

__all__ = ["cbrt", "pow", "power", "reciprocal", "rsqrt", "sqrt", "square"]

_native = NativeLibrary("runtime_plugins.native.powers")

square: Op = elementwise(
    "square", [_native.square, np.square], [lambda x, out: 2 * x], arithmetic="**2", doc="x * x."
)
_cube = elementwise(
    "cube",
    _native.cube,
    [lambda x, out: 3 * square(x)],
    complex=lambda x: x * square(x),
    reference=lambda x: x * x * x,
    arithmetic="**3",
    doc="x * x * x.",
)
reciprocal: Op = elementwise(
    "reciprocal",
    [_native.reciprocal, np.reciprocal],
    [lambda x, out: -square(out)],
    promote=inexact,
    domain=(0.5, 3),
    doc="1 / x.",
)
sqrt = elementwise(
    "sqrt",
    [_native.sqrt, np.sqrt],
    [lambda x, out: 0.5 / out],
    domain=(0.5, 3),
    doc="The square root.",
)
rsqrt = elementwise(
    "rsqrt",
    [_native.rsqrt, lambda x: 1 / np.sqrt(x)],
    [lambda x, out: -0.5 * _cube(out)],
    dtypes=COMPLEXES,
    domain=(0.5, 3),
    doc="1 / sqrt(x).",
)
cbrt = elementwise(
    "cbrt",
    np.cbrt,
    [lambda x, out: (1 / 3) / square(out)],
    cuda="cbrt(x)",
    domain=(0.5, 3),
    doc="The real cube root.",
)


def _slope_by_base(x: Tensor, y: Tensor, out: Tensor) -> Tensor:
    if y.dtype.kind in "iu":
        return y * _pow(x, rt.maximum(y, 1) - 1)
    return _scaled_pow(y, x, y - 1)


def _log_of_base(x: Tensor) -> Tensor:
    """log(x), but 0 for 0, whose powers do not change with the exponent."""
    return rt.log(rt.where(x == 0, 1, x))


_pow: Op = elementwise(
    "pow",
    [_native.integer_pow, np.power],
    [_slope_by_base, lambda x, y, out: out * _log_of_base(x)],
    cuda="pow(x, y)",
    domain=[(0.5, 3), (0, 3)],
    doc="x to the power y.",
)
_scaled_pow: Op = elementwise(
    "scaled_pow",
    [_native.scaled_pow, lambda c, x, y: np.where(c == 0, 0, c * x**y)],
    [
        lambda c, x, y, out: _pow(x, y),
        lambda c, x, y, out: _scaled_pow(c * y, x, y - 1),
        lambda c, x, y, out: out * _log_of_base(x),
    ],
    dtypes=COMPLEXES,
    expansion=lambda c, x, y: rt.where(c == 0, 0, c * _pow(x, y)),
    domain=[(-2, 2), (0.5, 3), (-2, 2)],
    doc="c * x**y, and 0 wherever c is: a power that derivatives have exhausted stays 0 at x = 0.",
)
_nonpolynomial_pow: Op = elementwise(
    "nonpolynomial_pow",
    np.power,
    [lambda x, y, out: y * _nonpolynomial_pow(x, y - 1), lambda x, y, out: out * _log_of_base(x)],
    promote=inexact,
    cuda="pow(x, y)",
    domain=[(0.5, 3), (-2, -0.5)],
    doc="x**y for a negative or fractional y, whose derivatives never become 0.",
)

_SHORTCUTS: dict[float, Callable[[Tensor], Tensor]] = {
    1: lambda x: +x,
    2: square,
    3: _cube,
    4: lambda x: square(square(x)),
    5: lambda x: square(x) * _cube(x),
    6: lambda x: square(_cube(x)),
    0.5: sqrt,
    -0.5: rsqrt,
    -1: reciprocal,
    -2: lambda x: square(reciprocal(x)),
    -3: lambda x: _cube(reciprocal(x)),
}


@replayed
def pow(x: Any, y: Any, /) -> Tensor:
    """x to the power y. An integer to a negative integer power raises.

    Common exponents given as Python numbers become products and roots, so `x ** 0.5` is `sqrt(x)`.
    """
    if type(y) in (int, float) and type(x) is Tensor and x.dtype.kind in "fc":
        shortcut = _SHORTCUTS.get(y)
        # Halves would be rounded between two steps.
        if shortcut is not None and (x.dtype.itemsize > 2 or isinstance(shortcut, Op)):
            return shortcut(x)
        if y < 0 or (y % 1 and x.dtype.itemsize > 2):
            return _nonpolynomial_pow(x, y)
    return _pow(x, y)


power = pow

tensor_method("__pow__", pow)
for _method in (pow, sqrt, square):
    tensor_method(_method.__name__, _method)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
