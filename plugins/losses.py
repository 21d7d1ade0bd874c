"""The loss functions of `rt.nn`, with PyTorch's arguments."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    NativeLibrary,
    Op,
    Tensor,
    as_tensor,
    elementwise,
    fused,
    hookimpl,
    is_known,
    ops_in,
    public_composite,
    replayed,
    require,
    widened,
)

from .expecting import expect, expect_broadcast, expect_real, expect_shape
from .promotion import inexact
from .references import from_scipy
from .softmax import chosen_log_share, log_softmax

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "huber_loss",
    "kl_div", "l1_loss", "mse_loss", "nll_loss", "smooth_l1_loss",
]  # fmt: skip

Reduction = Literal["none", "mean", "sum"]
_PAIR = [Case((2, 3), (2, 3))]
_PROBABILITIES = (0.1, 0.9)
_FLOOR = math.exp(-100)

_native = NativeLibrary("runtime_plugins.native.losses")

_huber = elementwise(
    "huber",
    _native.huber,
    [lambda x, y, out: rt.clip(x, -y, y), lambda x, y, out: rt.nn.relu(abs(x) - y)],
    domain=[(-2, 2), (0.5, 1.5)],
    reference=lambda x, y: from_scipy("huber")(y, x),
    doc="x**2 / 2 up to a size of y, and linear beyond.",
)


def _log_loss_by_input(x: Tensor, y: Tensor, out: Tensor) -> Tensor:
    return rt.where(x == 1, 0, (1 - y) / (1 - x)) - rt.where(abs(x) < _FLOOR, 0, y / x)


def _log_loss_by_target(x: Tensor, y: Tensor, out: Tensor) -> Tensor:
    return rt.where(x == 1, -100, rt.log1p(-x)) - rt.where(abs(x) < _FLOOR, -100, rt.log(x))


_log_loss = elementwise(
    "log_loss",
    _native.log_loss,
    [_log_loss_by_input, _log_loss_by_target],
    domain=_PROBABILITIES,
    reference=lambda x, y: (y - 1) * np.log1p(-x) - y * np.log(x),
    doc="-y * log(x) - (1 - y) * log(1 - x), where a logarithm counts as at least -100.",
)
_class_index = elementwise(
    "class_index",
    _native.class_index,
    domain=[(0, 4), (5, 9), (1, 3)],
    reference=lambda x, y, z: np.where(x == z, -1, x),
    doc="The class x, checked to be one of y; or -1 if it is z, the one to ignore.",
)


def _fitting(name: str, role: str, given: Any, shape: tuple[Any, ...]) -> Any:
    """An operand that must not enlarge the loss, as a target of shape (n,) would one of (n, 1)."""
    if type(given) in (int, float):
        return given
    return expect_broadcast(name, role, as_tensor(given), shape)


def _reduced(name: str, losses: Tensor, reduction: str, total_weight: Any = None) -> Tensor:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"{name}: reduction is {reduction!r}; expected 'none', 'mean' or 'sum'")
    if reduction == "none":
        return losses
    total = rt.ops.sum(losses, axes=tuple(range(-losses.ndim, 0)), keepdims=False)
    if reduction == "sum":
        return total
    return total / (losses.size if total_weight is None else total_weight)


def _loss(name: str, function: Callable[..., Tensor], input: Any, target: Any, how: str) -> Tensor:
    """`function(input, target)` for each element, reduced. Halves are rounded only at the end."""
    x = as_tensor(input)
    y = _fitting(name, "a target", target, x.shape)
    (dtype,) = inexact(x.dtype if getattr(y, "dtype", None) is x.dtype else rt.result_type(x, y))
    x, y = (rt.asarray(operand, widened(dtype), device=x.device) for operand in (x, y))
    return _reduced(name, function(expect_real(name, x), y), how).astype(dtype, copy=False)


def _weighted(name: str, losses: Tensor, weight: Any) -> Tensor:
    return losses if weight is None else losses * _fitting(name, "a weight", weight, losses.shape)


def _times_log(weight: Tensor, logarithm: Tensor) -> Tensor:
    """The product, which is 0 for an impossible outcome of weight 0."""
    return weight * rt.where((weight == 0) & rt.isinf(logarithm), 0, logarithm)


@fused
@public_composite("input", "target", reference=lambda x, y: np.mean((x - y) ** 2), cases=_PAIR)
def mse_loss(input: Any, target: Any, *, reduction: Reduction = "mean") -> Tensor:
    """The squared error."""
    return _loss("mse_loss", lambda x, y: rt.square(x - y), input, target, reduction)


@fused
@public_composite("input", "target", reference=lambda x, y: np.mean(abs(x - y)), cases=_PAIR)
def l1_loss(input: Any, target: Any, *, reduction: Reduction = "mean") -> Tensor:
    """The absolute error."""
    return _loss("l1_loss", lambda x, y: abs(x - y), input, target, reduction)


@fused
@public_composite(
    "input",
    "target",
    reference=lambda x, y, delta: from_scipy("huber")(delta, x - y).mean(),
    cases=[Case((2, 3), (2, 3), delta=0.7)],
)
def huber_loss(input: Any, target: Any, reduction: Reduction = "mean", delta: Any = 1.0) -> Tensor:
    """Half the squared error up to an error of `delta`, and linear beyond."""
    expect(delta > 0, "huber_loss: delta must be positive")
    return _loss("huber_loss", lambda x, y: _huber(x - y, delta), input, target, reduction)


@fused
@public_composite(
    "input",
    "target",
    reference=lambda x, y, beta: from_scipy("huber")(beta, x - y).mean() / beta,
    cases=[Case((2, 3), (2, 3), beta=0.7)],
)
def smooth_l1_loss(
    input: Any, target: Any, *, reduction: Reduction = "mean", beta: Any = 1.0
) -> Tensor:
    """The absolute error, rounded off within `beta` of 0."""
    expect(beta >= 0, "smooth_l1_loss: beta must not be negative")

    def losses(x: Tensor, y: Tensor) -> Tensor:
        if type(beta) in (int, float):
            return _huber(x - y, beta) / beta if beta else abs(x - y)
        return rt.where(beta > 0, _huber(x - y, beta) / beta, abs(x - y))

    return _loss("smooth_l1_loss", losses, input, target, reduction)


@fused
@public_composite(
    "input",
    "target",
    reference=lambda x, y: -np.mean(from_scipy("xlogy")(y, x) + from_scipy("xlog1py")(1 - y, -x)),
    cases=_PAIR,
    domain=_PROBABILITIES,
)
def binary_cross_entropy(
    input: Any, target: Any, weight: Any = None, *, reduction: Reduction = "mean"
) -> Tensor:
    """The cross-entropy of probabilities. As in PyTorch, a logarithm counts as at least -100."""
    name = "binary_cross_entropy"
    return _loss(
        name, lambda x, y: _weighted(name, _log_loss(x, y), weight), input, target, reduction
    )


@fused
@public_composite(
    "input",
    "target",
    reference=lambda x, y: np.mean(np.logaddexp(0, x) - x * y),
    cases=_PAIR,
    domain=[(-2, 2), _PROBABILITIES],
)
def binary_cross_entropy_with_logits(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    reduction: Reduction = "mean",
    pos_weight: Any = None,
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(input), accurate in both tails."""
    name = "binary_cross_entropy_with_logits"

    def losses(x: Tensor, y: Tensor) -> Tensor:
        yes = _weighted(name, y * rt.nn.logsigmoid(x), pos_weight)
        return _weighted(name, (1 - y) * rt.nn.softplus(x) - yes, weight)

    return _loss(name, losses, input, target, reduction)


