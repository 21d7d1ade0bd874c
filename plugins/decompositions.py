"""Eigenvalue, singular value and QR decompositions, with their derivatives.

Where eigenvalues or singular values coincide, the vectors have no derivative, and the rules give
infinities or NaN rather than a wrong number.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    DType,
    Op,
    Spec,
    Tensor,
    as_tensor,
    derive,
    hookimpl,
    ops_in,
    promote_types,
    replayed,
    same_shape,
)

from .matrices import (
    adjoint,
    as_matrices,
    diagonals,
    hermitian_part,
    identity_like,
    lower_half,
    matrix_op,
    matrix_sizes,
    positive_definite,
    spread,
    square_sizes,
)
from .matrix_plans import by_lapack, for_qr
from .promotion import real_dtype
from .solving import solve, solve_triangular

__all__ = ["eig", "eigh", "eigvals", "eigvalsh", "qr", "svd", "svdvals"]

Pair = tuple[Tensor, Tensor]
_VALUES_ALONE: list[Op] = []


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def _inverse_gaps(values: Tensor) -> Tensor:
    """1 / (values[j] - values[i]) at (i, j), and 0 on the diagonal."""
    on_diagonal = identity_like(values, rt.bool)
    return rt.where(on_diagonal, 0, 1 / (values[..., None, :] - values[..., None]))


def _turn(entry: Tensor, slope: Tensor) -> Tensor:
    """The rate at which vectors must turn for one real `entry` of each to stay real, as in LAPACK.

    Where that entry all but vanishes, the phase is arbitrary, and we do not turn.
    """
    entry = rt.real(entry)
    clear = abs(entry) > float(np.finfo(entry.dtype).eps) ** (1 / 3)
    return -1j * rt.where(clear, rt.imag(slope) / entry, 0)


def _completed(basis: Tensor, slope: Tensor) -> Tensor:
    """The slope of a square unitary matrix from that of its first columns; the rest follow them."""
    if same_shape(basis.shape, slope.shape):
        return slope
    first, rest = rt.split(basis, [slope.shape[-1]], -1)
    return rt.concat([slope, -first @ (adjoint(slope) @ rest)], -1)


def _values_alone(
    name: str, full: Callable[[Tensor], Any], position: int, kernel: Any, **record: Any
) -> Callable[[Any], Tensor]:
    """A function for one result of `full`, which computes the others only to differentiate."""

    def jvp(t: Tensor, a: Tensor, out: Tensor) -> Tensor:
        return rt.jvp(lambda a: full(a)[position], (a,), (t,))[1]

    op = matrix_op(name, kernel, jvp=[jvp], doc=f"The kernel of `rt.linalg.{name}`.", **record)
    _VALUES_ALONE.append(op)
    return lambda x: full(x)[position] if as_tensor(x).requires_grad else op(x)


def _eigh_spec(a: Spec) -> tuple[Spec, Spec]:
    stack, n = square_sizes(a)
    return Spec((*stack, n), real_dtype(a.dtype)), Spec((*stack, n, n), a.dtype)


@replayed
def _eigh_jvp(t: Tensor, a: Tensor, out: Pair) -> Pair:
    values, vectors = out
    moved = hermitian_part(t) @ vectors
    slope = vectors @ (adjoint(vectors) @ moved * _inverse_gaps(values))
    if a.dtype.kind == "c":
        slope = slope + vectors * _turn(vectors[..., :1, :], slope[..., :1, :])
    return rt.real(rt.vecdot(vectors, moved, axis=-2)), slope


_FREE = {"cuda": "the order and the signs of the vectors are the library's choice"}
_HERMITIAN = [Case(positive_definite(3, 3)), Case(positive_definite(2, 2, 2))]
_eigh = matrix_op(
    "eigh",
    lambda xp, a: tuple(xp.linalg.eigh(a)),
    _eigh_spec,
    choose=lambda a: by_lapack("eigh_lo", a),
    jvp=[_eigh_jvp],
    skip=_FREE,
    reference=lambda a: tuple(np.linalg.eigh((a + a.conj().mT) / 2)),
    cases=_HERMITIAN,
    doc="The eigenvalues and eigenvectors of a Hermitian matrix, given by its lower triangle.",
)
_eigvalsh = _values_alone(
    "eigvalsh",
    _eigh,
    0,
    lambda xp, a: xp.linalg.eigvalsh(a),
    shape=lambda a: _eigh_spec(a)[0],
    choose=lambda a: by_lapack("eigvalsh_lo", a),
    reference=lambda a: np.linalg.eigvalsh((a + a.conj().mT) / 2),
    cases=_HERMITIAN,
)


def _lower(name: str, x: Any, triangle: str) -> Any:
    if triangle not in ("L", "U"):
        raise ValueError(f"{name}: UPLO is {triangle!r}; expected 'L' or 'U'")
    return x if triangle == "L" else adjoint(as_matrices(name, x))


def eigh(x: Any, /, UPLO: Literal["L", "U"] = "L") -> EigResult:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns.

    Only one triangle is read, and the gradient is Hermitian.
    """
    return EigResult(*_eigh(_lower("eigh", x, UPLO)))


