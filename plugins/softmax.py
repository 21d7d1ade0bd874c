"""`logsumexp`, `softmax` and their kin, accurate also where one element outweighs all others."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    FLOATS,
    Case,
    NativeLibrary,
    Op,
    Routine,
    Tensor,
    as_tensor,
    composite,
    custom,
    elementwise,
    fused,
    hookimpl,
    ops_in,
    public_composite,
    replayed,
)

from . import on_gpu
from .axes import Axes, Ints, all_from_end, spec_along
from .expecting import expect_real
from .peaks import peak, without_axes
from .promotion import in_full_precision, inexact
from .references import from_scipy
from .routines import for_running_log_sum, rows_of_scan
from .rows import along_rows
from .scans import delayed
from .shaping import flattened_if_none

__all__ = ["log_softmax", "logcumsumexp", "logsumexp", "softmax"]

_native = NativeLibrary("runtime_plugins.native.softmax")

_unit_at_zero = elementwise(
    "unit_at_zero",
    _native.unit_at_zero,
    [0],
    reference=lambda x: (x == 0).astype(x.dtype),
    doc="1 at 0, and 0 elsewhere.",
)
_exp_off_zero = elementwise(
    "exp_off_zero",
    _native.exp_off_zero,
    [lambda x, out: rt.exp(x)],
    reference=lambda x: np.where(x == 0, 0, np.exp(x)),
    doc="exp(x) - unit_at_zero(x).",
)


def _total(x: Tensor, axes: Ints) -> Tensor:
    return rt.ops.sum(x, axes=axes, keepdims=True)


def _shares_value(z: Tensor, axes: Ints) -> Tensor:
    terms = rt.exp(z)
    terms *= 1 / _total(terms, axes)
    return terms


def _log_total_value(z: Tensor, axes: Ints) -> Tensor:
    return rt.log1p(_total(_unit_at_zero(z), axes) - 1 + _total(_exp_off_zero(z), axes))


def _centered(t: Tensor, shares: Tensor, axes: Ints) -> Tensor:
    """`t` less its mean under `shares`.

    A dominant element nearly is that mean, and the difference would cancel. So it is subtracted
    first, which changes nothing else.
    """
    dominant = shares > 0.75
    t = rt.where(dominant, 0, t - _total(rt.where(dominant, t, 0), axes))
    return t - _total(shares * t, axes)


def _shares_product(t: Tensor, z: Tensor, out: Tensor, axes: Ints) -> Tensor:
    """The Jacobian is symmetric, so this serves both modes."""
    return out * _centered(t, out, axes)


def _gaps_case(shape: Ints, axes: Ints) -> Case:
    def sample(rng: np.random.Generator, dtype: Any) -> Any:
        x = rng.uniform(-3, 3, shape).astype(dtype)
        return x - x.max(axes, keepdims=True)

    return Case(sample, axes=axes)


def _on_gaps(name: str, function: Any, reference: Any, doc: str, **rules: Any) -> Op:
    """An op on the gaps z = x - max(x), which neither overflow nor are NaN where x is infinite."""
    return composite(
        name,
        function,
        batch="leading",
        dtypes=FLOATS[2:],
        reference=lambda z, axes: reference(z, np.exp(z).sum(axes, keepdims=True)),
        cases=[_gaps_case((2, 3), (-1,)), _gaps_case((3, 2, 4), (-3, -1))],
        doc=doc,
        **rules,
    )


_shares: Op = _on_gaps(
    "exp_shares",
    _shares_value,
    lambda z, total: np.exp(z) / total,
    "exp(z) / sum(exp(z)), for z whose maximum is 0.",
    jvp=[_shares_product],
    vjp=[_shares_product],
)
_log_total = _on_gaps(
    "log_exp_total",
    _log_total_value,
    lambda z, total: np.log(total),
    "log(sum(exp(z))), for z whose maximum is 0.",
    jvp=[lambda t, z, out, axes: _total(t * _shares(z, axes=axes), axes)],
    vjp=[lambda g, z, out, axes: g * _shares(z, axes=axes)],
)


def _log_shares_vjp(g: Tensor, z: Tensor, out: Tensor, axes: Ints) -> Tensor:
    """The result sums to 0, which gives the dominant element's part without cancellation."""
    shares = rt.exp(out)
    dominant = shares > 0.75
    others = rt.where(dominant, 0, g - shares * _total(g, axes))
    return rt.where(dominant, -_total(others, axes), others)


