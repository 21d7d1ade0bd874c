"""The same optimisers for leaves of the tape: they read `.grad` and update in place."""

from __future__ import annotations

from collections.abc import Callable, Iterator, ValuesView
from typing import Any

import runtime as rt

from ..core import trees
from ..core.tensor import Tensor, assign
from .first_order import Optimizer, adam, adamw, sgd
from .flat import ravel
from .quasi_newton import descend, empty_state


def _overwrite(targets: Any, values: Any) -> None:
    with rt.no_grad():
        trees.tree_map(assign, targets, values)


class _OnTape:
    __slots__ = ("params",)  # so that `optimizer.lr = ...` raises, and is not silently ignored

    def __init__(self, params: Any) -> None:
        self.params = list(params) if isinstance(params, (Iterator, ValuesView)) else params
        leaves, name = trees.tree_leaves(self.params), type(self).__name__
        if not all(isinstance(x, Tensor) and x.is_leaf for x in leaves):
            raise TypeError(f"{name}: params must be a pytree of leaf tensors, got {params!r:.60}")
        if not any(x.requires_grad for x in leaves):
            raise ValueError(f"{name}: no parameter requires a gradient; call .requires_grad_()")
        if len(set(map(id, leaves))) < len(leaves):
            raise ValueError(f"{name}: a tensor occurs twice in params; list each once")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Set each parameter's `.grad` to None, or else each one that exists to zeros."""
        for x in trees.tree_leaves(self.params):
            x.grad = None if set_to_none or x.grad is None else rt.zeros_like(x)


class _FirstOrder(_OnTape):
    __slots__ = ("optimizer", "state")
    method: Callable[..., Optimizer]

    def __init__(self, params: Any, *settings: Any, **named: Any) -> None:
        super().__init__(params)
        self.optimizer = type(self).method(*settings, **named)
        self.state = self.optimizer.init(self.params)

    def step(self) -> None:
        """Update the parameters and `state` from each `.grad`. It works inside `rt.jit` too."""
        grads = trees.tree_map(lambda x: x.grad, self.params)
        with rt.no_grad():
            updated = self.optimizer.step(self.params, grads, self.state)
        _overwrite((self.params, self.state), updated)


class SGD(_FirstOrder):
    """`sgd` on leaves of the tape: `SGD(params, lr, momentum, ...)`."""

    __slots__ = ()
    method = sgd


class Adam(_FirstOrder):
    """`adam` on leaves of the tape: `Adam(params, lr, betas, eps, ...)`."""

    __slots__ = ()
    method = adam


class AdamW(_FirstOrder):
    """`adamw` on leaves of the tape: `AdamW(params, lr, betas, eps, ...)`."""

    __slots__ = ()
    method = adamw


class LBFGS(_OnTape):
    """`lbfgs` on leaves of the tape. Each call of `step` takes up to `steps` steps."""

    __slots__ = ("state", "steps", "tolerance")

    def __init__(
        self, params: Any, *, steps: int = 20, history: int = 20, tolerance: float = 1e-9
    ) -> None:
        super().__init__(params)
        self.steps, self.tolerance = steps, tolerance
        self.state = empty_state(ravel(self.params)[0], history)

    def step(self, closure: Callable[[], Tensor]) -> Tensor:
        """Descend, and return the last loss. `closure` calls `loss.backward()`, returns `loss`."""
        x, unravel = ravel(rt.stop_gradient(self.params))

        def evaluate(x: Tensor) -> tuple[Tensor, Tensor]:
            _overwrite(self.params, unravel(x))
            self.zero_grad()
            with rt.enable_grad():
                loss = closure()
            leaves = trees.tree_leaves(self.params)
            if not isinstance(loss, Tensor) or all(x.grad is None for x in leaves):
                raise TypeError("LBFGS: the closure must call loss.backward() and return the loss")
            grads = [rt.zeros_like(x) if x.grad is None else x.grad for x in leaves]
            return loss.detach(), ravel(grads)[0].detach()

        def accept(point: Tensor, loss: float) -> None:
            nonlocal x
            x = point

        try:
            result = descend(evaluate, x, self.state, self.steps, self.tolerance, accept)
            self.state = result.state
        finally:  # never leave the parameters at a trial of the line search
            _overwrite(self.params, unravel(x))
        return rt.asarray(result.loss)
