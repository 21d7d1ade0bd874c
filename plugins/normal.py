"""The error function and the standard normal distribution, for `rt.special`."""

from __future__ import annotations

import math

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    NativeLibrary,
    Op,
    Tensor,
    elementwise,
    hookimpl,
    ops_in,
)

from .piecewise import bounded
from .promotion import inexact
from .references import from_scipy

__all__ = ["erf", "erfc", "erfcinv", "erfinv", "log_ndtr", "ndtr", "ndtri"]

_native = NativeLibrary("runtime_plugins.native.normal")

_erf_slope = elementwise(
    "erf_slope",
    _native.erf_slope,
    [lambda x, out: -2 * (bounded(x) * out)],
    reference=lambda x: 2 / math.sqrt(math.pi) * np.exp(-x * x),
    doc="2 / sqrt(pi) * exp(-x**2).",
)
erf = elementwise(
    "erf",
    _native.erf,
    [lambda x, out: _erf_slope(x)],
    reference=from_scipy("erf"),
    doc="The error function.",
)
erfc = elementwise(
    "erfc",
    _native.erfc,
    [lambda x, out: -_erf_slope(x)],
    reference=from_scipy("erfc"),
    doc="1 - erf(x), accurate for large x.",
)
erfinv = elementwise(
    "erfinv",
    _native.erfinv,
    [lambda x, out: rt.reciprocal(_erf_slope(out))],
    domain=(-0.8, 0.8),
    reference=from_scipy("erfinv"),
    doc="The inverse of erf.",
)
erfcinv = elementwise(
    "erfcinv",
    _native.erfcinv,
    [lambda x, out: -rt.reciprocal(_erf_slope(out))],
    promote=inexact,
    domain=(0.2, 1.8),
    reference=from_scipy("erfcinv"),
    doc="The inverse of erfc.",
)


def _density(x: np.ndarray) -> np.ndarray:
    return np.exp(-x * x / 2) / math.sqrt(2 * math.pi)


_normal_density = elementwise(
    "normal_density",
    _native.normal_density,
    [lambda x, out: -bounded(x) * out],
    reference=_density,
    doc="The standard normal density.",
)
ndtr = elementwise(
    "ndtr",
    _native.ndtr,
    [lambda x, out: _normal_density(x)],
    reference=from_scipy("ndtr"),
    doc="The standard normal distribution function.",
)
ndtri = elementwise(
    "ndtri",
    _native.ndtri,
    [lambda x, out: rt.reciprocal(_normal_density(out))],
    domain=(0.1, 0.9),
    reference=from_scipy("ndtri"),
    doc="The inverse of ndtr.",
)


def _ratio_by_recurrence(x: np.ndarray, order: int) -> np.ndarray:
    """At order 0 this is the density over the distribution function."""
    if order == 0:
        return _density(x) / from_scipy("ndtr")(x)
    below = _ratio_by_recurrence(x, order - 1)
    return x + (below if order == 1 else (order - 1) / below)


_moment_ratio: Op = elementwise(
    "moment_ratio",
    _native.moment_ratio,
    [lambda x, out, order: out * (_moment_ratio(x, order=order + 1) - out)],
    attrs={"order": 1},
    domain=(-1, 2),
    reference=_ratio_by_recurrence,
    cases=[Case((5,), order=1), Case((5,), order=2)],
    doc="M(order) / M(order - 1), where M(n) integrates t**n * exp(x * t - t**2 / 2) over t > 0.",
)


def _log_ndtr_curvature(x: Tensor, out: Tensor) -> Tensor:
    x = rt.clip(x, -1e18, 40)  # beyond, it has reached -1 and 0
    # The ratio equals x plus the slope, a sum that cancels on the left.
    return -_log_ndtr_slope(x) * _moment_ratio(x, order=1)


_log_ndtr_slope: Op = elementwise(
    "log_ndtr_slope",
    _native.log_ndtr_slope,
    [_log_ndtr_curvature],
    reference=lambda x: _ratio_by_recurrence(x, 0),
    doc="The standard normal density over its distribution function.",
)
log_ndtr = elementwise(
    "log_ndtr",
    _native.log_ndtr,
    [lambda x, out: _log_ndtr_slope(x)],
    reference=from_scipy("log_ndtr"),
    doc="log(ndtr(x)). It, its slope and its curvature are accurate in both tails.",
)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