_log_shares = _on_gaps(
    "log_exp_shares",
    lambda z, axes: z - _log_total_value(z, axes),
    lambda z, total: z - np.log(total),
    "z - log(sum(exp(z))), for z whose maximum is 0.",
    jvp=[lambda t, z, out, axes: _centered(t, rt.exp(out), axes)],
    vjp=[_log_shares_vjp],
)


def _normalized(op: Op, x: Tensor, axes: Ints) -> Tensor:
    largest = peak(x, axes=axes, keepdims=True)
    result = op(rt.ops.gap(x, largest), axes=axes)
    # Without a finite maximum the result is NaN. The rules never see that, so that an unused row of
    # -inf still gets the gradient 0.
    result += largest - largest
    return result


def _log_sum(x: Tensor, axes: Ints) -> Tensor:
    largest = peak(x, axes=axes, keepdims=True)
    return largest + _log_total(rt.ops.gap(x, largest), axes=axes)


def _of_rows(name: str, function: Any, reference: str, **options: Any) -> Op:
    return along_rows(
        name,
        function,
        reference=lambda x, axes: from_scipy(reference)(x, axes, **options),
        cases=[Case((2, 19), axes=(-1,))],
        doc=f"`{reference}` of floats, over axes that are counted from the end.",
    )


_softmax = _of_rows("softmax", lambda x, axes: _normalized(_shares, x, axes), "softmax")
_log_softmax = _of_rows(
    "log_softmax", lambda x, axes: _normalized(_log_shares, x, axes), "log_softmax"
)
_logsumexp = _of_rows("log_sum", _log_sum, "logsumexp", keepdims=True)


@in_full_precision
def _over(x: Tensor, name: str, op: Op, axis: Axes) -> Tensor:
    return op(x, axes=all_from_end(name, axis, expect_real(name, x).ndim))


def _shares_of(x: Tensor, axis: int) -> Tensor:
    return _shares(rt.ops.gap(x, peak(x, axes=(axis,), keepdims=True)), axes=(axis,))


def _chosen_jvp(t: Tensor, x: Tensor, index: Tensor, out: Tensor, axis: int) -> Tensor:
    return _total(_shares_of(x, axis) * (rt.take_along_axis(t, index, axis) - t), (axis,))


def _chosen_vjp(g: Tensor, x: Tensor, index: Tensor, out: Tensor, axis: int) -> Tensor:
    """The other shares add up to 1 less the chosen one, and do so without cancellation."""
    places = rt.arange(x.shape[axis], dtype=rt.int32, device=x.device)
    chosen = index.astype(rt.int32) == places[(..., *[None] * (-axis - 1))]
    others = rt.where(chosen, 0, _shares_of(x, axis) * -g)
    return rt.where(chosen, -_total(others, (axis,)), others)


@replayed
def _chosen_value(x: Tensor, index: Tensor, axis: int) -> Tensor:
    return rt.take_along_axis(_log_softmax(x, axes=(axis,)), index, axis)


chosen_log_share = composite(
    "chosen_log_share",
    _chosen_value,
    jvp=[_chosen_jvp, None],
    vjp=[_chosen_vjp, None],
    batch="leading",
    dtypes=FLOATS[2:],
    reference=lambda x, index, axis: np.take_along_axis(
        from_scipy("log_softmax")(x, axis), index, axis
    ),
    cases=[Case((2, 3), np.array([[2], [0]]), axis=-1)],
    doc="From each line of `log_softmax`, the one element that `index` names, counting from 0.",
)

_CASES = [Case((2, 3), axis=1), Case((3, 2, 4), axis=(0, 2)), Case((4,))]


@fused
@public_composite("x", reference=from_scipy("softmax"), cases=_CASES)
def softmax(x: Any, /, axis: Axes = None) -> Tensor:
    """exp(x) / sum(exp(x)) over `axis`, by default over all."""
    return _over(x, "softmax", _softmax, axis)


