"""The normalization layers of `rt.nn`. Channels are the second axis, as in PyTorch."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Tensor,
    as_tensor,
    assign,
    fused,
    has_value,
    hookimpl,
    ops_in,
    public_composite,
    require,
    widened,
)

from .axes import Ints, as_shape, as_size
from .expecting import expect_real, expect_shape
from .promotion import in_full_precision, inexact
from .rows import along_rows
from .statistics import from_first

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm", "rms_norm"]

Shape = tuple[Any, ...]
# Larger rows are scaled down to this, or their squares and their slopes could leave the range.
_LARGEST = 2.0**20


def _rescaled(x: Tensor, axes: Ints, eps: Any, centers: bool) -> tuple[Tensor, Tensor]:
    """`x`, less its mean if it `centers`, with a mean square of 1; and the one that it had."""
    x = from_first(x, axes) if centers else x
    size = rt.sum(abs(x.detach()), axes, keepdims=True)
    shrink = _LARGEST / rt.clip(size, _LARGEST, rt.finfo(x.dtype).max)
    x = (x - rt.mean(x, axes, keepdims=True) if centers else x) * shrink
    power = rt.mean(x * x, axes, keepdims=True)
    x *= rt.rsqrt(power + eps * shrink * shrink)
    return x, power / shrink / shrink


def _reference(x: Any, axes: Ints, eps: float = 1e-5) -> Any:
    if np.iscomplexobj(x):
        raise TypeError("expected real numbers")
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


_standardize = along_rows(
    "standardize",
    lambda x, eps, axes: _rescaled(x, axes, eps, centers=True)[0],
    reference=lambda x, eps, axes: _reference(x, axes, eps),
    cases=[Case((2, 19), 0.25, axes=(-1,))],
    doc="(x - mean(x)) / sqrt(var(x) + eps).",
)
_unit_squares = along_rows(
    "unit_squares",
    lambda x, eps, axes: _rescaled(x, axes, eps, centers=False)[0],
    reference=lambda x, eps, axes: x / np.sqrt((x * x).mean(axes, keepdims=True) + eps),
    cases=[Case((2, 19), 0.25, axes=(-1,))],
    doc="x / sqrt(mean(x**2) + eps).",
)


def _of_shape(name: str, given: Any, shape: Shape) -> Tensor:
    return expect_shape(name, "parameters and statistics", as_tensor(given), shape)


def _per_channel(name: str, given: Any, x: Tensor) -> Tensor | None:
    if given is None:
        return None
    shape = (x.shape[1], *[1] * (x.ndim - 2))
    return rt.ops.reshape(_of_shape(name, given, shape[:1]), shape=shape)


def _affine(y: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """In place, which keeps the input's dtype whatever that of the parameters is."""
    if weight is not None:
        y *= weight
    if bias is not None:
        y += bias
    return y


def _checked(name: str, x: Tensor, least_ndim: int) -> Tensor:
    require(x.ndim >= least_ndim, "{}: expected {} or more axes, got {}", name, least_ndim, x.shape)
    return expect_real(name, x)


@in_full_precision
def _over_last_axes(x: Tensor, name: str, sizes: Any, weight: Any, bias: Any, eps: Any) -> Tensor:
    shape = as_shape(name, sizes)
    axes = tuple(range(-len(shape), 0))
    for have, want in zip(_checked(name, x, len(shape)).shape[::-1], shape[::-1]):
        require(have == want, "{}: the shape {} does not end in {}", name, x.shape, shape)
    if name == "layer_norm":
        y = _standardize(x, eps, axes=axes)
    else:
        y = _unit_squares(x, rt.finfo(x.dtype).eps if eps is None else eps, axes=axes)
    return _affine(y, *[p if p is None else _of_shape(name, p, shape) for p in (weight, bias)])


@fused
@public_composite(
    "input",
    "weight",
    "bias",
    reference=lambda x, w, b, normalized_shape: _reference(x, (-2, -1)) * w + b,
    cases=[Case((2, 3, 4), (3, 4), (3, 4), normalized_shape=(3, 4))],
)
def layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Tensor:
    """`input` with mean 0 and variance 1 over its last axes, times `weight`, plus `bias`."""
    return _over_last_axes(input, "layer_norm", normalized_shape, weight, bias, eps)


@fused
@public_composite(
    "input",
    "weight",
    reference=lambda x, w, normalized_shape, eps: x / np.sqrt((x * x).mean(-1)[:, None] + eps) * w,
    cases=[Case((2, 4), (4,), normalized_shape=4, eps=1e-3)],
)
def rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Tensor:
    """`input` with a mean square of 1 over its last axes, times `weight`.

    `eps` is by default that of the dtype that it is computed in.
    """
    return _over_last_axes(input, "rms_norm", normalized_shape, weight, None, eps)


