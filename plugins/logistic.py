"""The logistic function, its integral and its inverse, under SciPy's names and PyTorch's."""

from __future__ import annotations

from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    NativeLibrary,
    Op,
    Tensor,
    elementwise,
    hookimpl,
    ops_in,
    replayed,
)

from .promotion import in_full_precision

__all__ = ["expit", "log_expit", "logit", "logsigmoid", "sigmoid", "softplus"]

_native = NativeLibrary("runtime_plugins.native.activations")

_sigmoid_slope = elementwise(
    "sigmoid_slope",
    _native.sigmoid_slope,
    [lambda x, out: rt.tanh(-0.5 * x) * out],
    reference=lambda x: 0.25 / np.cosh(x / 2) ** 2,
    doc="sigmoid(x) * sigmoid(-x).",
)
sigmoid = expit = elementwise(
    "sigmoid",
    _native.sigmoid,
    [lambda x, out: _sigmoid_slope(x)],
    reference=lambda x: 1 / (1 + np.exp(-x)),
    doc="1 / (1 + exp(-x)). Its derivatives stay accurate where it has saturated.",
)
_softplus = elementwise(
    "softplus",
    _native.softplus,
    [lambda x, out: sigmoid(x)],
    reference=lambda x: np.logaddexp(x, 0),
    doc="log(1 + exp(x)).",
)
logsigmoid = log_expit = elementwise(
    "logsigmoid",
    _native.logsigmoid,
    [lambda x, out: sigmoid(-x)],
    reference=lambda x: -np.logaddexp(-x, 0),
    doc="log(sigmoid(x)), accurate in both tails.",
)
logit = elementwise(
    "logit",
    _native.logit,
    [lambda x, out: rt.reciprocal(x * (1 - x))],
    domain=(0.1, 0.9),
    reference=lambda x: np.log(x / (1 - x)),
    doc="log(x / (1 - x)), the inverse of the logistic function.",
)


@replayed
@in_full_precision
def softplus(x: Tensor, /, beta: Any = 1, threshold: Any = None) -> Tensor:
    """log(1 + exp(beta * x)) / beta.

    It never overflows, so it needs no `threshold`. Given one, it is x where beta * x is above that.
    """
    smooth = (
        _softplus(x) if type(beta) in (int, float) and beta == 1 else _softplus(beta * x) / beta
    )
    return smooth if threshold is None else rt.where(beta * x > threshold, x, smooth)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
