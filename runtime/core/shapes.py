"""Comparing and broadcasting shapes, whose sizes may be unknown. No size is specialised."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from .sizes import Size, derive, require


def same_shape(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether two shapes are equal whatever their unknown sizes turn out to be."""
    if first is second:
        return True
    if len(first) != len(second):
        return False
    for a, b in zip(first, second):
        if a is not b and (type(a) is Size or type(b) is Size or a != b):
            return False
    return True


def is_known(size: Any, value: int | None = None) -> bool:
    """Whether `size` is a plain int; with `value`, whether it is that one."""
    return type(size) is not Size and (value is None or size == value)


def common_size(sizes: Iterable[Any], message: str, *details: Any) -> Any:
    """The size that all of `sizes` are required to be; a known one, if there is any."""
    sizes = list(sizes)
    result = next((size for size in sizes if type(size) is not Size), sizes[0])
    for size in sizes:
        require(size == result, message, *details)
    return result


def _broadcast(*sizes: int) -> int:
    return next((size for size in sizes if size != 1), 1)


def _members(size: Size) -> dict[int, Size]:
    return {s.index: s for s in (size.arguments if size.function is _broadcast else (size,))}


def _broadcast_pair(a: Any, b: Any, shapes: tuple[Any, ...]) -> Any:
    if a is b or is_known(b, 1):
        return a
    if is_known(a, 1):
        return b
    result = b if type(a) is Size else a
    if type(a) is Size and type(b) is Size:
        left, right = _members(a), _members(b)
        members = left | right
        if len(members) in (len(left), len(right)):
            return a if len(members) == len(left) else b
        result = derive(_broadcast, *[members[index] for index in sorted(members)])
    message = f"the shapes {' and '.join(['{}'] * len(shapes))} do not broadcast"
    require(derive(_fits, a, b, result), message, *shapes)
    return result


def _fits(a: int, b: int, result: int) -> bool:
    return a in (1, result) and b in (1, result)


def broadcast_shapes(*shapes: tuple[Any, ...]) -> tuple[Any, ...]:
    """The shape that `shapes` broadcast to. Whether an unknown size is 1 is left open."""
    result: tuple[Any, ...] = ()
    for shape in shapes:
        if not result:
            result = shape
        elif shape and not same_shape(result, shape):
            rank = max(len(result), len(shape))
            left, right = ((1,) * (rank - len(s)) + s for s in (result, shape))
            result = tuple([_broadcast_pair(a, b, shapes) for a, b in zip(left, right)])
    return result
