"""Determinants, whose derivatives of every order are right at singular matrices too."""

from __future__ import annotations

import cmath
import contextlib
import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Spec,
    Tensor,
    broadcast_shapes,
    hookimpl,
    is_known,
    ops_in,
    replayed,
)

from .matrices import adjoint, matrix_op, spread, square_sizes, square_spec
from .matrix_plans import of_square
from .promotion import real_dtype
from .solving import inv

__all__ = ["det", "slogdet"]


def _diagonal_adjugate(xp: Any, diagonal: Any, directions: list[Any]) -> Any:
    """A mixed derivative of the adjugate at an invertible diagonal matrix.

    It follows from differentiating a @ adj(a) = det(a) I along each subset of the directions.
    """
    eye = xp.eye(diagonal.shape[-1])
    known: dict[tuple[int, ...], Any] = {
        (): eye * (diagonal.prod(-1, keepdims=True) / diagonal)[..., None]
    }
    for count in range(1, len(directions) + 1):
        for subset in itertools.combinations(range(len(directions)), count):
            terms = [directions[i] @ known[tuple(j for j in subset if j != i)] for i in subset]
            slope = xp.trace(terms[0], axis1=-2, axis2=-1)[..., None, None]
            known[subset] = (slope * eye - sum(terms)) / diagonal[..., None]
    return known[tuple(range(len(directions)))]


def _adjugate_by_svd(xp: Any, a: Any, directions: tuple[Any, ...]) -> Any:
    """The k-th derivative is a polynomial of degree k + 1 in a shift of the k + 1 smallest singular
    values. So it is its mean over k + 2 shifts around a circle, on which nothing is singular."""
    finite = xp.isfinite(a).all((-2, -1), keepdims=True)
    u, s, vh = xp.linalg.svd(xp.where(finite, a, 0).astype(xp.promote_types(a.dtype, "float64")))
    degree = a.shape[-1] - 1 - len(directions)
    rotated = [u.conj().swapaxes(-1, -2) @ e @ vh.conj().swapaxes(-1, -2) for e in directions]
    # Dividing by the largest singular value that is not shifted puts the circle at radius 2.
    unit = s[..., max(degree - 1, 0), None]
    s, shift = s / xp.where(unit > 0, unit, 1), 2 * (xp.arange(a.shape[-1]) >= degree)
    s, points = xp.where(unit > 0, s, 1), len(directions) + 2
    roots = [cmath.rect(1, 2 * math.pi * k / points) for k in range(points)]
    mean = sum(_diagonal_adjugate(xp, s + root * shift, rotated) for root in roots) / points
    mean = mean if a.dtype.kind == "c" else mean.real
    phase = xp.linalg.det(u) * xp.linalg.det(vh)
    result = vh.conj().swapaxes(-1, -2) @ mean @ u.conj().swapaxes(-1, -2)
    return xp.where(finite, result * (phase[..., None] * unit**degree)[..., None], math.nan)


def _adjugate_kernel(xp: Any, a: Any, *directions: Any) -> Any:
    if len(directions) >= a.shape[-1]:
        return xp.zeros(np.broadcast_shapes(a.shape, *[e.shape for e in directions]), a.dtype)
    with np.errstate(all="ignore"):
        if not directions:
            # This is accurate however ill-conditioned the matrix is, as long as it is in range.
            with contextlib.suppress(np.linalg.LinAlgError):
                determinant = xp.linalg.det(a)[..., None, None]
                result = determinant * xp.linalg.inv(a)
                if (abs(determinant) >= np.finfo(a.dtype).tiny).all() and xp.isfinite(result).all():
                    return result
        return _adjugate_by_svd(xp, a, directions).astype(a.dtype)


def _replaced(operands: tuple[Tensor, ...], position: int, new: Tensor) -> Tensor | None:
    """The adjugate's derivative along `new` by one of its operands; it is linear in the others."""
    if position == 0 and is_known(new.shape[-1], len(operands)):
        return None  # it is a polynomial of degree n - 1
    return _adjugate(*[x for i, x in enumerate(operands) if i != position or i == 0], new)


def _adjugate_jvp(tangents: Any, *operands: Tensor) -> Tensor | None:
    terms = [_replaced(operands[:-1], i, t) for i, t in enumerate(tangents) if t is not None]
    present = [term for term in terms if term is not None]
    return functools.reduce(rt.add, present) if present else None


def _adjugate_vjp(g: Tensor, wanted: Any, *operands: Tensor) -> list[Tensor | None]:
    """tr(adj(a) e) is a derivative of det, so it is symmetric in e and the other directions."""
    inputs, e = operands[:-1], adjoint(g)
    terms = [_replaced(inputs, i, e) if want else None for i, want in enumerate(wanted)]
    return [None if term is None else adjoint(term) for term in terms]


def _batched_adjugate(batched: tuple[bool, ...], *inputs: Tensor) -> Tensor:
    rank = max(x.ndim - has_batch for x, has_batch in zip(inputs, batched))
    new_axes = [range(1, rank + 2 - x.ndim) if has else () for x, has in zip(inputs, batched)]
    return _adjugate(*[rt.expand_dims(x, tuple(axes)) for x, axes in zip(inputs, new_axes)])


_adjugate: Op = matrix_op(
    "adjugate",
    _adjugate_kernel,
    lambda *inputs: Spec(
        broadcast_shapes(*[square_spec(x).shape for x in inputs]), inputs[0].dtype
    ),
    choose=of_square("inverse_of", option=True),
    jvp=_adjugate_jvp,
    vjp=_adjugate_vjp,
    batch=_batched_adjugate,
    cases=[Case(spread(2, 3, 3)), Case(spread(4, 4), (2, 4, 4))],
    doc="det(a) * inv(a), also for a singular a, differentiated along each further operand.",
)


def _trace_of_product(a: Tensor, b: Tensor) -> Tensor:
    return rt.sum(a.mT * b, axis=(-2, -1))


det = matrix_op(
    "det",
    lambda xp, a: xp.linalg.det(a),
    lambda a: Spec(square_sizes(a)[0], a.dtype),
    choose=of_square("determinant_of"),
    jvp=[lambda t, a, out: _trace_of_product(_adjugate(a), t)],
    vjp=[lambda g, a, out: g[..., None, None] * adjoint(_adjugate(a))],
    cases=[Case(spread(3, 3)), Case(spread(2, 2, 2))],
    doc="The determinant of each matrix.",
)


@replayed
def _slogdet_jvp(t: Tensor, a: Tensor, out: tuple[Tensor, Tensor]) -> tuple[Any, Tensor]:
    slope = _trace_of_product(inv(a), t)
    return 1j * rt.imag(slope) * out[0] if a.dtype.kind == "c" else None, rt.real(slope)


_slogdet = matrix_op(
    "slogdet",
    lambda xp, a: tuple(xp.linalg.slogdet(a)),
    lambda a: (Spec(square_sizes(a)[0], a.dtype), Spec(a.shape[:-2], real_dtype(a.dtype))),
    choose=of_square("determinant_of", results=2, option=True),
    jvp=[_slogdet_jvp],
    cases=[Case(spread(3, 3)), Case(spread(2, 2, 2))],
    doc="The sign of the determinant and the logarithm of its magnitude.",
)


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def slogdet(x: Any, /) -> SlogdetResult:
    """The sign of each determinant and the logarithm of its magnitude, which does not overflow."""
    return SlogdetResult(*_slogdet(x))


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
