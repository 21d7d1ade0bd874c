"""Products with logarithms that are 0 at 0, for `rt.special`."""

from __future__ import annotations

import numpy as np

import runtime as rt
from runtime.plugin import NativeLibrary, Op, Tensor, elementwise, hookimpl, ops_in

from .references import from_scipy

__all__ = ["entr", "rel_entr", "xlog1py", "xlogy"]

_native = NativeLibrary("runtime_plugins.native.special")


def _quotient(x: Tensor, y: Tensor) -> Tensor:
    """x / y, with 0 / 0 = 0. Masking every x = 0 would lose the mixed derivative there."""
    return x / rt.where((x == 0) & (y == 0), 1, y)


xlogy = elementwise(
    "xlogy",
    _native.xlogy,
    [lambda x, y, out: rt.log(y), lambda x, y, out: _quotient(x, y)],
    domain=[(-2, 2), (0.5, 3)],
    reference=from_scipy("xlogy"),
    doc="x * log(y), and 0 where x is 0.",
)
xlog1py = elementwise(
    "xlog1py",
    _native.xlog1py,
    [lambda x, y, out: rt.log1p(y), lambda x, y, out: _quotient(x, 1 + y)],
    domain=[(-2, 2), (-0.5, 2)],
    reference=from_scipy("xlog1py"),
    doc="x * log1p(y), and 0 where x is 0.",
)
entr = elementwise(
    "entr",
    _native.entr,
    [lambda x, out: -1 - rt.log(x)],
    domain=(0.5, 3),
    reference=from_scipy("entr"),
    doc="-x * log(x); 0 at 0, and minus infinity below.",
)
_log_ratio = elementwise(
    "log_ratio",
    _native.log_ratio,
    [lambda x, y, out: rt.reciprocal(x), lambda x, y, out: -rt.reciprocal(y)],
    domain=(0.5, 3),
    reference=lambda x, y: np.log(x / y),
    doc="log(x / y) for positive x and y, also where the ratio is near 1 or out of range.",
)
rel_entr = elementwise(
    "rel_entr",
    _native.rel_entr,
    [lambda x, y, out: 1 + _log_ratio(x, y), lambda x, y, out: -_quotient(x, y)],
    domain=(0.5, 3),
    reference=from_scipy("rel_entr"),
    doc="x * log(x / y); 0 where x is 0 and y is not negative, and infinite outside its domain.",
)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
