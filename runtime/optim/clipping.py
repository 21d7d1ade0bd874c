"""Limiting gradients, given as pytrees."""

from __future__ import annotations

from typing import Any

import runtime as rt

from ..core import trees
from ..core.dtypes import widened
from ..core.tensor import Tensor
from .checks import in_range


def global_norm(grads: Any) -> Tensor:
    """The Euclidean norm of all leaves together, in float64, where no float32 overflows."""
    wide = [rt.abs(g).astype(rt.float64) for g in trees.tree_leaves(grads)]
    return rt.sqrt(sum([rt.sum(g * g) for g in wide], 0.0))


def clip_by_global_norm(grads: Any, max_norm: float) -> Any:
    """`grads`, all scaled down by one factor if their global norm exceeds `max_norm`."""
    in_range("clip_by_global_norm", max_norm=max_norm)
    norm = global_norm(grads)
    factor = rt.where(norm > max_norm, max_norm / norm, 1.0)

    def scaled(leaf: Any) -> Tensor:
        g = rt.asarray(leaf)
        return (g * factor.astype(widened(g.dtype))).astype(g.dtype)

    return trees.tree_map(scaled, grads)


def clip_by_value(grads: Any, limit: float) -> Any:
    """`grads`, with each element kept within [-limit, limit]."""
    in_range("clip_by_value", limit=limit)
    return trees.tree_map(lambda g: rt.clip(g, -limit, limit), grads)