@in_full_precision
def _over_groups(x: Tensor, groups: Any, weight: Any, bias: Any, eps: Any) -> Tensor:
    name = "group_norm"
    batch, channels, *rest = _checked(name, x, 2).shape
    require(groups > 0, "group_norm: num_groups must be positive, got {}", groups)
    require(channels % groups == 0, "{}: {} channels do not make {} groups", name, channels, groups)
    grouped = rt.ops.reshape(x, shape=(batch, groups, channels // groups * math.prod(rest)))
    y = rt.ops.reshape(_standardize(grouped, eps, axes=(-1,)), shape=x.shape)
    return _affine(y, _per_channel(name, weight, x), _per_channel(name, bias, x))


@fused
@public_composite(
    "input",
    "weight",
    "bias",
    reference=lambda x, w, num_groups: (
        _reference(x.reshape(len(x), num_groups, x[:1].size // num_groups), (2,)).reshape(x.shape)
        * w[:, None]
    ),
    cases=[Case((3, 4, 5), (4,), num_groups=2)],
)
def group_norm(
    input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Tensor:
    """Each example's groups of channels with mean 0 and variance 1, then scaled per channel."""
    return _over_groups(input, as_size("group_norm", num_groups), weight, bias, eps)


def _follow(name: str, running: Any, observed: Tensor, momentum: Any) -> None:
    """Move a running statistic towards what was observed."""
    if not isinstance(running, Tensor):
        raise TypeError(f"{name}: running statistics are updated, so they must be tensors")
    if has_value(running) and not has_value(observed):
        raise ValueError(
            f"{name}: under vmap, all examples would update the same running statistics; pass None"
        )
    assign(running, ((1 - momentum) * running.detach() + momentum * observed).astype(running.dtype))


@fused
def _by_channels(
    input: Any, name: str, running: Any, affine: Any, observes: bool, eps: Any
) -> tuple[Tensor, ...]:
    """The result; and if there are statistics to update, the mean and the variance observed."""
    (dtype,) = inexact((x := as_tensor(input)).dtype)
    x = _checked(name, x, 2).astype(widened(dtype), copy=False)
    spatial = tuple(range(2 - x.ndim, 0))
    axes = (-x.ndim, *spatial) if name == "batch_norm" else spatial
    mean, variance, weight, bias = (_per_channel(name, p, x) for p in (*running, *affine))
    count, observed = math.prod([x.shape[axis] for axis in axes]), []
    if observes:
        require(count > 1, "{}: the shape {} has too few values to normalize over", name, x.shape)
    if not observes:
        if mean is None or variance is None:
            raise ValueError(f"{name}: running_mean and running_var are needed outside training")
        scale = rt.rsqrt(variance.astype(x.dtype, copy=False) + eps)
        y, weight = x - mean.astype(x.dtype, copy=False), _affine(scale, weight, None)
    elif mean is None and variance is None:
        y = _standardize(x, eps, axes=axes)
    else:
        y, variance = _rescaled(x, axes, eps, centers=True)
        observed = [rt.mean(x, axes, keepdims=True), variance * (count / (count - 1))]
    averaged = [rt.mean(each.detach(), 0).reshape(x.shape[1]) for each in observed]
    return _affine(y, weight, bias).astype(dtype, copy=False), *averaged


def _over_channels(
    x: Any, name: str, running: Any, affine: Any, observes: bool, momentum: Any, eps: Any
) -> Tensor:
    y, *observed = _by_channels(x, name, running, affine, observes, eps)
    for statistic, value in zip(running, observed):
        if statistic is not None:
            _follow(name, statistic, value, momentum)
    return y


@public_composite(
    "input",
    "weight",
    "bias",
    reference=lambda x, w, b, training: _reference(x, (0, 2)) * w[:, None] + b[:, None],
    cases=[Case((2, 3, 4), (3,), (3,), training=True)],
)
def batch_norm(
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Tensor:
    """Each channel with mean 0 and variance 1, times `weight`, plus `bias`.

    In training it uses the batch's statistics and updates the running ones; else it uses those.
    """
    running = running_mean, running_var
    return _over_channels(input, "batch_norm", running, (weight, bias), training, momentum, eps)


@public_composite(
    "input",
    "weight",
    "bias",
    reference=lambda x: _reference(x, tuple(range(2, x.ndim))),
    cases=[Case((2, 3, 4))],
)
def instance_norm(
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Tensor:
    """`batch_norm` with the statistics of each example on its own."""
    running, affine = (running_mean, running_var), (weight, bias)
    return _over_channels(input, "instance_norm", running, affine, use_input_stats, momentum, eps)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
