"""How tensors enter and leave a transform."""

from ..core cimport dtypes
from ..core.convert cimport as_tensor
from ..core.graph cimport Node, Scope, is_live, thread_state
from ..core.tensor cimport Tensor, alias, new_tensor, snapshot
from .arithmetic cimport filled_like

import functools

from ..core.convert import unshared
from ..core.layout import Spec
from ..core.shapes import common_size, same_shape
from ..core.tensor import placeholder
from ..plugin.registry import ops


def fresh_leaf(value, Scope scope):
    """A new handle on `value`, which `scope` differentiates."""
    cdef Tensor leaf = alias(as_tensor(value))
    cdef Node node = leaf.node
    if node.dtype.category == dtypes.BOOLEAN:
        raise TypeError("cannot differentiate by a bool tensor")
    node.scope = node.scope or scope
    return leaf


def standing_for(fun, str name):
    """A decorator for the function that the transform `name` makes of `fun`."""
    if not callable(fun):
        raise TypeError(f"{name}: expected a function, got {fun!r:.60}")
    return functools.partial(named_after, fun)


def named_after(fun, transformed):
    # As functools.wraps, which takes longer than a small gradient.
    transformed.__wrapped__, transformed.__doc__ = fun, fun.__doc__
    transformed.__name__ = getattr(fun, "__name__", transformed.__name__)
    transformed.__qualname__ = getattr(fun, "__qualname__", transformed.__qualname__)
    transformed.__module__ = getattr(fun, "__module__", None)
    return transformed


def linear_input(Tensor like, Scope scope):
    """A leaf of `scope` that has no value."""
    leaf = placeholder(Spec(like.shape, like.dtype), scope, like.device)
    node_behind(leaf).scope = scope
    return leaf


def node_behind(Tensor tensor not None):
    """The node of a tensor that is known to have one."""
    assert tensor.node is not None
    return tensor.node


def results_of(values, str name):
    """New handles on what a transformed function returned."""
    try:
        return [snapshot(as_tensor(value)) for value in values]
    except TypeError as error:
        raise TypeError(f"{name}: the function must return tensors: {error}") from None


cpdef object released(object value):
    """A result without the graph behind it, unless something outside still needs that."""
    if not isinstance(value, Tensor):
        return value
    cdef Tensor tensor = value
    if thread_state().watcher != NULL:
        (<object>thread_state().watcher).releasing(tensor.array)
    return new_tensor(tensor.array, tensor.node if tensor.array is None or is_live(tensor.node) else None)


def or_zeros(Tensor derivative, Tensor like):
    return released(filled_like(like, 0) if derivative is None else derivative)


def matching(value, Tensor like, str what):
    """A tangent or cotangent that a user gave, checked against its value and in that dtype."""
    tensor = unshared(as_tensor(value))
    if not tensor.ndim and tensor.device != like.device:
        tensor = tensor.to_device(like.device)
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


def check_exact(list inputs, list outputs, str name):
    """An integer input has a derivative only in a function that is integer throughout."""
    integers = [x for x in inputs if (<Tensor>x).spec().dtype.category == dtypes.INTEGER]
    if integers and outputs and all([y.dtype.kind in "fc" for y in outputs]):
        raise TypeError(
            f"{name}: cannot differentiate a {outputs[0].dtype} result by an {integers[0].dtype} "
            "input; pass floats, such as 2.0 for 2"
        )
