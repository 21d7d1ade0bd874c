"""How tensors enter and leave a transform."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..core.convert import as_tensor
from ..core.graph import Node, Scope
from ..core.layout import Spec
from ..core.sizes import common_size, same_shape
from ..core.tensor import Tensor, alias, contents, from_contents, placeholder, snapshot
from ..plugin.registry import ops
from .rules import filled_like


def fresh_leaf(value: Any, scope: Scope) -> Tensor:
    """A new handle on `value`, which `scope` differentiates."""
    leaf = alias(as_tensor(value))
    node = node_behind(leaf)
    if node.dtype.kind == "b":
        raise TypeError("cannot differentiate by a bool tensor")
    node.scope = node.scope or scope
    return leaf


def standing_for(fun: Any, name: str) -> Callable[[Any], Any]:
    """A decorator for the function that the transform `name` makes of `fun`."""
    if not callable(fun):
        raise TypeError(f"{name}: expected a function, got {fun!r:.60}")
    return functools.wraps(fun, updated=())


def linear_input(like: Tensor, scope: Scope) -> Tensor:
    """A leaf of `scope` that has no value."""
    leaf = placeholder(Spec(like.shape, like.dtype), scope, like.device)
    node_behind(leaf).scope = scope
    return leaf


def node_behind(tensor: Tensor) -> Node:
    """The node of a tensor that is known to have one."""
    node = contents(tensor)[1]
    assert node is not None
    return node


def results_of(values: Sequence[Any], name: str) -> list[Tensor]:
    """New handles on what a transformed function returned."""
    try:
        return [snapshot(as_tensor(value)) for value in values]
    except TypeError as error:
        raise TypeError(f"{name}: the function must return tensors: {error}") from None


def released(value: Any) -> Any:
    """A result without the graph behind it, unless something outside still needs that."""
    if not isinstance(value, Tensor):
        return value
    array, node = contents(value)
    return from_contents(array, None if array is not None and not (node and node.live) else node)


def or_zeros(derivative: Tensor | None, like: Tensor) -> Tensor:
    return released(filled_like(like, 0) if derivative is None else derivative)


def matching(value: Any, like: Tensor, what: str) -> Tensor:
    """A tangent or cotangent that a user gave, checked against its value and in that dtype."""
    tensor = snapshot(as_tensor(value))
    message = f"{what} has shape {{}}, but its value has shape {{}}"
    if tensor.ndim != like.ndim:
        raise ValueError(message.format(tensor.shape, like.shape))
    if not same_shape(tensor.shape, like.shape):
        for sizes in zip(tensor.shape, like.shape):
            common_size(sizes, message, tensor.shape, like.shape)
        tensor = ops.broadcast_to(tensor, shape=like.shape)
    if tensor.dtype is like.dtype:
        return tensor
    if "biufc".index(tensor.dtype.kind) > max(2, "biufc".index(like.dtype.kind)):
        raise TypeError(f"{what} is {tensor.dtype}, but its value is {like.dtype}")
    return tensor.astype(like.dtype)


def check_exact(inputs: Sequence[Tensor], outputs: Sequence[Tensor], name: str) -> None:
    """An integer input has a derivative only in a function that is integer throughout."""
    integer = next((x for x in inputs if x.dtype.kind in "iu"), None)
    if integer is not None and outputs and all(y.dtype.kind in "fc" for y in outputs):
        raise TypeError(
            f"{name}: cannot differentiate a {outputs[0].dtype} result by an {integer.dtype} "
            "input; pass floats, such as 2.0 for 2"
        )
