"""Comparisons, and tests of single numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    NativeLibrary,
    Op,
    Tensor,
    as_tensor,
    composite,
    elementwise,
    fused,
    hookimpl,
    ops_in,
    tensor_method,
)

__all__ = [
    "equal", "greater", "greater_equal", "isclose", "isfinite", "isinf", "isnan", "isneginf",
    "isposinf", "less", "less_equal", "not_equal", "signbit",
]  # fmt: skip

_native = NativeLibrary("runtime_plugins.native.comparison")


def _test(ufunc: np.ufunc, doc: str) -> Op:
    return elementwise(ufunc.__name__, [getattr(_native, ufunc.__name__), ufunc], doc=doc)


equal = _test(np.equal, "x == y.")
not_equal = _test(np.not_equal, "x != y.")
less = _test(np.less, "x < y.")
less_equal = _test(np.less_equal, "x <= y.")
greater = _test(np.greater, "x > y.")
greater_equal = _test(np.greater_equal, "x >= y.")
isnan = _test(np.isnan, "Whether x, or either part of a complex x, is NaN.")
isinf = _test(np.isinf, "Whether x, or either part of a complex x, is infinite.")
isfinite = _test(np.isfinite, "Whether x is neither infinite nor NaN.")
signbit = elementwise(
    "signbit",
    _native.signbit,
    reference=np.signbit,
    doc="Whether the sign bit is set, as it is in -0.0.",
)


def isposinf(x: Any, /) -> Tensor:
    """Whether x is plus infinity."""
    return equal(x, np.inf)


def isneginf(x: Any, /) -> Tensor:
    """Whether x is minus infinity."""
    return equal(x, -np.inf)


def _isclose(
    x: Any, y: Any, /, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether |x - y| <= atol + rtol * |y|. An infinity is close only to itself."""
    x, y = as_tensor(x), y * 1.0  # integers would wrap in the difference
    close = ((rt.abs(x - y) <= atol + rtol * abs(y)) & isfinite(y)) | (x == y)
    return close | (isnan(x) & isnan(y)) if equal_nan else close


isclose = composite(
    "isclose", fused(_isclose), reference=np.isclose, cases=[Case((9,), (9,), atol=1.0)]
)

tensor_method("__eq__", equal)
tensor_method("__ne__", not_equal)
tensor_method("__lt__", less)
tensor_method("__le__", less_equal)
tensor_method("__gt__", greater)
tensor_method("__ge__", greater_equal)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
