"""The normalised sinc function, with derivatives that do not cancel near 0."""

from __future__ import annotations

import numpy as np

from runtime.plugin import Case, NativeLibrary, Op, elementwise, hookimpl, ops_in

__all__ = ["sinc"]

_native = NativeLibrary("runtime_plugins.native.special")


def _by_quadrature(x: np.ndarray, order: int) -> np.ndarray:
    """sinc(x) is the mean of cos(t * x) over t from -pi to pi."""
    nodes, weights = np.polynomial.legendre.leggauss(30)
    t = np.pi * nodes
    return (t**order * np.cos(t * x[..., None] + order * np.pi / 2) @ weights / 2).astype(x.dtype)


_derivative: Op = elementwise(
    "sinc_derivative",
    _native.sinc_derivative,
    [lambda x, out, order: _derivative(x, order=order + 1)],
    attrs={"order": 1},
    reference=_by_quadrature,
    cases=[Case((5,), order=1), Case((5,), order=2)],
    doc="A derivative of sinc.",
)
sinc = elementwise(
    "sinc",
    _native.sinc,
    [lambda x, out: _derivative(x, order=1)],
    reference=np.sinc,
    doc="sin(pi * x) / (pi * x), and 1 at 0.",
)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
