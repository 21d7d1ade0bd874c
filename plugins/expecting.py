"""Checks of the arguments of user-facing functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import runtime as rt
from runtime.plugin import Tensor, has_value, require

from .axes import require_broadcast, require_same


def expect(holds: Any, message: str) -> None:
    """Check a parameter's value, unless it is being traced and so has none yet."""
    if isinstance(holds, Tensor):
        holds = not has_value(holds) or bool(rt.all(holds))
    require(holds, message)


def expect_real(name: str, x: Tensor) -> Tensor:
    if x.dtype.kind == "c":
        raise TypeError(f"{name}: expected real numbers, got {x.dtype}")
    return x


def expect_shape(name: str, role: str, x: Tensor, shape: Sequence[Any]) -> Tensor:
    message = "{}: expected {} of shape {}, got {}"
    require_same(x.shape, shape, message, name, role, tuple(shape), x.shape)
    return x


def expect_broadcast(name: str, role: str, x: Tensor, shape: tuple[Any, ...]) -> Tensor:
    """Check that `x` broadcasts to `shape`, and so cannot enlarge a result of that shape."""
    message = "{}: {} of shape {} does not broadcast to {}"
    require_broadcast(x.shape, shape, message, name, role, x.shape, shape)
    return x