@fused
@public_composite("x", reference=from_scipy("log_softmax"), cases=_CASES)
def log_softmax(x: Any, /, axis: Axes = None) -> Tensor:
    """The logarithm of `softmax`, which neither underflows nor rounds a tiny result to 0."""
    return _over(x, "log_softmax", _log_softmax, axis)


@in_full_precision
def _weighted_log_sum(a: Tensor, b: Tensor, axes: Ints) -> Tensor:
    """The logarithm of the sum's magnitude, stacked on its sign."""
    unused = b == 0
    largest = peak(
        rt.where(unused, -math.inf, expect_real("logsumexp", a)), axes=axes, keepdims=True
    )
    terms = rt.exp(gaps := rt.ops.gap(a, largest))
    # An unused term counts for the derivative by its weight, unless it would turn 0 into NaN.
    terms = b * rt.where(unused & ~rt.isfinite(terms), 0, terms)
    top, rest = (_total(rt.where(part, terms, 0), axes) for part in (gaps == 0, gaps != 0))
    total = top + rest
    near_one = abs(total - 1) < 0.5
    logarithm = rt.where(near_one, rt.log1p(top - 1 + rest), rt.log(abs(total)))
    return rt.stack([largest + logarithm, rt.sign(total)])


@fused
@public_composite(
    "a",
    "b",
    reference=lambda a, b=None, **attrs: from_scipy("logsumexp")(a, b=b, **attrs),
    cases=[*_CASES, Case((2, 3), (3,), axis=-1, keepdims=True)],
    domain=[(-2, 2), (0.5, 2)],
)
def logsumexp(
    a: Any, /, axis: Axes = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """log(sum(b * exp(a))) over `axis`, by default over all, without overflow.

    With `return_sign`, the logarithm of the sum's magnitude, and its sign.
    """
    a = as_tensor(a)
    if b is None and not return_sign:
        axes = all_from_end("logsumexp", axis, a.ndim)
        return without_axes(_over(a, "logsumexp", _logsumexp, axes), axes, keepdims)
    b = 1 if b is None else b if type(b) in (int, float) else as_tensor(b)
    dtype = rt.result_type(a, b)
    a, b = rt.broadcast_arrays(a.astype(dtype, copy=False), rt.asarray(b, dtype, device=a.device))
    axes = all_from_end("logsumexp", axis, a.ndim)
    result, sign = without_axes(_weighted_log_sum(a, b, axes), axes, keepdims)
    return (result, sign) if return_sign else rt.where(sign < 0, math.nan, result)


@np.errstate(all="ignore")
def _running_kernel(x: Any, axis: int) -> Any:
    # A float32 total would stop growing once a term is less than its last bit.
    return np.logaddexp.accumulate(x, axis, np.float64).astype(x.dtype, copy=False)


def _running_jvp(t: Tensor, x: Tensor, out: Tensor, axis: int) -> Tensor:
    """Each total is the `logaddexp` of the one before it and of one more element."""
    gaps = rt.ops.gap(x, delayed(out, -math.inf, axis))
    return rt.ops.recurrence(rt.ops.sigmoid(-gaps), rt.ops.sigmoid(gaps) * t, axis=axis)


_logcumsumexp = custom(
    "logcumsumexp",
    Routine(_running_kernel, choose=for_running_log_sum, independent=rows_of_scan),
    spec_along,
    jvp=[_running_jvp],
    batch="leading",
    dtypes=FLOATS,
    promote=inexact,
    cuda=lambda x, axis: on_gpu.scanned(np.logaddexp, x, axis),
    reference=lambda x, axis: np.log(np.cumsum(np.exp(x), axis)),
    cases=[Case((5,), axis=-1), Case((3, 4, 2), axis=-2)],
    doc="log(cumulative_sum(exp(x))) along `axis`.",
)


@replayed
def logcumsumexp(x: Any, /, axis: int | None = None) -> Tensor:
    """The running `logsumexp` along `axis`; by default, of the flattened tensor."""
    x, axis = flattened_if_none("logcumsumexp", x, axis)
    return rt.moveaxis(_logcumsumexp(rt.moveaxis(x, axis, -1), axis=-1), -1, axis)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
