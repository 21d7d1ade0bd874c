"""Flipping, rolling, repeating and padding."""

from __future__ import annotations

from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Size,
    Tensor,
    as_tensor,
    custom,
    derive,
    hookimpl,
    is_known,
    ops_in,
    public_composite,
    replayed,
    require,
    snapshot,
    tensor_method,
)

from .axes import Axes, all_from_end, as_shape, as_size, from_end
from .creation import filled
from .indexing import as_index
from .ranges import positions
from .shaping import flattened_if_none
from .slicing import WHOLE, along, get_slice, set_slice

__all__ = ["flip", "fliplr", "flipud", "pad", "repeat", "roll", "tile"]


@replayed
@public_composite("x", reference=np.flip, cases=[Case((2, 3)), Case((2, 3, 4), axis=(0, -1))])
def flip(x: Any, /, axis: Axes = None) -> Tensor:
    """`x` in reverse order along `axis`, by default along all."""
    x = as_tensor(x)
    axes = all_from_end("flip", axis, x.ndim)
    index = [(None, None, -1) if i in axes else WHOLE for i in range(-x.ndim, 0)]
    return get_slice(x, index=tuple(index))


def flipud(x: Any, /) -> Tensor:
    """`flip` along the first axis."""
    return flip(x, 0)


def fliplr(x: Any, /) -> Tensor:
    """`flip` along the second axis."""
    return flip(x, 1)


def _cut(shift: int, size: int) -> int:
    return -shift % size if size else 0


@replayed
@public_composite(
    "x", reference=np.roll, cases=[Case((2, 3), shift=2), Case((3, 4), shift=(1, -5), axis=(0, 1))]
)
def roll(x: Any, /, shift: Any, axis: Axes = None) -> Tensor:
    """`x` moved `shift` places along `axis`, around the end; by default as if it were flat."""
    x = snapshot(as_tensor(x))
    if axis is None:
        return rt.ops.reshape(roll(rt.ravel(x), shift, 0), shape=x.shape)
    shifts, axes = as_shape("roll", shift), as_shape("roll", axis)
    message = "roll: the shifts {} do not match the axes {}"
    require(len(shifts) == len(axes) or 1 in (len(shifts), len(axes)), message, shifts, axes)
    for i in range(len(axes) if len(shifts) == 1 else len(shifts)):
        each = from_end("roll", axes[i % len(axes)], x.ndim)
        cut = derive(_cut, shifts[i % len(shifts)], x.shape[each])
        rolled = rt.concat([along(x, each, cut), along(x, each, None, cut)], each)
        x = rt.ops.reshape(rolled, shape=x.shape)  # a trace cannot tell that the sizes add up
    return x


def _repeated(x: Tensor, counts: list[Any], each_element: bool) -> Tensor:
    """Along each axis, every element or else the whole axis, that many times."""
    narrow: list[Any] = []
    wide: list[Any] = []
    for size, count in zip(x.shape, counts):
        if is_known(count, 1):
            narrow, wide = [*narrow, size], [*wide, size]
        else:
            narrow += [size, 1] if each_element else [1, size]
            wide += [size, count] if each_element else [count, size]
    spread = rt.broadcast_to(rt.ops.reshape(rt.copy(x), shape=tuple(narrow)), wide)
    return rt.ops.reshape(spread, shape=tuple([n * count for n, count in zip(x.shape, counts)]))


@replayed
@public_composite(
    "x",
    reference=lambda x, repetitions: np.tile(x, repetitions),
    cases=[Case((2, 3), repetitions=(2, 1, 2)), Case((2, 3), repetitions=2)],
)
def tile(x: Any, /, repetitions: Any) -> Tensor:
    """Copies of `x` side by side, as many along each of the last axes as `repetitions` says."""
    x, counts = as_tensor(x), as_shape("tile", repetitions)
    for count in counts:
        require(count >= 0, "tile: repetitions cannot be negative, got {}", counts)
    x = x[(None,) * (len(counts) - x.ndim)]
    return _repeated(x, [*[1] * (x.ndim - len(counts)), *counts], each_element=False)


def _checked_counts(counts: Any) -> Any:
    if counts.size and counts.min() < 0:
        raise ValueError(f"repeat: repeats cannot be negative, got {int(counts.min())}")
    return counts


def _repeat_index_kernel(counts: Any) -> Any:
    return np.arange(counts.size).repeat(_checked_counts(counts))


def _repeat_index_on_gpu(counts: Any) -> Any:
    places = np.arange(int(_checked_counts(counts).sum()), like=counts)
    return counts.cumsum().searchsorted(places, "right")


_repeat_index = custom(
    "repeat_index",
    _repeat_index_kernel,
    None,
    differentiable=False,
    cuda=_repeat_index_on_gpu,
    cases=[Case([2, 0, 3])],
    doc="Each position of a vector of counts, that many times.",
)


