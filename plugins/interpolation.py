"""Functions that are given by samples or by coefficients."""

from __future__ import annotations

from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Tensor,
    as_tensor,
    hookimpl,
    ops_in,
    public_composite,
    replayed,
    require,
    widened,
)

from .devices import as_operands
from .expecting import expect_real, expect_shape
from .promotion import inexact, real_dtype

__all__ = ["interp", "polyval"]


def _knots(rng: np.random.Generator, dtype: Any) -> Any:
    return (np.array([-1.5, -0.5, 0.25, 1.0]) + rng.uniform(-0.01, 0.01, 4)).astype(dtype)


def _places(rng: np.random.Generator, dtype: Any) -> Any:
    return (np.array([-1.9, -1.0, 0.0, 0.6, 1.5]) + rng.uniform(-0.1, 0.1, 5)).astype(dtype)


@replayed
@public_composite(
    "x",
    "xp",
    "fp",
    reference=np.interp,
    cases=[Case(_places, _knots, (4,)), Case(_places, _knots, (4,), left=2, period=None)],
)
def interp(
    x: Any, /, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Tensor:
    """The broken line through the points (`xp`, `fp`), at `x`. `xp` must not decrease.

    Beyond the ends it is `left` and `right`, by default the values there; with a `period`, it
    repeats. At a point, the slope is that of the piece to its right.
    """
    (x, xp), fp = [expect_real("interp", y) for y in as_operands(x, xp)], as_tensor(fp)
    (dtype,) = inexact(rt.result_type(x, xp, fp))
    require(xp.ndim == 1, "interp: xp must be a vector, got shape {}", xp.shape)
    require(xp.size > 0, "interp: expected at least one point")
    fp = expect_shape("interp", "fp", fp, xp.shape).astype(widened(dtype), copy=False)
    x, xp = (y.astype(real_dtype(fp.dtype), copy=False) for y in (x, xp))
    if period is not None:
        require(period != 0, "interp: the period cannot be 0")
        x, xp, left, right = x % abs(period), xp % abs(period), None, None
        order = rt.argsort(xp)
        xp, fp = xp[order], fp[order]
        xp = rt.concat([xp[-1:] - abs(period), xp, xp[:1] + abs(period)])
        fp = rt.concat([fp[-1:], fp, fp[:1]])
    after = rt.searchsorted(xp, x, "right")
    low, high = rt.maximum(after - 1, 0), rt.minimum(after, xp.size - 1)
    start, first, second, between = xp[low], fp[low], fp[high], low != high
    line = first + (second - first) * ((x - start) / (xp[high] - start))
    # The line would make NaN of an infinite end.
    beside = rt.where(between & (x != start), first + second, first)
    result = rt.where(between & rt.isfinite(first) & rt.isfinite(second), line, beside)
    result = result if left is None else rt.where(x < xp[0], left, result)
    result = result if right is None else rt.where(x > xp[-1], right, result)
    return rt.where(rt.isnan(x), x, result).astype(dtype, copy=False)


@replayed
@public_composite(
    "p",
    "x",
    reference=np.polyval,
    cases=[Case((4,), (2, 3)), Case((1,), (3,))],
    skip={"sizes": "the degree decides how many ops there are, so it cannot stay unknown"},
)
def polyval(p: Any, /, x: Any) -> Tensor:
    """The polynomial with the coefficients `p`, that of the highest power first, at `x`."""
    p, x = as_operands(p, x)
    dtype = rt.result_type(p, x)
    require(p.ndim > 0, "polyval: expected a vector of coefficients, got shape {}", p.shape)
    p, x = (y.astype(widened(dtype), copy=False) for y in (p, x))
    if not len(p):
        return rt.zeros_like(x, dtype)
    result = rt.ones_like(x) * p[0]
    for i in range(1, len(p)):
        result *= x
        result += p[i]
    return result.astype(dtype, copy=False)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
