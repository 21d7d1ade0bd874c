"""Linear layers, dropout, gated units, and softmax with PyTorch's arguments, for `rt.nn`."""

from __future__ import annotations

from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Tensor,
    as_tensor,
    composite,
    fused,
    hookimpl,
    ops_in,
    public_composite,
    replayed,
    snapshot,
)

from . import softmax as special
from .activations import silu
from .axes import Axes
from .expecting import expect
from .logistic import sigmoid
from .promotion import in_full_precision
from .random import Generator, shared

__all__ = ["dropout", "glu", "linear", "log_softmax", "softmax", "swiglu"]


@replayed
def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """input @ weight.T + bias, for a weight of shape (outputs, inputs)."""
    product = rt.matmul(input, rt.transpose(weight))
    return product if bias is None else product + bias


@replayed
def softmax(input: Any, dim: Axes = -1, dtype: Any = None, *, axis: Axes = None) -> Tensor:
    """`rt.special.softmax` over `dim` (or `axis`), after casting to `dtype`."""
    return special.softmax(rt.asarray(input, dtype), dim if axis is None else axis)


@replayed
def log_softmax(input: Any, dim: Axes = -1, dtype: Any = None, *, axis: Axes = None) -> Tensor:
    """`rt.special.log_softmax` over `dim` (or `axis`), after casting to `dtype`."""
    return special.log_softmax(rt.asarray(input, dtype), dim if axis is None else axis)


@in_full_precision
def _gated(x: Tensor, dim: int) -> Tensor:
    value, gate = rt.split(x, 2, dim)
    return value * sigmoid(gate)


@fused
@public_composite(
    "input",
    reference=lambda x: np.split(x, 2, -1)[0] / (1 + np.exp(-np.split(x, 2, -1)[1])),
    cases=[Case((3, 4))],
)
def glu(input: Any, dim: int = -1) -> Tensor:
    """The first half of `input` along `dim`, times the sigmoid of the second."""
    return _gated(input, dim)


@fused
@public_composite(
    "x", "y", reference=lambda x, y: x / (1 + np.exp(-x)) * y, cases=[Case((2, 3), (2, 3))]
)
def swiglu(x: Any, y: Any = None) -> Tensor:
    """silu(x) * y. Without `y`, they are the two halves of the last axis of `x`."""
    x, y = rt.split(x, 2, -1) if y is None else (x, y)
    return silu(x) * y


_dropout = composite(
    "dropout",
    lambda x, noise, p: rt.where(noise >= p, x / (1 - p), 0),
    reference=lambda x, noise, p: np.where(noise >= p, x / (1 - p), 0),
    cases=[Case((2, 3), np.linspace(0, 0.9, 6).reshape(2, 3), 0.25)],
    doc="x / (1 - p) where the uniform `noise` is at least p, and 0 elsewhere.",
)


def dropout(
    input: Any, p: Any = 0.5, training: bool = True, *, rng: Generator | None = None
) -> Tensor:
    """In training, each element is 0 with probability `p`, and the rest are divided by 1 - p.

    Without `rng` it draws from a shared generator, which `rt.random.seed` restarts.
    """
    x = as_tensor(input)
    expect((p >= 0) & (p <= 1), "dropout: p must be a probability, from 0 to 1")
    if not training:
        return snapshot(x)
    if not isinstance(rng, Generator | None):
        raise TypeError(f"dropout: rng must come from rt.random.default_rng, got {rng!r:.60}")
    noise = (rng or shared).random(x.shape, device=x.device)
    return _dropout(x, noise, p.item() if isinstance(p, np.generic) else p)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
