"""What `rt.linalg` defines otherwise than NumPy's functions of the same name."""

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
)

from .matrices import as_matrices

__all__ = ["diagonal", "outer", "trace"]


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
