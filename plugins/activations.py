"""The activation functions of `rt.nn`. Arguments and slopes at kinks are those of PyTorch."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

import runtime as rt
from runtime.plugin import (
    FLOATS,
    Case,
    NativeLibrary,
    Op,
    Selected,
    Tensor,
    composite,
    elementwise,
    fused,
    hookimpl,
    ops_in,
)

from .logistic import sigmoid, softplus
from .piecewise import bounded
from .promotion import in_full_precision, inexact
from .references import from_scipy

__all__ = [
    "celu", "elu", "gelu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu",
    "mish", "relu", "relu6", "selu", "silu", "softshrink", "softsign",
]  # fmt: skip

_native = NativeLibrary("runtime_plugins.native.activations")
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_GELU_A, _GELU_B = math.sqrt(8 / math.pi), 0.044715 * math.sqrt(8 / math.pi)

relu = elementwise(
    "relu",
    _native.relu,
    [lambda x, out: Selected(out > 0)],
    reference=lambda x: np.maximum(x, 0),
    kinks=[(0.0, 0.0)],
    doc="max(x, 0), with slope 0 at 0.",
)
relu6 = elementwise(
    "relu6",
    _native.relu6,
    [lambda x, out: Selected((out > 0) & (out < 6))],
    domain=(-3, 9),
    reference=lambda x: np.clip(x, 0, 6),
    kinks=[(0.0, 0.0), (6.0, 0.0)],
    doc="min(max(x, 0), 6), with slope 0 at both kinks.",
)
hardsigmoid = elementwise(
    "hardsigmoid",
    _native.hardsigmoid,
    [lambda x, out: Selected(abs(x) < 3, 1 / 6)],
    promote=inexact,
    domain=(-4, 4),
    reference=lambda x: np.clip(x / 6 + 0.5, 0, 1),
    kinks=[(-3.0, 0.0), (3.0, 0.0)],
    doc="relu6(x + 3) / 6.",
)
hardswish = elementwise(
    "hardswish",
    _native.hardswish,
    [lambda x, out: Selected(~(x <= -3), rt.where(x >= 3, 1, x * (1 / 3) + 0.5))],
    promote=inexact,
    domain=(-4, 4),
    reference=lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    kinks=[(-3.0, 0.0), (0.0, 0.5), (3.0, 1.0)],
    doc="x * hardsigmoid(x).",
)
_leaky = elementwise(
    "leaky",
    _native.leaky,
    [lambda x, y, out: rt.where(x > 0, 1, y), lambda x, y, out: Selected(~(x > 0), x)],
    reference=lambda x, y: np.where(x > 0, x, x * y),
    doc="x where it is positive, and x * y elsewhere.",
)
_shrink = elementwise(
    "shrink",
    _native.shrink,
    [
        lambda x, y, out: Selected(~(abs(x) <= y)),
        lambda x, y, out: Selected(abs(x) > y, -rt.sign(x)),
    ],
    domain=[(-2, 2), (0.1, 1)],
    reference=lambda x, y: x - np.clip(x, -y, y),
    doc="x moved by y towards 0, and no further.",
)
softsign = elementwise(
    "softsign",
    _native.softsign,
    [lambda x, out: (1 + abs(x)) ** -2],
    reference=lambda x: x / (1 + abs(x)),
    doc="x / (1 + abs(x)).",
)

_silu_slope = elementwise(
    "silu_slope",
    _native.silu_slope,
    [lambda x, out: rt.ops.sigmoid_slope(x) * (2 + bounded(x, limit=1000) * rt.tanh(-0.5 * x))],
    reference=lambda x: 1 / (1 + np.exp(-x)) + x / (2 + 2 * np.cosh(x)),
    doc="The slope of silu.",
)
silu = elementwise(
    "silu",
    _native.silu,
    [lambda x, out: _silu_slope(x)],
    reference=lambda x: x / (1 + np.exp(-x)),
    doc="x * sigmoid(x).",
)


def _mish_curvature(x: Tensor, out: Tensor) -> Tensor:
    smooth, rising = softplus(x), sigmoid(x)
    bend = sigmoid(-x) - 2 * rt.tanh(smooth) * rising
    return rt.ops.sech2(smooth) * rising * (2 + bounded(x, limit=1000) * bend)


def _mish_slope_reference(x: np.ndarray) -> np.ndarray:
    gate = np.tanh(np.logaddexp(x, 0))
    return gate + x * (1 - gate**2) / (1 + np.exp(-x))


_mish_slope = elementwise(
    "mish_slope",
    _native.mish_slope,
    [_mish_curvature],
    reference=_mish_slope_reference,
    doc="The slope of mish.",
)
mish = elementwise(
    "mish",
    _native.mish,
    [lambda x, out: _mish_slope(x)],
    promote=inexact,
    reference=lambda x: x * np.tanh(np.logaddexp(x, 0)),
    doc="x * tanh(softplus(x)).",
)

_gelu_slope = elementwise(
    "gelu_slope",
    _native.gelu_slope,
    [lambda x, out: rt.ops.normal_density(x) * (2 - rt.square(bounded(x)))],
    reference=lambda x: from_scipy("ndtr")(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    doc="The slope of gelu.",
)
_gelu = elementwise(
    "gelu",
    _native.gelu,
    [lambda x, out: _gelu_slope(x)],
    reference=lambda x: x * from_scipy("ndtr")(x),
    doc="x * ndtr(x).",
)


def _cubic(x: Any) -> tuple[Any, Any]:
    """What the sigmoid in the approximate gelu is taken of, and its slope."""
    return x * (_GELU_A + _GELU_B * x**2), _GELU_A + 3 * _GELU_B * x**2


def _tanh_gelu_curvature(x: Tensor, out: Tensor) -> Tensor:
    u, slope = _cubic(x := bounded(x))
    bend = 6 * _GELU_B * x + slope**2 * rt.tanh(-0.5 * u)
    return rt.ops.sigmoid_slope(u) * (2 * slope + x * bend)


def _tanh_gelu_slope_reference(x: np.ndarray) -> np.ndarray:
    u, slope = _cubic(x)
    return 1 / (1 + np.exp(-u)) + x * slope / (2 + 2 * np.cosh(u))


_tanh_gelu_slope = elementwise(
    "tanh_gelu_slope",
    _native.tanh_gelu_slope,
    [_tanh_gelu_curvature],
    reference=_tanh_gelu_slope_reference,
    doc="The slope of tanh_gelu.",
)
_tanh_gelu = elementwise(
    "tanh_gelu",
    _native.tanh_gelu,
    [lambda x, out: _tanh_gelu_slope(x)],
    promote=inexact,
    reference=lambda x: x / (1 + np.exp(-_cubic(x)[0])),
    doc="x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2, which is close to gelu.",
)


def gelu(x: Any, /, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """x * ndtr(x), or its approximation by tanh."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate is {approximate!r}; expected 'none' or 'tanh'")
    return _gelu(x) if approximate == "none" else _tanh_gelu(x)


