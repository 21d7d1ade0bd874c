"""A step length that meets the strong Wolfe conditions: bracket one, then close in on it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

DECREASE = 1e-4
CURVATURE = 0.9
MOST_TRIALS = 30


class Trial(NamedTuple):
    """The function and its slope at a distance along the line. `point` is the caller's."""

    length: float
    value: float
    slope: float
    point: Any = None


def _cubic_minimum(a: Trial, b: Trial) -> float:
    """Where the cubic through two trials has its minimum; NaN if it has none."""
    width = b.length - a.length
    bend = a.slope + b.slope - 3 * (b.value - a.value) / width
    discriminant = bend * bend - a.slope * b.slope
    root = math.copysign(math.sqrt(discriminant), width) if discriminant >= 0 else math.nan
    return b.length - width * (b.slope + root - bend) / (b.slope - a.slope + 2 * root or math.nan)


def _beyond(before: Trial, best: Trial) -> float:
    guess = _cubic_minimum(before, best)
    nearest, farthest = 2 * best.length, 10 * best.length
    return min(max(guess, nearest), farthest) if guess > best.length else farthest


def _between(best: Trial, other: Trial) -> float:
    width = other.length - best.length
    share = (_cubic_minimum(best, other) - best.length) / width
    # A tenth from either end keeps the bracket shrinking, and backs away fast from a NaN.
    return best.length + width * (min(share, 0.9) if share > 0.1 else 0.1)


def strong_wolfe(evaluate: Callable[[float], Trial], start: Trial, noise: float) -> Trial:
    """A trial that meets both conditions; failing that the best one, which may be `start`.

    The first trial has length 1. Where values differ by no more than `noise`, rounding hides which
    is lower, and the slopes alone decide, as in Hager and Zhang's approximate conditions.
    """
    best, other, length = start, None, 1.0
    for _ in range(MOST_TRIALS):
        before, trial = best, evaluate(length)
        promised = start.value + DECREASE * length * start.slope
        is_low = trial.value <= min(promised, best.value) or abs(trial.value - start.value) <= noise
        if not (is_low and math.isfinite(trial.value + trial.slope)):
            other = trial
        elif abs(trial.slope) <= -CURVATURE * start.slope:
            return trial
        else:
            if trial.slope * (length - best.length) >= 0:
                other = best
            best = trial
        length = _beyond(before, best) if other is None else _between(best, other)
        if other is not None and length in (best.length, other.length):
            break
    return best if best.value < start.value else start