def eigvalsh(x: Any, /, UPLO: Literal["L", "U"] = "L") -> Tensor:
    """The eigenvalues that `eigh` gives."""
    return _eigvalsh(_lower("eigvalsh", x, UPLO))


def _complex(dtype: DType) -> DType:
    return promote_types(dtype, rt.complex64)


def _as_complex(xp: Any, array: Any) -> Any:
    return array.astype(xp.promote_types(array.dtype, "complex64"), copy=False)


def _eig_spec(a: Spec) -> tuple[Spec, ...]:
    return tuple([Spec(spec.shape, _complex(a.dtype)) for spec in _eigh_spec(a)])


@replayed
def _eig_jvp(t: Tensor, a: Tensor, out: Pair) -> Pair:
    """Each vector keeps length 1, and its largest entry stays real."""
    values, vectors = out
    rotated = solve(vectors, t @ vectors)
    slope = vectors @ (rotated * _inverse_gaps(values))
    growth = rt.real(rt.vecdot(vectors, slope, axis=-2))[..., None, :]
    # Entries may tie in size, and then the real one is the one that was chosen.
    largest = rt.argmax(abs(rt.real(vectors)), axis=-2, keepdims=True)
    turn = _turn(*[rt.take_along_axis(x, largest, axis=-2) for x in (vectors, slope)])
    return diagonals(rotated), slope + vectors * (turn - growth)


_SQUARE = [Case(spread(3, 3)), Case(spread(2, 2, 2))]
_eig = matrix_op(
    "eig",
    lambda xp, a: tuple([_as_complex(xp, part) for part in xp.linalg.eig(a)]),
    _eig_spec,
    # In single precision, LAPACK may give the vectors other signs than NumPy's.
    choose=lambda a: by_lapack("eig", a) if a.dtype.char in "dD" else None,
    jvp=[_eig_jvp],
    skip=_FREE,
    cases=_SQUARE,
    doc="The eigenvalues and right eigenvectors, always complex.",
)
_eigvals = _values_alone(
    "eigvals",
    _eig,
    0,
    lambda xp, a: _as_complex(xp, xp.linalg.eigvals(a)),
    skip=_FREE,
    shape=lambda a: _eig_spec(a)[0],
    choose=lambda a: by_lapack("eigvals", a),
    cases=_SQUARE,
)


def eig(x: Any, /) -> EigResult:
    """The eigenvalues of each matrix, and its right eigenvectors as columns. Both are complex."""
    return EigResult(*_eig(x))


def eigvals(x: Any, /) -> Tensor:
    """The eigenvalues that `eig` gives."""
    return _eigvals(x)


def _qr_spec(a: Spec, mode: str) -> tuple[Spec, Spec]:
    stack, m, n = matrix_sizes(a)
    k = m if mode == "complete" or m is n else derive(min, m, n)
    return Spec((*stack, m, k), a.dtype), Spec((*stack, k, n), a.dtype)


@replayed
def _qr_jvp(t: Tensor, a: Tensor, out: Pair, mode: str) -> Pair:
    k = derive(min, *a.shape[-2:])
    q, r = out[0][..., :k], out[1][..., :k]
    moved = solve_triangular(r[..., :k, :], t[..., :k].mT, "T").mT
    rotated = adjoint(q) @ moved
    lower = lower_half(rotated)
    slope = _completed(out[0], moved + q @ (lower - adjoint(lower) - rotated))
    return slope, rt.triu(adjoint(slope) @ a + adjoint(out[0]) @ t)


