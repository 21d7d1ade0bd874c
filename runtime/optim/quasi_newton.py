"""L-BFGS on one flat vector.

The two-loop recursion is written as matrix products, so an iteration is a handful of ops however
long the history. The rows of S are the latest moves and those of Y the changes of the gradient,
each pair scaled so that s . y = 1. The loops then are solves with R, whose entry (i, j) is
s_i . y_j where pair i is no newer than pair j, and 0 elsewhere. The inverse of R is kept instead:
a new pair adds a column to it, and dropping the oldest removes a row and a column. Pairs take
turns in a ring of slots, and an empty slot is all zeros.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import runtime as rt

from ..core.graph import current_trace
from ..core.tensor import Tensor
from .checks import in_range, parameters
from .first_order import State
from .flat import ravel
from .line_search import Trial, strong_wolfe

NOISE = 1000  # how far rounding may move a loss, in units of its last place
PATIENCE = 20  # steps without a new lowest loss, after which only noise is being followed

Reason = Literal["gradient", "stalled", "steps", "callback"]
Evaluate = Callable[[Tensor], tuple[Tensor, Tensor]]


class Result(NamedTuple):
    """Where `lbfgs` ended, and why: the gradient met the tolerance, nothing lower could be found
    (as happens at a minimum, within rounding), the steps ran out, or the callback said so."""

    params: Any
    loss: float
    steps: int
    evaluations: int
    reason: Reason
    state: State


def empty_state(x: Tensor, history: int) -> State:
    in_range("lbfgs", 1, history=history)
    zero = rt.zeros((), x.dtype, device=x.device)  # broadcast, it takes no memory until written
    return {
        "pairs": rt.asarray(0),
        "scale": rt.asarray(1.0),
        "moves": rt.broadcast_to(zero, (history, x.size)),
        "changes": rt.broadcast_to(zero, (history, x.size)),
        "inverse": rt.broadcast_to(zero, (history, history)),
    }


class _Curvature:
    """The estimate of the inverse Hessian."""

    def __init__(self, state: State) -> None:
        self.pairs, self.scale = int(state["pairs"]), float(state["scale"])
        self.moves, self.changes, self.inverse = (
            copy.copy(state[key]) for key in ("moves", "changes", "inverse")
        )

    def state(self) -> State:
        return {key: rt.asarray(value) for key, value in vars(self).items()}

    def times(self, gradient: Tensor) -> Tensor:
        first = self.inverse @ (self.moves @ gradient)
        middle = self.scale * (gradient - first @ self.changes)
        second = (first - self.changes @ middle) @ self.inverse
        return middle + second @ self.moves

    def learn(self, move: Tensor, change: Tensor) -> None:
        curvature, square = _dot(move, change), _dot(change, change)
        if not (0 < curvature < math.inf and 0 < square < math.inf):
            return
        slot, weight = self.pairs % len(self.moves), curvature**-0.5
        change = weight * change
        self.moves[slot], self.changes[slot], self.inverse[slot] = weight * move, change, 0
        self.inverse[:, slot] = 0
        self.inverse[:, slot] = -(self.inverse @ (self.moves @ change))
        self.inverse[slot, slot] = 1
        self.pairs, self.scale = self.pairs + 1, curvature / square


def _dot(a: Tensor, b: Tensor) -> float:
    return float(a.astype(rt.float64) @ b.astype(rt.float64))


class _Descent:
    """The current point, and the step from it to a lower one."""

    def __init__(self, evaluate: Evaluate, x: Tensor, state: State) -> None:
        self.evaluate, self.curvature, self.evaluations = evaluate, _Curvature(state), 1
        loss, self.gradient = evaluate(x)
        self.x, self.loss = x, float(loss)
        self.noise = NOISE * rt.finfo(x.dtype).eps

    def step(self) -> bool:
        """Whether a lower point was found, if need be after forgetting the history."""
        if self.curvature.pairs and self.search(-self.curvature.times(self.gradient)):
            return True
        # Without a history nothing tells the scale, so the first trial moves by a unit length.
        direction = self.gradient / -rt.max(rt.abs(self.gradient))
        kept = self.curvature
        self.curvature = _Curvature(empty_state(self.x, len(kept.moves)))
        if self.search(direction * _dot(direction, direction) ** -0.5):
            return True
        self.curvature = kept
        return False

    def search(self, direction: Tensor) -> bool:
        def along(length: float) -> Trial:
            self.evaluations += 1
            x = self.x + length * direction
            loss, gradient = self.evaluate(x)
            return Trial(length, float(loss), _dot(gradient, direction), (x, gradient))

        start = Trial(0.0, self.loss, _dot(self.gradient, direction))
        found = (
            strong_wolfe(along, start, self.noise * abs(self.loss)) if start.slope < 0 else start
        )
        if found is start:
            return False
        x, gradient = found.point
        self.curvature.learn(x - self.x, gradient - self.gradient)
        self.x, self.loss, self.gradient = x, found.value, gradient
        return True


def descend(
    evaluate: Evaluate, x: Tensor, state: State, steps: int, tolerance: float, callback: Any = None
) -> Result:
    """L-BFGS from the vector `x`, given a function that returns the loss and its gradient."""
    in_range("lbfgs", steps=steps, tolerance=tolerance)
    if current_trace() is not None:
        raise TypeError("lbfgs: the line search branches on values, so call it outside rt.jit")
    if state["moves"].shape[1:] != x.shape or state["moves"].dtype is not x.dtype:
        raise ValueError(
            f"lbfgs: the state is for {state['moves'].shape[1]} numbers of {state['moves'].dtype}, "
            f"and the parameters are {x.size} of {x.dtype}"
        )
    descent, taken = _Descent(evaluate, x, state), 0
    reason: Reason | None = None
    if not math.isfinite(descent.loss + float(rt.max(rt.abs(descent.gradient)))):
        raise FloatingPointError(
            f"lbfgs: the loss ({descent.loss}) and its gradient must be finite at the start; "
            "rt.detect_nans() finds where a NaN comes from"
        )
    lowest, lowered_at = descent.loss, 0
    while reason is None:
        if float(rt.max(rt.abs(descent.gradient))) <= tolerance:
            reason = "gradient"
        elif taken >= steps:
            reason = "steps"
        elif taken - lowered_at >= PATIENCE or not descent.step():
            reason = "stalled"
        else:
            taken += 1
            if descent.loss < lowest:
                lowest, lowered_at = descent.loss, taken
            if callback is not None:
                try:
                    callback(descent.x, descent.loss)
                except StopIteration:
                    reason = "callback"
    state = descent.curvature.state()
    return Result(descent.x, descent.loss, taken, descent.evaluations, reason, state)


def lbfgs(
    loss: Callable[..., Tensor],
    params: Any,
    *args: Any,
    steps: int = 1000,
    history: int = 20,
    tolerance: float = 1e-9,
    callback: Callable[[Any, float], Any] | None = None,
    state: State | None = None,
    jit: bool = True,
) -> Result:
    """Minimise `loss(params, *args)` by L-BFGS with a strong-Wolfe line search.

    It ends after `steps` steps, or when no element of the gradient exceeds `tolerance`.
    `callback(params, loss)` runs after each step, and may raise StopIteration. The `state` of an
    earlier result resumes that run, with its history. The loss and its gradient are compiled
    together, unless `jit` is False.
    """
    parameters("lbfgs", params)
    x, unravel = ravel(rt.stop_gradient(params))

    def flat(x: Tensor, *args: Any) -> tuple[Tensor, Tensor]:
        value, grads = rt.value_and_grad(loss)(unravel(x), *args)
        return value.detach(), ravel(grads)[0].detach()

    evaluate: Any = rt.jit(flat) if jit else flat
    unpack = rt.jit(unravel)
    report = callback and (lambda x, value: callback(unpack(x), value))
    state = empty_state(x, history) if state is None else state
    result = descend(lambda x: evaluate(x, *args), x, state, steps, tolerance, report)
    return result._replace(params=unravel(result.params))
