"""Which compiled loop serves an op on matrices: one of our own, or NumPy's around LAPACK."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy.linalg import _umath_linalg

from runtime.plugin import NativeLibrary, Problem, Spec

from .contracting import PRODUCTS
from .native import factors, lapack

Choose = Callable[..., Problem | None]

_ROWS = NativeLibrary("runtime_plugins.native.factors")
_LOOPS = dict(zip("fd", zip(PRODUCTS.tiles, _ROWS.copy_block, _ROWS.eliminate_row)))
PANEL, PRODUCT_WORKSPACE = factors.ROOM
TINY = 6  # rows so short are faster without vectors
# A larger matrix is left to `numpy.linalg`, where LAPACK has all the threads of its BLAS.
LARGEST_FOR_ONE_THREAD = 512


def _own(
    function: str, operands: int, a: Spec, width: int, scratch: int, *options: bool
) -> Problem | None:
    """The first result has `width` columns, and `scratch` counts numbers."""
    if a.dtype.char not in _LOOPS:
        return None
    (rows, columns), item, exported = a.shape[-2:], a.dtype.itemsize, factors.__pyx_capi__
    product, copy, eliminate = _LOOPS[a.dtype.char]
    loops = product, copy, eliminate if max(rows, columns, width) > TINY else 0
    arguments = exported[function], *loops, operands, item, rows, columns, width
    work = 1000 + rows * columns * (100 + width * item // 8)
    workspace = PRODUCT_WORKSPACE + (scratch + PANEL * max(rows, columns)) * item
    return Problem(exported["for_each"], range(a.ndim - 2), (*arguments, *options), work, workspace)


def of_square(function: str, results: int = 1, option: bool = False) -> Choose:
    """For a function that factors a copy of its one operand."""

    def choose(a: Spec, *more: Spec) -> Problem | None:
        n = a.shape[-1]
        return None if more else _own(function, 1 + results, a, n, n * n + n, option)

    return choose


def for_lu(a: Spec) -> Problem | None:
    return _own("lu_of", 2, a, a.shape[-1], 0)


def for_solve(a: Spec, b: Spec, *lu: Spec, transposed: bool = False) -> Problem | None:
    return _own("solve_of", 4, a, b.shape[-1], 0, transposed) if lu else by_lapack("solve", a, b)


def for_solve_triangular(a: Spec, b: Spec, lower: bool, unit: bool) -> Problem | None:
    return _own("triangular_solve_of", 3, a, b.shape[-1], 0, lower, unit)


def for_qr(a: Spec, mode: str) -> Problem | None:
    m, n = a.shape[-2:]
    return _own(
        "qr_of", 3, a, m if mode == "complete" else min(m, n), (m + PANEL) * min(m, n) + m * n
    )


def for_pinv(a: Spec, rtol: Spec) -> Problem | None:
    (m, n), k = a.shape[-2:], min(a.shape[-2:])
    scratch = 4 * m * n + (k + PANEL) * k
    return _own("pseudo_inverse_of", 3, a, m, scratch) if rtol.shape == a.shape[:-2] else None


def by_lapack(name: str, a: Spec, *b: Spec) -> Problem | None:
    """`name` is one of the generalised ufuncs behind `numpy.linalg`, which are not public."""
    gufunc: Any = getattr(_umath_linalg, name, None)
    found = gufunc and lapack.entry(gufunc, a.dtype.char)
    (m, n), width = a.shape[-2:], (b[0] if b else a).shape[-1]
    if not found or max(m, n, width) > LARGEST_FOR_ONE_THREAD:
        return None
    parts = 2 if a.dtype.kind == "c" else 1
    arguments = *found, gufunc.nargs, a.dtype.itemsize // parts, parts, m, n, width
    work = 10_000 + m * max(n, width) * (1000 + 10 * min(m, n))
    loop = lapack.__pyx_capi__["for_each"]
    return Problem(loop, range(a.ndim - 2), arguments, work, uses_blas=True)
