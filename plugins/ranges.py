"""Evenly spaced values, and grids of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Routine,
    Size,
    Spec,
    Tensor,
    as_dtype,
    custom,
    derive,
    hookimpl,
    is_known,
    ops_in,
    replayed,
    require,
)

from .axes import as_size
from .creation import leaf_if
from .routines import for_iota

__all__ = ["arange", "linspace", "logspace", "meshgrid"]

MOST_SENT, MOST_STORED, GRID_WIDTH = 256, 1 << 16, 2048

_iota = custom(
    "iota",
    Routine(lambda size: np.arange(size), choose=for_iota),
    lambda size: Spec((size,), "int64"),
    differentiable=False,
    reference=lambda size: np.arange(size),
    cases=[Case(size=0), Case(size=5)],
    doc="The integers from 0 up to `size`.",
)
_iota_beside = custom(
    "iota_beside",
    lambda x, size: np.arange(size),
    lambda x, size: Spec((size,), "int64"),
    differentiable=False,
    cuda=lambda x, size: np.arange(size, like=x),
    cases=[Case((), size=5)],
    doc="`iota`, on the device of x.",
)


def _counted(size: Any, device: Any) -> Tensor:
    """A few positions are a constant of a compiled program; many are made where they are wanted."""
    if device in (None, "cpu") or (type(size) is int and size <= MOST_SENT):
        return _iota(size=size).to_device(device)
    return _iota_beside(rt.asarray(0, device=device), size=size)


def positions(size: Any, like: Tensor, axis: int = -1) -> Tensor:
    """The integers up to `size`, on the device of `like`, along an axis counted from the end."""
    result = _counted(size, like.device)
    return result if axis == -1 else rt.ops.reshape(result, shape=(size, *(1,) * (-axis - 1)))


def from_positions(rule: Callable[[Tensor], Tensor], size: Any, dtype: Any, device: Any) -> Tensor:
    """`rule(positions)`, for an elementwise rule that may overwrite its argument.

    Many positions are given as a grid, a column plus a row, so that a fused rule never stores them.
    """
    if is_known(size) and size <= MOST_STORED:
        return rule(_counted(size, device).astype(dtype, copy=False))
    rows, width = derive(_grid_rows, size), derive(_grid_width, size)
    column, row = (_counted(n, device).astype(dtype, copy=False) for n in (rows, width))
    grid = rule((column * width)[:, None] + row)
    flat = rt.ops.reshape(grid, shape=(rows * width,))
    return rt.ops.reshape(flat[:size], shape=(size,))


def _grid_width(size: int) -> int:
    return size if size <= MOST_STORED else GRID_WIDTH


def _grid_rows(size: int) -> int:
    return 1 if size <= MOST_STORED else -(-size // GRID_WIDTH)


def _range_length(start: Any, stop: Any, step: Any) -> int:
    if not any(isinstance(value, float) for value in (start, stop, step)):
        return max(-((start - stop) // step), 0)
    steps = (stop - start) / step
    if math.isnan(steps) or steps == math.inf:
        raise ValueError(f"arange: there is no end to the steps of {step} from {start} to {stop}")
    return max(math.ceil(max(steps, 0)), int(start < stop if step > 0 else start > stop))


def _as_int64(value: Any) -> Any:
    """What stands for `value` in arithmetic that wraps, which makes uint64 come out right too."""
    return (value + 2**63) % 2**64 - 2**63 if is_known(value) else value


@replayed
def arange(
    start: Any,
    /,
    stop: Any = None,
    step: Any = 1,
    dtype: Any = None,
    *,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """The values from `start` up to, but without, `stop`. Given one number, from 0 up to that."""
    given: tuple[Any, ...] = (0, start, step) if stop is None else (start, stop, step)
    start, stop, step = given = tuple([x.item() if hasattr(x, "item") else x for x in given])
    if not all(isinstance(x, (int, float, Size)) for x in given):
        raise TypeError(f"arange: expected real numbers, got {given}")
    require(step != 0, "arange: the step cannot be 0")
    whole = not any(isinstance(x, float) or (type(x) is Size and x.is_float) for x in given)
    dtype = as_dtype(dtype or (int if whole else float))
    length = derive(_range_length, start, stop, step)
    exact = whole and dtype.kind in "iu"
    if exact:
        if is_known(length) and length:
            limits, ends = rt.iinfo(dtype), (start, start + step * (length - 1))
            fits = limits.min <= min(ends) and max(ends) <= limits.max
            require(fits, "arange: {} to {} does not fit {}", *ends, dtype, error=OverflowError)
        start, step = _as_int64(start), _as_int64(step)
    if exact and dtype is rt.int64 and is_known(start, 0) and is_known(step, 1):
        return leaf_if(requires_grad, _counted(length, device))

    def values(result: Tensor) -> Tensor:
        if not is_known(step, 1):
            result *= step
        if not is_known(start, 0):
            result += start
        return result.astype(dtype, copy=False)

    result = from_positions(values, length, rt.int64 if exact else rt.float64, device)
    return leaf_if(requires_grad, result)


@replayed
def linspace(
    start: Any,
    stop: Any,
    /,
    num: Any = 50,
    endpoint: bool = True,
    *,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`. Tensors as ends add trailing axes."""
    num = as_size("linspace", num)
    require(num >= 0, "linspace: the number of values cannot be negative, got {}", num)
    dtype = as_dtype(dtype or rt.result_type(start, stop, 1.0))
    wide = rt.result_type(start, stop, rt.float64)
    start, stop = (rt.asarray(end, wide, device=device) for end in (start, stop))
    gaps = derive(max, num - 1 if endpoint else num, 1)
    step = (stop - start) / gaps

    def rounded(x: Tensor) -> Tensor:
        return (rt.floor(x) if dtype.kind in "iu" else x).astype(dtype, copy=False)

    def values(places: Tensor) -> Tensor:
        result = places * step
        result += start
        return rounded(result)

    if step.ndim:
        result = values(positions(num, step, -1 - step.ndim))
    else:
        result = from_positions(values, num, rt.float64, step.device)
    if endpoint:
        result[gaps:] = rounded(stop)
    return leaf_if(requires_grad, result)


def logspace(
    start: Any,
    stop: Any,
    /,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    *,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """`base` to the powers that `linspace` gives."""
    result = rt.pow(base, linspace(start, stop, num, endpoint, device=device))
    return leaf_if(requires_grad, result.astype(dtype or result.dtype, copy=False))


@replayed
def meshgrid(*arrays: Any, indexing: str = "xy", sparse: bool = False) -> tuple[Tensor, ...]:
    """Each vector spread along its own axis of a grid. With "xy", the first two axes swap."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', got {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [
        x.reshape([x.size if i == axis else 1 for i in range(len(axes))])
        for x, axis in zip(map(rt.copy, arrays), axes)
    ]
    return tuple(lines) if sparse else rt.broadcast_arrays(*lines)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
