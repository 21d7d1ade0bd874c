"""Rounding, division that rounds, and its remainders."""

from __future__ import annotations

from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Function,
    NativeLibrary,
    Op,
    Spec,
    Tensor,
    as_tensor,
    broadcast_shapes,
    common_dtype,
    custom,
    elementwise,
    hookimpl,
    ops_in,
    replayed,
    tensor_method,
    widened,
)

from . import on_gpu
from .promotion import signed

__all__ = [
    "around", "ceil", "floor", "floor_divide", "fmod", "frac", "mod", "nextafter", "remainder",
    "rint", "round", "trunc",
]  # fmt: skip

_native = NativeLibrary("runtime_plugins.native.rounding")


def _to_whole(name: str, ufunc: np.ufunc, doc: str) -> Op:
    return elementwise(
        name,
        [getattr(_native, name), _native.already_whole, ufunc],
        [0],
        reference=lambda x: x if x.dtype.kind in "biu" else ufunc(x),
        domain=(-9, 9),
        doc=doc,
    )


floor = _to_whole("floor", np.floor, "The largest whole number that is not above x.")
ceil = _to_whole("ceil", np.ceil, "The smallest whole number that is not below x.")
trunc = _to_whole("trunc", np.trunc, "x rounded towards 0.")
rint = _to_whole("round", np.rint, "The nearest whole number; of two, the even one.")
frac = elementwise(
    "frac",
    _native.frac + _native.integer_frac,
    [1],
    promote=signed,
    reference=lambda x: x - np.trunc(x).astype(x.dtype),
    doc="x - trunc(x), which has the sign of x.",
)


@replayed
def round(x: Any, /, decimals: int = 0) -> Tensor:
    """x rounded to `decimals` places. A tie goes to the even neighbour."""
    x = as_tensor(x)
    if decimals == 0 or (decimals > 0 and x.dtype.kind in "biu"):
        return rint(x)
    wide, scale = x.astype(widened(x.dtype), copy=False), 10.0 ** abs(decimals)
    rounded = rint(wide * scale) / scale if decimals > 0 else rint(wide / scale) * scale
    if decimals > 0:
        # Where the scaling overflows, x has no such decimals to lose.
        rounded = rt.where(rt.isfinite(rounded), rounded, wide.detach())
    return rounded.astype(x.dtype, copy=False)


around = round

_DIVISION = [(-9, 9), (1, 3)]
floor_divide = elementwise(
    "floor_divide",
    _native.floor_divide + _native.integer_floor_divide,
    [0, 0],
    domain=_DIVISION,
    reference=np.floor_divide,
    doc="x // y, as in Python: the floor of the exact quotient. An integer divisor of 0 raises.",
)
remainder = mod = elementwise(
    "remainder",
    _native.remainder + _native.integer_remainder,
    [1, lambda x, y, out: -floor_divide(x, y)],
    domain=_DIVISION,
    reference=np.remainder,
    doc="x % y, as in Python: it has the sign of y. An integer divisor of 0 raises.",
)
fmod = elementwise(
    "fmod",
    [_native.integer_fmod, _native.fmod, np.fmod],
    [1, lambda x, y, out: -(rt.sign(x) * rt.sign(y)) * floor_divide(abs(x), abs(y))],
    domain=_DIVISION,
    doc="The remainder as in C: it has the sign of x. An integer divisor of 0 raises.",
)

_nextafter = elementwise(
    "nextafter",
    _native.nextafter,
    [1, 0],
    reference=np.nextafter,
    doc="The neighbour of x in the direction of y, among float32 or float64 numbers.",
)
_half_nextafter = custom(
    "half_nextafter",
    Function(np.nextafter, widens=False),
    lambda x, y: Spec(broadcast_shapes(x.shape, y.shape), x.dtype),
    jvp=[lambda t, x, y, out: rt.broadcast_to(t, out.shape), lambda t, x, y, out: None],
    promote=common_dtype,
    cuda=on_gpu.next_half,
    reference=np.nextafter,
    cases=[Case((3,), (2, 3))],
    doc="`nextafter` for halves: a step in float32 would be rounded away.",
)


@replayed
def nextafter(x: Any, y: Any, /) -> Tensor:
    """The representable number next to x in the direction of y."""
    result = _nextafter(x, y)
    if result.dtype.itemsize != 2:
        return result
    return _half_nextafter(rt.asarray(x, result.dtype, device=result.device), y)


tensor_method("__floordiv__", floor_divide)
tensor_method("__mod__", remainder)
tensor_method("round", round)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
