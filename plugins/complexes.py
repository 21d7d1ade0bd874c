"""The parts of complex numbers.

None of these is holomorphic, but each is linear over the reals, so it is stated by its transpose.
A transpose also receives masks, as bools, which it leaves alone.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    COMPLEXES,
    Case,
    NativeLibrary,
    Op,
    Tensor,
    as_tensor,
    composite,
    elementwise,
    hookimpl,
    linear,
    ops_in,
    replayed,
    snapshot,
    tensor_method,
)

from .promotion import real_dtype

__all__ = ["angle", "conj", "conjugate", "imag", "real"]

_native = NativeLibrary("runtime_plugins.native.complexes")


def _linear_over_reals(name: str, loops: Any, transposes: list[Any], **options: Any) -> Op:
    kernel = elementwise(name, loops).kernel
    return linear(name, kernel, None, transposes, passes_masks=True, **options)


_conj: Op = _linear_over_reals(
    "conj",
    [_native.conj, np.conjugate],
    [lambda g, x: conj(g)],
    cuda="rt_conj(x)",
    reference=np.conjugate,
    cases=[Case((5,))],
    doc="The complex conjugate.",
)
_imag: Op = _linear_over_reals(
    "imag",
    _native.imag,
    [lambda g, x: g if g.dtype is rt.bool else _from_parts(0, g)],
    dtypes=COMPLEXES,
    cuda="x.imag",
    reference=np.imag,
    cases=[Case((5,))],
    doc="The imaginary part.",
)
_from_parts: Op = _linear_over_reals(
    "from_parts",
    _native.from_parts,
    [lambda g, x, y: real(g), lambda g, x, y: g if g.dtype is rt.bool else _imag(g)],
    dtypes=("float32", "float64"),
    cuda="rt_complex<T>(x, y)",
    reference=lambda x, y: x + 1j * y,
    cases=[Case((5,), (5,))],
    doc="x + 1j * y, also where y is infinite.",
)


def conj(x: Any, /) -> Tensor:
    """The complex conjugate."""
    x = as_tensor(x)
    return _conj(x) if x.dtype.kind == "c" else snapshot(x)


def real(x: Any, /) -> Tensor:
    """The real part."""
    x = as_tensor(x)
    if x.dtype.kind != "c":
        return snapshot(x)
    return x.astype(real_dtype(x.dtype))


def imag(x: Any, /) -> Tensor:
    """The imaginary part, which is 0 for a real x."""
    x = as_tensor(x)
    return _imag(x) if x.dtype.kind == "c" else rt.zeros_like(x)


_real_angle = elementwise(
    "real_angle",
    NativeLibrary("runtime_plugins.native.trigonometric").real_angle,
    [0],
    reference=np.angle,
    doc="atan2(0, x): pi where the sign bit is set, and 0 elsewhere.",
)


def _angle(x: Any, /, *, deg: bool = False) -> Tensor:
    """The argument of x, from -pi to pi, or in degrees. Its slope at 0 is 0."""
    x = as_tensor(x)
    radians = _real_angle(x) if x.dtype.kind == "f" else rt.atan2(imag(x), real(x))
    return rt.rad2deg(radians) if deg else radians


angle = composite(
    "angle", replayed(_angle), reference=np.angle, cases=[Case((5,))], domain=(0.5, 2)
)
conjugate = conj

tensor_method("real", property(real))
tensor_method("imag", property(imag))
tensor_method("conj", conj)
tensor_method("conjugate", conj)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