@replayed
def repeat(x: Any, /, repeats: Any, axis: int | None = None) -> Tensor:
    """Each slice of `x` along `axis`, or each element, `repeats` times: one count, or one each."""
    x, axis = flattened_if_none("repeat", x, axis)
    if isinstance(repeats, (int, Size, np.integer)):
        count = as_size("repeat", repeats)
        require(count >= 0, "repeat: repeats cannot be negative, got {}", count)
        return _repeated(x, [count if i == axis else 1 for i in range(-x.ndim, 0)], True)
    counts, size = as_index(repeats, x), x.shape[axis]
    if counts.dtype.kind not in "iu":
        raise TypeError(f"repeat: repeats must be integers, got {counts.dtype}")
    fits = counts.ndim <= 1 and (counts.size == 1) | (counts.size == size)
    require(fits, "repeat: expected 1 or {} repeats, got shape {}", size, counts.shape)
    if isinstance(repeats, Tensor):
        index = _repeat_index(rt.broadcast_to(counts.astype(rt.int64), (size,)))
    else:  # known even in a trace
        index = _repeat_index_kernel(np.broadcast_to(np.asarray(repeats, np.int64), int(size)))
    return rt.take(x, index, axis)


def _pairs(name: str, value: Any, ndim: int) -> list[tuple[Any, Any]]:
    """A value for before and one for after each axis, from the shorter forms that NumPy takes."""

    def spread(items: Any, count: int) -> list[Any]:
        items = list(items) if is_sequence(items) else [items]
        if len(items) not in (1, count):
            raise ValueError(f"pad: {name} must be one value, a pair, or {ndim} pairs; got {value}")
        return items * count if len(items) == 1 else items

    def is_sequence(item: Any) -> bool:
        return isinstance(item, (tuple, list)) or getattr(item, "ndim", 0) > 0

    nested = is_sequence(value) and all(map(is_sequence, value))
    return [tuple(spread(pair, 2)) for pair in (spread(value, ndim) if nested else [value] * ndim)]


def _mirrored(place: Tensor, period: Any, turn: Any) -> Tensor:
    place = place % period
    return rt.minimum(place, turn - place)


# For a place before, in or after an axis of size n, where in the axis its value comes from.
_SOURCES = {
    "edge": lambda place, n: rt.minimum(rt.maximum(place, 0), n - 1),
    "wrap": lambda place, n: place % derive(max, n, 1),
    "reflect": lambda place, n: _mirrored(place, *[derive(max, 2 * n - 2, 1)] * 2),
    "symmetric": lambda place, n: _mirrored(place, derive(max, 2 * n, 1), 2 * n - 1),
}


def _padded_by_constants(x: Tensor, widths: list[Any], values: Any) -> Tensor:
    if isinstance(values, (int, float, complex)):
        shape = tuple([before + n + after for n, (before, after) in zip(x.shape, widths)])
        inside = [(before, before + n, None) for n, (before, _) in zip(x.shape, widths)]
        return set_slice(filled(values, x, shape), x, index=tuple(inside))
    for axis, (pair, ends) in enumerate(zip(widths, _pairs("constant_values", values, x.ndim))):
        shapes = [(*x.shape[:axis], width, *x.shape[axis + 1 :]) for width in pair]
        before, after = (filled(end, x, shape) for end, shape in zip(ends, shapes))
        x = rt.concat([before, x, after], axis)
    return x


@replayed
@public_composite(
    "x",
    reference=np.pad,
    cases=[
        Case((2, 3), pad_width=((1, 0), (2, 1)), constant_values=3),
        Case((3,), pad_width=(4, 1), mode="reflect"),
    ],
)
def pad(x: Any, /, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Tensor:
    """`x` extended by `pad_width`: one width, a pair (before, after), or a pair for each axis.

    `mode` is "constant", "edge", "reflect", "symmetric" or "wrap", as in NumPy.
    """
    x = snapshot(as_tensor(x))
    widths = [as_shape("pad", pair) for pair in _pairs("pad_width", pad_width, x.ndim)]
    for before, after in widths:
        require((before >= 0) & (after >= 0), "pad: widths cannot be negative, got {}", pad_width)
    if mode == "constant":
        return _padded_by_constants(x, widths, constant_values)
    if mode not in _SOURCES:
        raise ValueError(f"pad: the mode must be one of {['constant', *_SOURCES]}, got {mode!r}")
    result = _padded_by_constants(x, widths, 0)
    for axis, (size, (before, after)) in enumerate(zip(x.shape, widths)):
        message = "pad: only a constant can extend axis {} of shape {}, which is empty"
        require((size > 0) | (before + after == 0), message, axis, x.shape)
        for start, width, is_before in ((0, before, True), (before + size, after, False)):
            # Only one end is read, so that the gradient of a margin is as small as the margin.
            count = derive(min, size, width + 1)
            first = before if is_before != (mode == "wrap") else before + size - count
            sources = _SOURCES[mode](positions(width, x) + (-width if is_before else count), count)
            margin = rt.take(along(result, axis - x.ndim, first, first + count), sources, axis)
            result[(*[slice(None)] * axis, slice(start, start + width))] = margin
    return result


tensor_method("repeat", repeat)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
