"""SGD, Adam and AdamW as pure functions of pytrees, with PyTorch's formulas and defaults."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import runtime as rt

from ..autodiff.leaves import matching
from ..core.dtypes import widened
from ..core.scripts import replayed
from ..core.tensor import Tensor
from .checks import in_range, parameters
from .clipping import clip_by_global_norm
from .schedules import Rate, rate_at

State = dict[str, Any]


@dataclass(frozen=True)
class Optimizer:
    """A first-order method, applied to each leaf of a pytree.

    `rule(param, grad, count, *kept)` gives the direction that is scaled by the rate and taken from
    `param`, followed by the new values of what the method keeps for that leaf, one per name in
    `keeps`. `count` is the number of this step, from 1, in float64. Any `settings` come first.
    """

    name: str
    rule: Callable[..., tuple[Tensor, ...]]
    keeps: tuple[str, ...]
    lr: Rate
    max_norm: float | None = None
    settings: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        if not callable(self.lr):
            in_range(self.name, lr=self.lr)
        if self.max_norm is not None:
            in_range(self.name, max_norm=self.max_norm)

    def init(self, params: Any) -> State:
        """The state before the first step: a dict of the step count and pytrees like `params`."""
        leaves, structure = parameters(self.name, params)
        state = {"step": rt.zeros((), rt.int64, device=leaves[0].device)}
        for key in self.keeps:
            state[key] = structure.unflatten([rt.zeros_like(x, widened(x.dtype)) for x in leaves])
        return state

    def step(self, params: Any, grads: Any, state: State) -> tuple[Any, State]:
        """The parameters and the state after one step. A gradient of None leaves its leaf alone."""
        leaves, structure = parameters(self.name, params)
        if not isinstance(state, dict) or state.keys() != {"step", *self.keeps}:
            raise TypeError(
                f"{self.name}: expected step(params, grads, state), with a state that began as "
                f"this optimiser's init(params); got the state {state!r:.60}"
            )
        if self.max_norm is not None:
            grads = clip_by_global_norm(grads, self.max_norm)
        try:
            columns = [structure.flatten_up_to(x) for x in (grads, *map(state.get, self.keeps))]
        except ValueError as error:
            raise ValueError(
                f"{self.name}: grads and state must have the structure of params: {error}"
            ) from None
        lr, count = rate_at(self.lr, state["step"]), state["step"] + 1
        method = self.name, self.rule, self.settings
        rows = [_updated(method, lr, count, *row) for row in zip(leaves, *columns)]
        params, *kept = [structure.unflatten(column) for column in zip(*rows)]
        return params, {"step": count, **dict(zip(self.keeps, kept))}


@replayed
def _updated(
    method: tuple[Any, ...], lr: Any, count: Tensor, param: Tensor, grad: Any, *kept: Tensor
) -> tuple[Tensor, ...]:
    """One leaf and what is kept for it, after a step. A built-in rule makes this one fused pass."""
    if grad is None:
        return param, *kept
    name, rule, settings = method
    # Halves are too coarse for a running mean, and Adam's epsilon is 0 in float16.
    dtype = widened(param.dtype)
    wide = param.astype(dtype)
    grad = matching(grad, wide, f"{name}: a gradient")
    state = [matching(x, wide, f"{name}: a state") for x in kept]
    direction, *new = rule(*settings, wide, grad, count.astype(rt.float64), *state)
    moved = wide - rt.asarray(lr, dtype, device=param.device) * direction
    return moved.astype(param.dtype), *new


def _decayed(x: Tensor, param: Tensor, weight_decay: Any) -> Tensor:
    return x + weight_decay * param if _is_set(weight_decay) else x


def _is_set(setting: Any) -> bool:
    return isinstance(setting, Tensor) or setting != 0


@replayed
def _sgd_rule(
    momentum: float, weight_decay: float, nesterov: bool, *operands: Tensor
) -> tuple[Tensor, ...]:
    param, grad, _, *kept = operands
    grad = _decayed(grad, param, weight_decay)
    if not kept:
        return (grad,)
    velocity = momentum * kept[0] + grad
    return grad + momentum * velocity if nesterov else velocity, velocity


def sgd(
    lr: Rate = 1e-3,
    momentum: float = 0.0,
    *,
    weight_decay: float = 0.0,
    nesterov: bool = False,
    max_norm: float | None = None,
) -> Optimizer:
    """Gradient descent. `lr` is a number or a schedule; `max_norm` clips the global norm first."""
    in_range("sgd", momentum=momentum, weight_decay=weight_decay)
    keeps = ("velocity",) if _is_set(momentum) else ()
    return Optimizer("sgd", _sgd_rule, keeps, lr, max_norm, (momentum, weight_decay, nesterov))


def _per_part(f: Callable[..., Tensor], *xs: Tensor) -> Tensor:
    """`f` of real tensors, or of the real and the imaginary parts apart."""
    if xs[0].dtype.kind != "c":
        return f(*xs)
    return f(*map(rt.real, xs)) + 1j * f(*map(rt.imag, xs))


@replayed
def _adam_rule(
    beta1: float, beta2: float, eps: float, coupled: float, decoupled: float, *operands: Tensor
) -> tuple[Tensor, ...]:
    param, grad, count, mean, square = operands
    grad = _decayed(grad, param, coupled)
    mean = beta1 * mean + (1 - beta1) * grad
    square = beta2 * square + (1 - beta2) * _per_part(lambda g: g * g, grad)
    unbias1, unbias2 = ((1 / (1 - beta**count)).astype(grad.dtype) for beta in (beta1, beta2))
    direction = _per_part(lambda m, v: m / (rt.sqrt(v) + eps), mean * unbias1, square * unbias2)
    return _decayed(direction, param, decoupled), mean, square


def _adam(
    name: str, lr: Rate, betas: Any, eps: float, coupled: float, decoupled: float, max_norm: Any
) -> Optimizer:
    if isinstance(betas, Real) or len(betas) != 2:
        raise TypeError(f"{name}: betas must be a pair, such as (0.9, 0.999), got {betas!r:.60}")
    beta1, beta2 = betas
    in_range(name, below=1, beta1=beta1, beta2=beta2)
    in_range(name, eps=eps, weight_decay=coupled + decoupled)
    settings = beta1, beta2, eps, coupled, decoupled
    return Optimizer(name, _adam_rule, ("mean", "mean_square"), lr, max_norm, settings)


def adam(
    lr: Rate = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.0,
    *,
    max_norm: float | None = None,
) -> Optimizer:
    """Adam. `lr` is a number or a schedule; `max_norm` clips the global norm first."""
    return _adam("adam", lr, betas, eps, weight_decay, 0.0, max_norm)


def adamw(
    lr: Rate = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.01,
    *,
    max_norm: float | None = None,
) -> Optimizer:
    """Adam whose weight decay shrinks the parameters directly, and not through the gradient."""
    return _adam("adamw", lr, betas, eps, 0.0, weight_decay, max_norm)