_qr = matrix_op(
    "qr",
    lambda xp, a, mode: tuple(xp.linalg.qr(a, mode)),
    _qr_spec,
    choose=for_qr,
    jvp=[_qr_jvp],
    skip=_FREE,
    cases=[
        Case(spread(4, 2), mode="reduced"),
        Case(spread(2, 2, 3), mode="reduced"),
        Case(spread(3, 3), mode="complete"),
    ],
    doc="A matrix as the product of one with orthonormal columns and an upper triangular one.",
)


@replayed
def qr(x: Any, /, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Q with orthonormal columns and upper triangular R, such that Q @ R = x.

    Q is square if `mode` is "complete". The derivative needs independent leading columns.
    """
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: mode is {mode!r}; expected 'reduced' or 'complete'")
    return QRResult(*_qr(x, mode=mode))


def _svd_spec(a: Spec, full: bool) -> tuple[Spec, Spec, Spec]:
    stack, m, n = matrix_sizes(a)
    k = m if m is n else derive(min, m, n)
    u, vh = ((*stack, m, m), (*stack, n, n)) if full else ((*stack, m, k), (*stack, k, n))
    return Spec(u, a.dtype), Spec((*stack, k), real_dtype(a.dtype)), Spec(vh, a.dtype)


def _outside_span(moved: Tensor, basis: Tensor, rotated: Tensor, s: Tensor) -> Any:
    """The part of singular vectors' slope that leaves their span; none if they span everything."""
    spare = basis.shape[-2] - basis.shape[-1]
    if type(spare) is int and spare == 0:
        return 0
    has_room = rt.asarray(spare, device=s.device) > 0
    return (moved - basis @ rotated) * rt.where(has_room, 1 / s, 0)[..., None, :]


@replayed
def _svd_jvp(t: Tensor, a: Tensor, out: Any, full: bool) -> tuple[Tensor, Tensor, Tensor]:
    s = out[1]
    u, v = out[0][..., : s.shape[-1]], adjoint(out[2])[..., : s.shape[-1]]
    moved = t @ v
    rotated = adjoint(u) @ moved
    inverse_sums = 1 / (s[..., None, :] + s[..., None])
    if a.dtype.kind != "c":  # the diagonal is not needed, and is infinite where s is 0
        inverse_sums = rt.where(identity_like(s, rt.bool), 0, inverse_sums)
    even = hermitian_part(rotated)
    shared, opposed = even * _inverse_gaps(s), (rotated - even) * inverse_sums
    du = u @ (shared + opposed) + _outside_span(moved, u, rotated, s)
    dv = v @ (shared - opposed) + _outside_span(adjoint(t) @ u, v, adjoint(rotated), s)
    if a.dtype.kind == "c":
        is_wide = rt.asarray(a.shape[-1] - a.shape[-2], device=a.device) > 0
        firsts = [rt.where(is_wide, x[..., :1, :], y[..., :1, :]) for x, y in ((u, v), (du, dv))]
        turn = _turn(*firsts)
        du, dv = du + u * turn, dv + v * turn
    dvh = adjoint(_completed(adjoint(out[2]), dv))
    return _completed(out[0], du), rt.real(rt.vecdot(u, moved, axis=-2)), dvh


_svd = matrix_op(
    "svd",
    lambda xp, a, full: tuple(xp.linalg.svd(a, full)),
    _svd_spec,
    choose=lambda a, full: by_lapack("svd_f" if full else "svd_s", a),
    jvp=[_svd_jvp],
    skip=_FREE,
    cases=[
        Case(spread(4, 2), full=False),
        Case(spread(2, 2, 3), full=False),
        Case(spread(3, 3), full=True),
    ],
    doc="The singular value decomposition.",
)
_svdvals = _values_alone(
    "svdvals",
    lambda a: _svd(a, full=False),
    1,
    lambda xp, a: xp.linalg.svd(a, False, False),
    shape=lambda a: _svd_spec(a, False)[1],
    choose=lambda a: by_lapack("svd", a),
    cases=[Case(spread(4, 2)), Case(spread(2, 2, 3))],
)


@replayed
def svd(x: Any, /, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """U, descending singular values S, and Vh. With `full_matrices`, U and Vh are square.

    Without `compute_uv`, S alone.
    """
    return SVDResult(*_svd(x, full=bool(full_matrices))) if compute_uv else svdvals(x)


def svdvals(x: Any, /) -> Tensor:
    """The singular values that `svd` gives."""
    return _svdvals(x)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals()) + _VALUES_ALONE
