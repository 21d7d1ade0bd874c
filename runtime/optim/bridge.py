"""A function of a pytree as the NumPy functions of a vector that `scipy.optimize` calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import runtime as rt

from ..core import trees
from ..core.tensor import Tensor
from .checks import parameters
from .flat import ravel

Function = Callable[..., Any]


class Problem(NamedTuple):
    """What SciPy asks for, under its names, and `unravel` to turn a solution into parameters."""

    x0: np.ndarray
    fun: Function
    jac: Function
    hess: Function
    hessp: Function
    fun_and_jac: Function
    unravel: Function


def _to_numpy(x: Tensor) -> Any:
    """Float64 that SciPy may write into; a scalar for 0 dimensions."""
    return np.array(x.detach().to_device("cpu").astype(rt.float64))[()]


def for_scipy(f: Function, params: Any, *args: Any, jit: bool = True) -> Problem:
    """`f(params, *args)` and its derivatives, as NumPy functions of one float64 vector.

    If `f` gives a scalar, `jac` is its gradient, `hess(x)` its Hessian and `hessp(x, p)` that times
    `p`. Any other result is flattened into a vector of residuals or constraints: `jac` then is the
    Jacobian, and `hess` one Hessian per element. SciPy's own `args` follow those given here.
    Each function compiles at its first call, unless `jit` is False.
    """
    parameters("for_scipy", params)
    start, unravel = ravel(rt.stop_gradient(params))

    def fun(x: Tensor, *rest: Any) -> Tensor:
        y = f(unravel(x), *rest)
        is_scalar = trees.tree_is_leaf(y) and rt.asarray(y).ndim == 0
        return rt.asarray(y) if is_scalar else ravel(y)[0]

    def fun_and_jac(x: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
        y, pull = rt.vjp(lambda x: fun(x, *rest), x)
        if y.ndim == 0:
            return y, pull(1.0)[0]
        return y, (rt.jacfwd if y.size >= x.size else rt.jacrev)(fun)(x, *rest)

    def jac(x: Tensor, *rest: Any) -> Tensor:
        return fun_and_jac(x, *rest)[1]

    def hess(x: Tensor, *rest: Any) -> Tensor:
        return rt.hessian(fun)(x, *rest)

    def hessp(x: Tensor, p: Tensor, *rest: Any) -> Tensor:
        return rt.jvp(lambda x: rt.grad(fun)(x, *rest), (x,), (p,))[1]

    def for_numpy(function: Function, count: int = 1) -> Function:
        """`function`, whose first `count` arguments are vectors like `x0`."""
        compiled = rt.jit(function) if jit else function

        def call(*given: Any) -> Any:
            vectors = [rt.asarray(v, rt.float64, device=start.device) for v in given[:count]]
            for v in vectors:
                if v.shape != start.shape:
                    raise ValueError(f"for_scipy: expected shape {start.shape}, got {v.shape}")
            return trees.tree_map(_to_numpy, compiled(*vectors, *args, *given[count:]))

        return call

    return Problem(
        _to_numpy(start),
        for_numpy(fun),
        for_numpy(jac),
        for_numpy(hess),
        for_numpy(hessp, 2),
        for_numpy(fun_and_jac),
        unravel,
    )
