"""Reading `axis` and `shape` arguments, and checking shapes whose sizes may be unknown.

Ops count axes from the end, as negative numbers, so that a batch axis in front changes nothing.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from numpy.exceptions import AxisError

from runtime.plugin import DType, Size, Spec, require

Axes = int | Sequence[int] | None
Ints = tuple[int, ...]


def from_end(name: str, axis: Any, ndim: int) -> int:
    """One axis, counted from the end."""
    if type(axis) is not int:
        if isinstance(axis, bool) or not hasattr(axis, "__index__"):
            raise TypeError(f"{name}: an axis must be an integer, got {axis!r}")
        axis = operator.index(axis)
    if not -ndim <= axis < ndim:
        raise AxisError(axis, ndim, name)
    return axis if axis < 0 else axis - ndim


def all_from_end(name: str, axes: Axes, ndim: int) -> tuple[int, ...]:
    """Distinct axes in the order given, counted from the end; None means all."""
    if axes is None:
        return tuple(range(-ndim, 0))
    if not isinstance(axes, (tuple, list)):
        return (from_end(name, axes, ndim),)
    result = tuple([from_end(name, axis, ndim) for axis in axes])
    if len(set(result)) < len(result):
        raise ValueError(f"{name}: an axis is repeated in {tuple(axes)}")
    return result


def as_size(name: str, size: Any) -> Any:
    """An int, or a size that is still unknown."""
    if type(size) is int or (type(size) is Size and not size.is_float):
        return size
    if type(size) is Size or not hasattr(size, "__index__"):
        raise TypeError(f"{name}: a size must be an integer, got {size!r}")
    return operator.index(size)


def as_shape(name: str, shape: Any) -> tuple[Any, ...]:
    if not isinstance(shape, (tuple, list)):
        shape = tuple(shape) if getattr(shape, "ndim", 0) else (shape,)
    return tuple([size if type(size) is int else as_size(name, size) for size in shape])


def require_same(
    first: Sequence[Any], second: Sequence[Any], message: str, *details: Any, **error: Any
) -> None:
    """`require` that two shapes are equal."""
    require(len(first) == len(second), message, *details, **error)
    for a, b in zip(first, second):
        require(a == b, message, *details, **error)


def require_broadcast(
    small: Sequence[Any], large: Sequence[Any], message: str, *details: Any
) -> None:
    """`require` that the shape `small` broadcasts to `large`."""
    require(len(small) <= len(large), message, *details)
    for have, want in zip(reversed(small), reversed(large)):
        if have is not want:
            require((have == want) | (have == 1), message, *details)


def spec_along(x: Spec, axis: int, dtype: DType | None = None) -> Spec:
    """The shape rule of an op that works along an axis and keeps the shape."""
    require(-x.ndim <= axis < 0, "{} is no axis of shape {}, counted from the end", axis, x.shape)
    return Spec(x.shape, dtype or x.dtype)
