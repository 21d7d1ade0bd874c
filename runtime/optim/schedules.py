"""Learning rates as functions of the number of steps taken. They compile with the step."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import runtime as rt

from ..core.tensor import Tensor
from .checks import in_range

Schedule = Callable[[Any], Tensor]
Rate = float | Tensor | Schedule


def rate_at(lr: Rate, step: Any) -> Any:
    return lr(step) if callable(lr) else lr


def _progress(step: Any, steps: int) -> Tensor:
    return rt.minimum(rt.asarray(step) / steps, 1.0)


def linear_decay(lr: float, steps: int, final: float = 0.0) -> Schedule:
    """A straight line from `lr` to `final`, which it reaches after `steps` and then keeps."""
    in_range("linear_decay", 1, steps=steps)
    return lambda step: final + (lr - final) * (1 - _progress(step, steps))


def cosine_decay(lr: float, steps: int, final: float = 0.0) -> Schedule:
    """Half a cosine from `lr` to `final`, which it reaches after `steps` and then keeps."""
    in_range("cosine_decay", 1, steps=steps)
    return lambda step: final + (lr - final) * (1 + rt.cos(math.pi * _progress(step, steps))) / 2


def exponential_decay(lr: float, steps: int, factor: float) -> Schedule:
    """`lr`, smoothly multiplied by `factor` in every `steps` steps."""
    in_range("exponential_decay", 1, steps=steps)
    in_range("exponential_decay", factor=factor)
    return lambda step: lr * factor ** (rt.asarray(step) / steps)


def piecewise_constant(rates: Sequence[float], boundaries: Sequence[int]) -> Schedule:
    """`rates[0]` at first, and `rates[i + 1]` once `boundaries[i]` steps are taken."""
    if len(rates) != len(boundaries) + 1 or list(boundaries) != sorted(boundaries):
        raise ValueError(
            "piecewise_constant: expected ascending boundaries, one fewer than rates; "
            f"got rates {rates} and boundaries {boundaries}"
        )

    def schedule(step: Any) -> Tensor:
        step = rt.asarray(step)
        rate = rt.full_like(step, rates[0], rt.float64)
        for boundary, later in zip(boundaries, rates[1:]):
            rate = rt.where(step >= boundary, later, rate)
        return rate

    return schedule


def warmup(lr: Rate, steps: int) -> Schedule:
    """A straight rise over `steps` steps, after which the rate or schedule `lr` begins."""
    in_range("warmup", 1, steps=steps)
    return lambda step: _progress(step + 1, steps) * rate_at(lr, rt.maximum(step - steps, 0))
