"""Linear systems, inverses and the Cholesky factor."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Spec,
    Tensor,
    as_tensor,
    broadcast_shapes,
    common_size,
    derive,
    hookimpl,
    ops_in,
    public_composite,
    replayed,
    require,
    same_shape,
    snapshot,
    widened,
)

from .matrices import (
    adjoint,
    as_matrices,
    hermitian_part,
    identity_like,
    matrix_op,
    matrix_sizes,
    positive_definite,
    spread,
    square_sizes,
    square_spec,
)
from .promotion import inexact

__all__ = ["cholesky", "inv", "matrix_power", "pinv", "solve"]


def _solution_spec(a: Spec, b: Spec) -> Spec:
    (stack, n), (other, rows, columns) = square_sizes(a), matrix_sizes(b)
    message = "matrices of shape {} do not suit right-hand sides of shape {}"
    require(len(stack) == len(other), message, a.shape, b.shape)
    pairs = zip((*stack, n), (*other, rows))
    return Spec(
        [*[common_size(pair, message, a.shape, b.shape) for pair in pairs], columns], a.dtype
    )


def _solve_for_all(a: Tensor, b: Tensor) -> Tensor:
    """For a `b` with more leading axes: they become columns, so that `a` is factored once."""
    extra = b.ndim - a.ndim
    b = rt.permute_dims(b, (*range(extra, b.ndim), *range(extra)))
    columns = math.prod(b.shape[a.ndim - 1 :])
    x = rt.ops.reshape(b, shape=(*b.shape[: a.ndim - 1], columns))
    x = rt.ops.reshape(_solve(a, x), shape=b.shape)
    return rt.permute_dims(x, (*range(a.ndim, b.ndim), *range(a.ndim)))


def _solve_jvp(tangents: Any, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    da, db = tangents
    return _solve(a, db if da is None else -(da @ x) if db is None else db - da @ x)


def _solve_vjp(g: Tensor, wanted: Any, a: Tensor, b: Tensor, x: Tensor) -> list[Tensor | None]:
    for_b = _solve(adjoint(a), g)
    return [-for_b @ adjoint(x) if wanted[0] else None, for_b]


_solve: Op = matrix_op(
    "solve",
    lambda xp, a, b: xp.linalg.solve(a, b),
    _solution_spec,
    jvp=_solve_jvp,
    vjp=_solve_vjp,
    batch=lambda batched, a, b: _broadcast_solve(a, b),
    cases=[Case(spread(3, 3), (3, 2)), Case(spread(2, 3, 3), (2, 3, 1))],
    doc="The x with a @ x = b, for stacks of one shape.",
)


def _broadcast_solve(a: Tensor, b: Tensor) -> Tensor:
    if a.ndim > 1 and b.ndim > 1 and not same_shape(a.shape[:-2], b.shape[:-2]):
        stack = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a = rt.broadcast_to(a, (*stack[len(stack) + 2 - a.ndim :], *a.shape[-2:]))
        b = rt.broadcast_to(b, (*stack, *b.shape[-2:]))
    return _solve_for_all(a, b) if b.ndim > a.ndim > 1 else _solve(a, b)


@replayed
def solve(x1: Any, x2: Any, /) -> Tensor:
    """The x with x1 @ x = x2. Stacks broadcast, and only a 1-d x2 is a vector."""
    a, b = as_tensor(x1), as_tensor(x2)
    if b.ndim != 1:
        return _broadcast_solve(a, b)
    x = _broadcast_solve(a, rt.ops.reshape(b, shape=(*b.shape, 1)))
    return rt.ops.reshape(x, shape=x.shape[:-1])


inv: Op = matrix_op(
    "inv",
    lambda xp, a: xp.linalg.inv(a),
    square_spec,
    jvp=[lambda t, a, out: -(out @ t @ out)],
    vjp=[lambda g, a, out: -(adjoint(out) @ g @ adjoint(out))],
    cases=[Case(spread(3, 3)), Case(spread(2, 2, 2))],
    doc="The inverse of each matrix. A singular one raises `LinAlgError`.",
)


def _lower_half(x: Tensor) -> Tensor:
    """The lower triangle, with half of the diagonal."""
    return rt.tril(x) * (1 - 0.5 * identity_like(x))


def _cholesky_jvp(t: Tensor, a: Tensor, out: Tensor) -> Tensor:
    inverse = inv(out)
    return out @ _lower_half(inverse @ hermitian_part(t) @ adjoint(inverse))


def _cholesky_vjp(g: Tensor, a: Tensor, out: Tensor) -> Tensor:
    inverse = inv(out)
    return hermitian_part(adjoint(inverse) @ _lower_half(adjoint(out) @ rt.tril(g)) @ inverse)


_cholesky = matrix_op(
    "cholesky",
    lambda xp, a: xp.linalg.cholesky(a),
    square_spec,
    jvp=[_cholesky_jvp],
    vjp=[_cholesky_vjp],
    reference=lambda a: np.linalg.cholesky((a + a.conj().mT) / 2),
    cases=[Case(positive_definite(3, 3)), Case(positive_definite(2, 2, 2))],
    doc="The lower triangular L with L @ L^H = a.",
)


@replayed
def cholesky(x: Any, /, *, upper: bool = False) -> Tensor:
    """The lower triangular L with L @ L^H = x; or with `upper`, L^H.

    x is taken to be Hermitian: only that triangle is read, and the gradient is Hermitian.
    """
    return adjoint(_cholesky(adjoint(as_matrices("cholesky", x)))) if upper else _cholesky(x)


def _pinv_spec(a: Spec, rtol: Spec) -> Spec:
    stack, rows, columns = matrix_sizes(a)
    return Spec((*stack, columns, rows), a.dtype)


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
    jvp=[_pinv_jvp, lambda t, a, rtol, out: None],
    promote=lambda a, rtol: (inexact(a)[0], rt.float64),
    reference=np.linalg.pinv,
    cases=[Case(spread(4, 2), 1e-3), Case(spread(2, 3), 1e-3)],
    doc="The pseudo-inverse, without singular values up to rtol times the largest.",
)


def default_rtol(a: Tensor) -> Any:
    """Below this share of the largest, a singular value is rounding error."""
    return derive(max, *a.shape[-2:]) * float(np.finfo(widened(inexact(a.dtype)[0])).eps)


@replayed
def pinv(x: Any, /, rcond: Any = None, *, rtol: Any = None) -> Tensor:
    """The pseudo-inverse. Its derivative is that at a constant rank.

    Singular values up to `rtol` (or `rcond`) times the largest count as 0. The default is the
    longer side times the dtype's eps.
    """
    a = as_matrices("pinv", x)
    rtol = rtol if rtol is not None else rcond if rcond is not None else default_rtol(a)
    return _pinv(a, rt.broadcast_to(rt.asarray(rtol, rt.float64, device=a.device), a.shape[:-2]))


@replayed
@public_composite(
    "x",
    reference=np.linalg.matrix_power,
    cases=[Case(spread(2, 2, 2), n=3), Case(spread(3, 3), n=-2), Case(spread(2, 2), n=0)],
)
def matrix_power(x: Any, /, n: int) -> Tensor:
    """Each matrix to an integer power, by repeated squaring."""
    a, n = as_matrices("matrix_power", x), operator.index(n)
    require(a.shape[-2] == a.shape[-1], "matrix_power: expected square matrices, got {}", a.shape)
    if n == 0:
        return rt.broadcast_to(identity_like(a), a.shape)
    result = base = inv(a) if n < 0 else snapshot(a)
    for digit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if digit == "1" else result @ result
    return result


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
