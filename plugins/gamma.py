"""The gamma function, its logarithm and the derivatives of that, for `rt.special`."""

from __future__ import annotations

import operator
from typing import Any

from runtime.plugin import Case, NativeLibrary, Op, Tensor, elementwise, hookimpl, ops_in

from .promotion import inexact
from .references import from_scipy

__all__ = ["digamma", "gamma", "gammaln", "polygamma", "psi"]

_native = NativeLibrary("runtime_plugins.native.special")
_MOST_ORDERS = 1000

_polygamma: Op = elementwise(
    "polygamma",
    _native.polygamma,
    [lambda x, out, order: _polygamma(x, order=order + 1)],
    attrs={"order": 1},
    domain=(1, 5),
    reference=lambda x, order: from_scipy("polygamma")(order, x).astype(x.dtype),
    cases=[Case((5,), order=1), Case((5,), order=3)],
    doc="A derivative of digamma.",
)
digamma = psi = elementwise(
    "digamma",
    _native.digamma,
    [lambda x, out: _polygamma(x, order=1)],
    domain=(0.5, 5),
    reference=from_scipy("digamma"),
    doc="The derivative of gammaln.",
)
gammaln = elementwise(
    "gammaln",
    _native.gammaln,
    [lambda x, out: digamma(x)],
    domain=(0.5, 5),
    reference=from_scipy("gammaln"),
    doc="log(abs(gamma(x))).",
)
gamma = elementwise(
    "gamma",
    _native.gamma,
    [lambda x, out: out * digamma(x)],
    promote=inexact,
    domain=(0.5, 5),
    reference=from_scipy("gamma"),
    doc="The gamma function: (x - 1)! for a positive integer, and NaN for a negative one.",
)


def polygamma(n: int, x: Any, /) -> Tensor:
    """The n-th derivative of digamma."""
    n = operator.index(n)
    if not 0 <= n <= _MOST_ORDERS:
        raise ValueError(f"polygamma: the order is {n}; expected one from 0 to {_MOST_ORDERS}")
    return _polygamma(x, order=n) if n else digamma(x)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
