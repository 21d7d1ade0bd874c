"""Cross products, and the diagonals and traces of stacks of matrices."""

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
)

from .axes import from_end
from .matrices import as_matrices

__all__ = ["cross", "diagonal", "outer", "trace"]


@replayed
@public_composite(
    "x1", "x2", reference=np.linalg.cross, cases=[Case((2, 3), (3,)), Case((3, 2), (3, 1), axis=-2)]
)
def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    """The cross products of the 3-vectors along `axis`. The other axes broadcast."""
    a, b = as_tensor(x1), as_tensor(x2)
    axis = from_end("cross", axis, min(a.ndim, b.ndim))
    message = "cross: the shapes {} and {} must have size 3 along axis {}"
    require((a.shape[axis] == 3) & (b.shape[axis] == 3), message, a.shape, b.shape, axis)
    rest = [slice(None)] * (-axis - 1)
    (a0, a1, a2), (b0, b1, b2) = ([x[..., i, *rest] for i in range(3)] for x in (a, b))
    return rt.stack([a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0], axis)


@replayed
def diagonal(x: Any, /, *, offset: int = 0) -> Tensor:
    """A diagonal of each matrix; above the main one for a positive `offset`."""
    return rt.diagonal(as_matrices("diagonal", x), offset, axis1=-2, axis2=-1)


@replayed
@public_composite("x", reference=np.linalg.trace, cases=[Case((3, 3)), Case((2, 3, 4), offset=1)])
def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Tensor:
    """The sum of a diagonal of each matrix."""
    return rt.sum(diagonal(as_matrices("trace", x), offset=offset), -1, dtype)


@replayed
def outer(x1: Any, x2: Any, /) -> Tensor:
    """The outer product of two vectors."""
    a, b = as_tensor(x1), as_tensor(x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"outer: expected two vectors, got the shapes {a.shape} and {b.shape}")
    return rt.outer(a, b)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
