"""What depends on a matrix's numerical rank: that rank, the pseudo-inverse and least squares."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Spec,
    Tensor,
    as_tensor,
    derive,
    hookimpl,
    ops_in,
    public_composite,
    replayed,
    require,
    widened,
)

from .decompositions import svdvals
from .matrices import adjoint, as_matrices, matrix_op, matrix_sizes, spread
from .matrix_plans import for_pinv
from .promotion import inexact

__all__ = ["lstsq", "matrix_rank", "pinv"]


class LstsqResult(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


def _rtol_for(a: Tensor, rtol: Any) -> Tensor:
    """By default, the share of the largest singular value below which one is rounding error."""
    eps = float(np.finfo(widened(inexact(a.dtype)[0])).eps)
    rtol = derive(max, *a.shape[-2:]) * eps if rtol is None else rtol
    return rt.asarray(rtol, rt.float64, device=a.device)


def _counts(s: Tensor, a: Tensor, rtol: Any) -> Tensor:
    """Which of a's singular values are not taken for 0."""
    return s > _rtol_for(a, rtol)[..., None] * s[..., :1]


@replayed
@public_composite("x", reference=np.linalg.matrix_rank, cases=[Case(spread(2, 3, 2))])
def matrix_rank(x: Any, /, tol: Any = None, *, rtol: Any = None) -> Tensor:
    """How many singular values exceed `tol`, or else `rtol` times the largest, as in `pinv`."""
    a = as_matrices("matrix_rank", x).detach()
    s = svdvals(a)
    if tol is None:
        return rt.sum(_counts(s, a, rtol), axis=-1)
    return rt.sum(s > rt.asarray(tol, device=a.device)[..., None], axis=-1)


def _pinv_spec(a: Spec, rtol: Spec) -> Spec:
    stack, rows, columns = matrix_sizes(a)
    return Spec((*stack, columns, rows), a.dtype)


@replayed
def _pinv_jvp(t: Tensor, a: Tensor, rtol: Tensor, p: Tensor) -> Tensor:
    """Golub and Pereyra's, for a constant rank. No product is square in the longer side."""
    if (a.shape[-2] < a.shape[-1]) is True:
        return adjoint(_pinv_jvp(adjoint(t), adjoint(a), rtol, adjoint(p)))
    moved = p @ t
    left, right = p @ adjoint(p) @ adjoint(t), adjoint(moved) @ p
    return left + right - (moved + left @ a) @ p - p @ a @ right


_pinv = matrix_op(
    "pinv",
    lambda xp, a, rtol: xp.linalg.pinv(a, rtol).astype(a.dtype, copy=False),
    _pinv_spec,
    choose=for_pinv,
    jvp=[_pinv_jvp, lambda t, a, rtol, out: None],
    promote=lambda a, rtol: (inexact(a)[0], rt.float64),
    reference=np.linalg.pinv,
    cases=[Case(spread(4, 2), 1e-3), Case(spread(2, 3), 1e-3)],
    doc="The pseudo-inverse, without singular values up to rtol times the largest.",
)


@replayed
def pinv(x: Any, /, rcond: Any = None, *, rtol: Any = None) -> Tensor:
    """The pseudo-inverse. Its derivative is that at a constant rank.

    Singular values up to `rtol` (or `rcond`) times the largest count as 0. The default is the
    longer side times the dtype's eps.
    """
    a = as_matrices("pinv", x)
    return _pinv(a, rt.broadcast_to(_rtol_for(a, rcond if rtol is None else rtol), a.shape[:-2]))


@replayed
def lstsq(a: Any, b: Any, /, rcond: Any = None) -> LstsqResult:
    """The shortest x among those that bring a @ x closest to b, with NumPy's other three results.

    `rcond` and the derivative are those of `pinv`. Stacks broadcast, and only a 1-d b is a vector.
    The sums of squared residuals are empty unless `a` is tall; unlike in NumPy, at any rank.
    """
    a, b = as_matrices("lstsq", a), as_tensor(b)
    columns, (m, n) = b if b.ndim > 1 else b[..., None], a.shape[-2:]
    message = "lstsq: matrices of shape {} do not suit right-hand sides of shape {}"
    require(b.ndim > 0 and columns.shape[-2] == m, message, a.shape, b.shape)
    dtype = inexact(a.dtype, b.dtype)[0]
    a, columns = a.astype(dtype, copy=False), columns.astype(dtype, copy=False)
    p, s = pinv(a, rcond), svdvals(a)
    x = p @ columns
    x = x + p @ (columns - a @ x)  # this adds 0, but for the error of an explicit inverse
    errors = columns - a @ x
    residuals = rt.real(rt.vecdot(errors, errors, axis=-2))
    residuals = residuals[..., : derive(_residual_count, m, n, x.shape[-1])]
    rank = rt.sum(_counts(s, a, rcond), axis=-1)
    return LstsqResult(x if b.ndim > 1 else x[..., 0], residuals, rank, s)


def _residual_count(rows: int, unknowns: int, sides: int) -> int:
    return sides if rows > unknowns else 0


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
