"""Linear systems, inverses and the Cholesky factor."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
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
    as_squares,
    hermitian_part,
    identity_like,
    lower_half,
    matrix_op,
    matrix_sizes,
    positive_definite,
    spread,
    square_sizes,
    square_spec,
)
from .matrix_plans import for_lu, for_solve, for_solve_triangular, of_square
from .promotion import inexact

__all__ = [
    "cho_factor",
    "cho_solve",
    "cholesky",
    "inv",
    "matrix_power",
    "solve",
    "solve_triangular",
]

LARGEST_UNSPLIT = 128  # of a triangle that is solved as if it were full


def _solution_spec(a: Spec, b: Spec, *lu: Spec, **attrs: Any) -> Spec:
    (stack, n), (other, rows, columns) = square_sizes(a), matrix_sizes(b)
    message = "matrices of shape {} do not suit right-hand sides of shape {}"
    require(len(stack) == len(other), message, a.shape, b.shape)
    sizes = [
        common_size(pair, message, a.shape, b.shape) for pair in zip((*stack, n), (*other, rows))
    ]
    for x in lu:
        require(x.ndim == a.ndim, "the factors {} are not those of {}", x.shape, a.shape)
        for pair in zip(x.shape, (*stack, n + 1, n)):
            common_size(pair, "the factors {} are not those of {}", x.shape, a.shape)
    return Spec([*sizes, columns], a.dtype)


def _over_stacks(solver: Callable[..., Tensor], a: Tensor, b: Tensor, *lu: Tensor) -> Tensor:
    """`solver` for stacks that broadcast, and for one vector."""
    if b.ndim == 1:
        x = _over_stacks(solver, a, rt.ops.reshape(b, shape=(*b.shape, 1)), *lu)
        return rt.ops.reshape(x, shape=x.shape[:-1])
    if b.ndim and not same_shape(a.shape[:-2], b.shape[:-2]):
        stack = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        own = stack[len(stack) + 2 - a.ndim :]
        a, lu = _spread_over(own, a), tuple([_spread_over(own, x) for x in lu])
        b = _spread_over(stack, b)
    extra = b.ndim - a.ndim
    if extra <= 0:
        return solver(a, b, *lu)
    # The leading axes that only b has become columns, so that each matrix is used once.
    b = rt.permute_dims(b, (*range(extra, b.ndim), *range(extra)))
    x = rt.ops.reshape(b, shape=(*b.shape[: a.ndim - 1], math.prod(b.shape[a.ndim - 1 :])))
    x = rt.ops.reshape(solver(a, x, *lu), shape=b.shape)
    return rt.permute_dims(x, (*range(a.ndim, b.ndim), *range(a.ndim)))


def _spread_over(stack: Sequence[Any], x: Tensor) -> Tensor:
    return rt.broadcast_to(x, (*stack, *x.shape[-2:]))


def _moved(da: Tensor | None, db: Tensor | None, x: Tensor) -> Any:
    """What a @ dx must be for a @ x = b to stay true."""
    return db if da is None else -(da @ x) if db is None else db - da @ x


def _lu_kernel(xp: Any, a: Any) -> Any:
    """Elimination a column at a time, in all matrices at once. No library offers its factors."""
    n, count = a.shape[-1], math.prod(a.shape[:-2])
    lu, each = xp.zeros((count, n + 1, n), a.dtype), xp.arange(count)
    lu[:, :n] = a.reshape(count, n, n)
    for j in range(n):
        lu[:, n, j] = pivots = j + abs(lu[:, j:n, j]).argmax(1)
        lu[each, pivots], lu[:, j] = lu[:, j].copy(), lu[each, pivots]
        below, divisors = lu[:, j + 1 : n], lu[:, j, j, None]
        below[..., j] /= xp.where(divisors == 0, 1, divisors)
        below[..., j + 1 :] -= below[..., j, None] * lu[:, j, None, j + 1 :]
    return lu.reshape(*a.shape[:-2], n + 1, n)


_lu = matrix_op(
    "lu",
    _lu_kernel,
    lambda a: Spec((*a.shape[:-2], square_sizes(a)[1] + 1, a.shape[-1]), a.dtype),
    choose=for_lu,
    differentiable=False,
    dtypes=(rt.float32, rt.float64),
    cases=[Case((3, 3)), Case((2, 4, 4))],
    doc="For `solve`: the LU factors in one matrix, and under them a row of pivots.",
)


def _solve_jvp(tangents: Any, a: Tensor, b: Tensor, *rest: Tensor, **attrs: Any) -> Tensor | None:
    *lu, x = rest
    moved = _moved(tangents[0], tangents[1], x)
    return None if moved is None else _solve(a, moved, *lu, **attrs)


def _solve_vjp(
    g: Tensor, wanted: Any, a: Tensor, b: Tensor, *rest: Tensor, transposed: bool = False
) -> list[Tensor | None]:
    *lu, x = rest
    for_b = _solve(adjoint(a), g, *lu, transposed=not transposed)
    return [-for_b @ adjoint(x) if wanted[0] else None, for_b, *[None] * len(lu)]


_solve: Op = matrix_op(
    "solve",
    lambda xp, a, b, *lu, transposed=False: xp.linalg.solve(a, b),
    _solution_spec,
    choose=for_solve,
    jvp=_solve_jvp,
    vjp=_solve_vjp,
    batch=lambda batched, *inputs, **attrs: _over_stacks(
        functools.partial(_solve, **attrs), *inputs
    ),
    cases=[Case(spread(3, 3), (3, 2)), Case(spread(2, 3, 3), (2, 3, 1))],
    doc="The x with a @ x = b, for stacks of one shape. The `lu` of a, or of a.mT, may follow.",
)


@replayed
def solve(x1: Any, x2: Any, /) -> Tensor:
    """The x with x1 @ x = x2. Stacks broadcast, and only a 1-d x2 is a vector."""
    a, b = as_squares("solve", x1), as_tensor(x2)
    dtype = inexact(a.dtype, b.dtype)[0]
    if dtype.kind == "c" or a.device != "cpu":  # NumPy and CuPy keep their factors to themselves
        return _over_stacks(_solve, a, b)
    a = a.astype(widened(dtype), copy=False)
    return _over_stacks(_solve, a, b, _lu(a)).astype(dtype, copy=False)


def _substitution_kernel(xp: Any, a: Any, b: Any, lower: bool, unit: bool) -> Any:
    """NumPy has no triangular solver, but its general one leaves an upper triangle as it is."""
    n = a.shape[-1]
    if lower:
        return _substitution_kernel(xp, a[..., ::-1, ::-1], b[..., ::-1, :], False, unit)[
            ..., ::-1, :
        ]
    if n <= LARGEST_UNSPLIT:
        return xp.linalg.solve(xp.triu(a, int(unit)) + unit * xp.eye(n, dtype=a.dtype), b)
    top, bottom = slice(n // 2), slice(n // 2, n)
    last = _substitution_kernel(xp, a[..., bottom, bottom], b[..., bottom, :], False, unit)
    rest = b[..., top, :] - a[..., top, bottom] @ last
    return xp.concatenate([_substitution_kernel(xp, a[..., top, top], rest, False, unit), last], -2)


def _triangle(x: Tensor, lower: bool, unit: bool) -> Tensor:
    return rt.tril(x, -int(unit)) if lower else rt.triu(x, int(unit))


def _substitution_jvp(tangents: Any, a: Tensor, b: Tensor, x: Tensor, **attrs: bool) -> Tensor:
    da, db = tangents
    return _substitute(a, _moved(da if da is None else _triangle(da, **attrs), db, x), **attrs)


def _substitution_vjp(
    g: Tensor, wanted: Any, a: Tensor, b: Tensor, x: Tensor, lower: bool, unit: bool
) -> list[Tensor | None]:
    for_b = _substitute(adjoint(a), g, lower=not lower, unit=unit)
    return [_triangle(-for_b @ adjoint(x), lower, unit) if wanted[0] else None, for_b]


_substitute: Op = matrix_op(
    "solve_triangular",
    _substitution_kernel,
    _solution_spec,
    choose=for_solve_triangular,
    jvp=_substitution_jvp,
    vjp=_substitution_vjp,
    batch=lambda batched, a, b, **attrs: _over_stacks(
        functools.partial(_substitute, **attrs), a, b
    ),
    cases=[
        Case(spread(3, 3), (3, 2), lower=True, unit=False),
        Case(spread(2, 3, 3), (2, 3, 1), lower=False, unit=True),
    ],
    doc="The x with a @ x = b, for one triangle of a, and stacks of one shape.",
)


@replayed
def solve_triangular(
    a: Any, b: Any, /, trans: int | str = 0, lower: bool = False, unit_diagonal: bool = False
) -> Tensor:
    """`solve` for the upper triangle of `a`, or the lower one; the rest is not read. As in SciPy.

    With `trans` 1 or "T" the triangle is transposed first, and with 2 or "C" also conjugated.
    """
    a = as_squares("solve_triangular", a)
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"solve_triangular: trans is {trans!r}; expected 0, 1, 2, 'N', 'T' or 'C'")
    if trans not in (0, "N"):
        a, lower = a.mT if trans in (1, "T") else adjoint(a), not lower
    solver = functools.partial(_substitute, lower=bool(lower), unit=bool(unit_diagonal))
    return _over_stacks(solver, a, as_tensor(b))


inv: Op = matrix_op(
    "inv",
    lambda xp, a: xp.linalg.inv(a),
    square_spec,
    choose=of_square("inverse_of"),
    jvp=[lambda t, a, out: -(out @ t @ out)],
    vjp=[lambda g, a, out: -(adjoint(out) @ g @ adjoint(out))],
    cases=[Case(spread(3, 3)), Case(spread(2, 2, 2))],
    doc="The inverse of each matrix. A singular one raises `LinAlgError`.",
)


def _from_both_sides(triangle: Tensor, x: Tensor, lower: bool) -> Tensor:
    """inv(triangle) @ x^H @ inv(triangle)^H."""
    once = solve_triangular(triangle, x, lower=lower)
    return solve_triangular(triangle, adjoint(once), lower=lower)


def _cholesky_jvp(t: Tensor, a: Tensor, out: Tensor) -> Tensor:
    return out @ lower_half(_from_both_sides(out, hermitian_part(t), True))


def _cholesky_vjp(g: Tensor, a: Tensor, out: Tensor) -> Tensor:
    upper = adjoint(out)
    return hermitian_part(_from_both_sides(upper, lower_half(upper @ rt.tril(g)), False))


_cholesky = matrix_op(
    "cholesky",
    lambda xp, a: xp.linalg.cholesky(a),
    square_spec,
    choose=of_square("cholesky_of"),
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


def cho_factor(a: Any, /, lower: bool = False) -> tuple[Tensor, bool]:
    """The upper or lower `cholesky` factor, and `lower`: the pair that `cho_solve` takes."""
    return cholesky(a, upper=not lower), lower


@replayed
def cho_solve(c_and_lower: tuple[Any, bool], b: Any, /) -> Tensor:
    """The x with a @ x = b, from a Cholesky factor of `a` and whether it is the lower one."""
    if not isinstance(c_and_lower, (tuple, list)) or len(c_and_lower) != 2:
        raise TypeError("cho_solve: expected a pair first, as in cho_solve((cholesky(a), True), b)")
    factor = as_squares("cho_solve", c_and_lower[0])
    factor = factor if c_and_lower[1] else adjoint(factor)

    def both(factor: Tensor, b: Tensor) -> Tensor:
        return solve_triangular(factor, solve_triangular(factor, b, lower=True), "C", lower=True)

    return _over_stacks(both, factor, as_tensor(b))


@replayed
@public_composite(
    "x",
    reference=np.linalg.matrix_power,
    cases=[Case(spread(2, 2, 2), n=3), Case(spread(3, 3), n=-2), Case(spread(2, 2), n=0)],
)
def matrix_power(x: Any, /, n: int) -> Tensor:
    """Each matrix to an integer power, by repeated squaring."""
    a, n = as_squares("matrix_power", x), operator.index(n)
    if n == 0:
        return rt.broadcast_to(identity_like(a), a.shape)
    result = base = inv(a) if n < 0 else snapshot(a)
    for digit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if digit == "1" else result @ result
    return result


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