@fused
@public_composite(
    "input",
    "target",
    reference=lambda x, y, reduction: np.sum(y * (np.log(y) - x)) / len(x),
    cases=[Case((2, 3), (2, 3), reduction="batchmean")],
    domain=[(-2, 0), _PROBABILITIES],
)
def kl_div(
    input: Any,
    target: Any,
    *,
    reduction: Reduction | Literal["batchmean"] = "mean",
    log_target: bool = False,
) -> Tensor:
    """target * (log(target) - input), for log-probabilities `input`.

    With the reduction "batchmean", it is the mean over examples of their divergences.
    """
    per_example = reduction == "batchmean"

    def losses(x: Tensor, y: Tensor) -> Tensor:
        if log_target:
            terms = _times_log(rt.exp(y), rt.ops.gap(y, x))
        else:
            terms = rt.special.xlogy(y, y) - _times_log(y, x)
        return rt.sum(terms, axis=tuple(range(1, x.ndim))) if per_example else terms

    return _loss("kl_div", losses, input, target, "mean" if per_example else reduction)


def _class_loss(
    name: str, input: Any, target: Any, weight: Any, ignored: int, smoothing: Any, reduction: str
) -> Tensor:
    x, target = as_tensor(input), as_tensor(target)
    require(x.ndim > 0, "{}: the input needs an axis of classes", name)
    (dtype,) = inexact(x.dtype)
    # Counted from the end, the classes' axis is the same for a batch and for one example.
    axis = min(1 - x.ndim, -1)
    x, classes = x.astype(widened(dtype), copy=False), x.shape[axis]
    of_logits, along = name == "cross_entropy", (classes, *[1] * (-axis - 1))
    if weight is not None:
        weight = rt.astype(weight, x.dtype, copy=False)
        expect_shape(name, "a weight", weight, (classes,))
        weight = rt.reshape(weight, along)

    def total(terms: Tensor) -> Tensor:
        return rt.ops.sum(terms, axes=(axis,), keepdims=False)

    def weighed(shares: Any) -> Any:
        return shares if weight is None else shares * weight

    smooths = type(smoothing) not in (int, float) or smoothing != 0
    if target.dtype.kind == "f" and of_logits:
        expect_shape(name, "a target of probabilities", target, x.shape)
        shares = target.astype(x.dtype, copy=False)
        shares = (1 - smoothing) * shares + smoothing / classes if smooths else shares
        losses = -total(_times_log(weighed(shares), log_softmax(x, axis)))
        return _reduced(name, losses, reduction).astype(dtype)
    if target.dtype.kind not in "iu":
        raise TypeError(f"{name}: expected class indices as integers, got {target.dtype}")
    expect_shape(name, "a target", target, [n for i, n in enumerate(x.shape, -x.ndim) if i != axis])
    try:
        index = _class_index(target.astype(rt.int64, copy=False), classes, ignored)
    except IndexError:
        expected = f"from 0 to {classes - 1}, or the ignore_index {ignored}"
        raise IndexError(f"{name}: a target is out of range; expected {expected}") from None
    counted, column = index >= 0, rt.expand_dims(rt.maximum(index, 0), axis)

    def picked(terms: Tensor, take: Callable[..., Tensor] = rt.take_along_axis) -> Tensor:
        terms = rt.broadcast_to(terms, x.shape)
        if is_known(classes, 0):
            return total(terms)
        return rt.where(counted, rt.squeeze(take(terms, column, axis=axis), axis), 0)

    losses = 0 - (picked(x, chosen_log_share) if of_logits else picked(x))
    weights = counted.astype(x.dtype) if weight is None else picked(weight)
    losses = losses if weight is None else _times_log(weights, losses)
    if smooths:
        share = rt.asarray(weighed(smoothing / classes), x.dtype, device=x.device)
        spread = _times_log(rt.broadcast_to(share, along), log_softmax(x, axis))
        losses = (1 - smoothing) * losses - rt.where(counted, total(spread), 0)
    return _reduced(name, losses, reduction, rt.sum(weights)).astype(dtype, copy=False)


