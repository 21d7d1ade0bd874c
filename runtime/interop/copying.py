"""`copy.copy`, `copy.deepcopy` and pickle."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

import runtime as rt

from ..core.convert import unshared
from ..core.tensor import Tensor, contents, resolved, tensor_method


def is_transformed(x: Tensor) -> bool:
    """Whether an open transform differentiates `x`."""
    node = contents(resolved(x))[1]
    return node is not None and node.scope is not None and node.scope.open


def is_parameter(x: Tensor) -> bool:
    """Whether `x` is a leaf of the tape, and no transform differentiates it."""
    return x.requires_grad and x.is_leaf and not is_transformed(x)


def _copy(x: Tensor, /) -> Tensor:
    """The same value, through which gradients flow back to this tensor."""
    return unshared(x)


def _deepcopy(x: Tensor, /, memo: Any) -> Tensor:
    """Of a leaf, a leaf of its own with the same `.grad`. Otherwise the same as a shallow copy."""
    if not is_parameter(x):
        return unshared(x)
    leaf = memo[id(x)] = unshared(x.detach()).requires_grad_()
    leaf.grad = copy.deepcopy(x.grad, memo)
    return leaf


def _reduce(x: Tensor, /) -> Any:
    """For pickle: the value, the device and `requires_grad`, but not `.grad`."""
    if x.requires_grad and not is_parameter(x):
        raise TypeError("pickling would cut the gradient of this tensor; call .detach() first")
    return unpickle, (np.asarray(x.detach().to_device("cpu")), x.device, x.requires_grad)


def unpickle(data: Any, device: str, requires_grad: bool) -> Tensor:
    """Stored pickles name this function, so it keeps its place and its arguments."""
    return rt.asarray(data, device=device, requires_grad=requires_grad)


tensor_method("__copy__", _copy)
tensor_method("__deepcopy__", _deepcopy)
tensor_method("__reduce__", _reduce)