def _activation(
    reference: Callable[..., Any], *kinks: tuple[float, float]
) -> Callable[[Callable[..., Tensor]], Op]:
    """Make a composite of a function of one tensor. `reference` is for the default arguments."""
    return lambda function: composite(
        function.__name__,
        fused(in_full_precision(function)),
        dtypes=FLOATS,
        domain=(-4, 4),
        reference=reference,
        cases=[Case((2, 5))],
        kinks=kinks,
    )


@_activation(lambda x: np.maximum(x, 0.01 * x), (0.0, 0.01))
def leaky_relu(x: Tensor, negative_slope: Any = 0.01) -> Tensor:
    """x where it is positive, and negative_slope * x elsewhere."""
    return _leaky(x, negative_slope)


@_activation(lambda x: np.where(x > 0, x, np.expm1(x)), (0.0, 1.0))
def elu(x: Tensor, alpha: Any = 1.0) -> Tensor:
    """x where it is positive, and alpha * expm1(x) elsewhere."""
    return rt.where(x > 0, x, alpha * rt.expm1(x))


@_activation(lambda x: np.where(x > 0, x, np.expm1(x)), (0.0, 1.0))
def celu(x: Tensor, alpha: Any = 1.0) -> Tensor:
    """x where it is positive, and alpha * expm1(x / alpha) elsewhere."""
    return rt.where(x > 0, x, alpha * rt.expm1(x / alpha))


@_activation(lambda x: _SELU_SCALE * np.where(x > 0, x, _SELU_ALPHA * np.expm1(x)))
def selu(x: Tensor) -> Tensor:
    """elu, scaled so that it keeps a mean of 0 and a variance of 1."""
    return _SELU_SCALE * elu(x, _SELU_ALPHA)


@_activation(lambda x: np.clip(x, -1, 1), (-1.0, 0.0), (1.0, 0.0))
def hardtanh(x: Tensor, min_val: Any = -1.0, max_val: Any = 1.0) -> Tensor:
    """x limited to a range. Unlike `clip`, it has slope 0 on the bounds."""
    return rt.where(x <= min_val, min_val, rt.where(x >= max_val, max_val, x))


@_activation(lambda x: np.where(abs(x) <= 0.5, 0, x), (0.5, 0.0))
def hardshrink(x: Tensor, lambd: Any = 0.5) -> Tensor:
    """0 where abs(x) <= lambd, and x elsewhere."""
    return rt.where(abs(x) <= lambd, 0, x)


@_activation(lambda x: x - np.clip(x, -0.5, 0.5), (0.5, 0.0))
def softshrink(x: Tensor, lambd: Any = 0.5) -> Tensor:
    """x moved by lambd towards 0, and no further."""
    return _shrink(x, lambd)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
