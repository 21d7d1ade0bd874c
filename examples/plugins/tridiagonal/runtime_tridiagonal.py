"""A tridiagonal solve in linear time: an op with a shape rule of its own."""

from typing import Any

import numpy as np
from scipy import linalg

from runtime.plugin import Case, Op, Spec, Tensor, common_dtype, custom, hookimpl, require


def _shape(lower: Spec, diagonal: Spec, upper: Spec, b: Spec) -> Spec:
    shapes = (lower.shape, diagonal.shape, upper.shape, b.shape)
    message = "expected the shapes (n - 1,), (n,), (n - 1,) and (n,), got {}"
    require(all(len(shape) == 1 for shape in shapes), message, shapes)
    # Under jit a size may be unknown; `require` then checks it at each call.
    (n,) = diagonal.shape
    for (size,), expected in zip(shapes, (n - 1, n, n - 1, n)):
        require(size == expected, message, shapes)
    return Spec((n,), b.dtype)


def _kernel(
    lower: np.ndarray, diagonal: np.ndarray, upper: np.ndarray, b: np.ndarray
) -> np.ndarray:
    bands = np.stack([np.pad(upper, (1, 0)), diagonal, np.pad(lower, (0, 1))])
    return linalg.solve_banded((1, 1), bands, b, check_finite=False)


def _on_gpu(lower: Any, diagonal: Any, upper: Any, b: Any) -> Any:
    """The same on CuPy arrays. Importing CuPy here keeps it optional."""
    from cupyx.scipy.sparse import diags
    from cupyx.scipy.sparse.linalg import spsolve

    if b.size <= 1:
        return b / diagonal
    return spsolve(diags([lower, diagonal, upper], [-1, 0, 1], format="csr"), b.copy())


def _vjp(
    g: Tensor,
    wanted: tuple[bool, ...],
    lower: Tensor,
    diagonal: Tensor,
    upper: Tensor,
    b: Tensor,
    x: Tensor,
) -> list[Tensor | None]:
    """One solve with the transposed matrix gives all four. Forward mode is derived from this."""
    y = solve_tridiagonal(upper, diagonal, lower, g)
    return [
        -y[1:] * x[:-1] if wanted[0] else None,
        -y * x if wanted[1] else None,
        -y[:-1] * x[1:] if wanted[2] else None,
        y,
    ]


def _dense(lower: np.ndarray, diagonal: np.ndarray, upper: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.linalg.solve(np.diag(lower, -1) + np.diag(diagonal) + np.diag(upper, 1), b)


solve_tridiagonal: Op = custom(
    "solve_tridiagonal",
    _kernel,
    _shape,
    vjp=_vjp,
    dtypes=["float32", "float64"],
    promote=common_dtype,
    cuda=_on_gpu,
    reference=_dense,
    domain=[(-1, 1), (3, 5), (-1, 1), (-2, 2)],  # a dominant diagonal, so never singular
    cases=[Case((4,), (5,), (4,), (5,)), Case((0,), (1,), (0,), (1,))],
    doc="The x with A @ x == b, where A has the bands `lower`, `diagonal` and `upper`.",
)


@hookimpl
def runtime_ops() -> list[Op]:
    return [solve_tridiagonal]