_CLASSES = [Case((2, 3), np.array([2, 0]))]


@replayed
@public_composite(
    "input", "target", "weight", reference=lambda x, y: -x[[0, 1], y].mean(), cases=_CLASSES
)
def nll_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
) -> Tensor:
    """Minus the log-probability `input` of each class in `target`. Classes are the second axis."""
    return _class_loss("nll_loss", input, target, weight, ignore_index, 0, reduction)


def _cross_entropy_reference(x: Any, y: Any) -> Any:
    shares = y if y.ndim == 2 else np.eye(x.shape[1])[y]
    return -np.sum(shares * from_scipy("log_softmax")(x, 1)) / len(x)


@fused
@public_composite(
    "input",
    "target",
    "weight",
    reference=_cross_entropy_reference,
    cases=[*_CLASSES, *_PAIR],
    domain=[(-2, 2), _PROBABILITIES],
)
def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: Any = 0.0,
) -> Tensor:
    """The cross-entropy of the logits `input`, whose second axis holds the classes.

    `target` is class indices, or probabilities of the input's shape; `weight` is one per class.
    """
    in_range = (label_smoothing >= 0) & (label_smoothing <= 1)
    expect(in_range, "cross_entropy: label_smoothing must be from 0 to 1")
    return _class_loss(
        "cross_entropy", input, target, weight, ignore_index, label_smoothing, reduction
    )


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
