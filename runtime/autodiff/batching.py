"""`vmap`: trace one example without data, then replay the graph with a batch axis in front."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from ..core import trees
from ..core.convert import as_tensor
from ..core.dispatch import Op
from ..core.graph import Node, Scope, ancestors
from ..core.kernels import Elementwise
from ..core.layout import Spec
from ..core.shapes import common_size
from ..core.tensor import Tensor, contents, placeholder, restore, snapshot
from ..plugin.registry import ops
from .leaves import node_behind, released, results_of, standing_for
from .replay import replay

Function = Callable[..., Any]


def vmap(
    fun: Function, in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Function:
    """`fun` mapped over an axis of its arguments, without a loop.

    `in_axes` and `out_axes` give that axis for all arguments and results, or for each, as a prefix
    of their pytrees; None means not mapped. Keyword arguments are mapped over their first axis.
    `axis_size` is needed only when no argument is mapped.
    """

    @standing_for(fun, "vmap")
    def mapped(*args: Any, **kwargs: Any) -> Any:
        values, structure = trees.tree_flatten((args, kwargs))
        prefix = tuple(in_axes) if isinstance(in_axes, list) else in_axes
        axes = _axes("in_axes", prefix, args) + _axes("in_axes", 0, kwargs)
        inputs = [
            _unmapped(value) if axis is None else _moved(snapshot(as_tensor(value)), axis, 0)
            for value, axis in zip(values, axes)
        ]
        result = None

        def flat(*leaves: Any) -> list[Tensor]:
            nonlocal result
            positional, keywords = structure.unflatten(leaves)
            returned, tree = trees.tree_flatten(fun(*positional, **keywords))
            result = tree.unflatten(outputs := results_of(returned, "vmap"))
            return outputs

        has_batch = [axis is not None for axis in axes]
        outputs, batched, size = map_leading(flat, inputs, has_batch, axis_size)
        placed = []
        for y, varies, axis in zip(outputs, batched, _axes("out_axes", out_axes, result)):
            if axis is None and varies:
                raise ValueError("vmap: out_axes is None for a result that varies over the batch")
            placed.append(y if axis is None else _moved(y if varies else tiled(y, size), 0, axis))
        return trees.tree_structure(result).unflatten([released(y) for y in placed])

    return mapped


def _unmapped(value: Any) -> Any:
    return snapshot(value) if isinstance(value, Tensor) else value


def _axes(name: str, prefix: Any, tree: Any) -> list[int | None]:
    axes, structure = trees.tree_flatten(prefix, none_is_leaf=True)
    if not all(axis is None or isinstance(axis, int) for axis in axes):
        raise TypeError(f"vmap: {name} must hold ints and None, got {prefix!r}")
    try:
        parts = structure.flatten_up_to(tree)
    except ValueError:
        shown = trees.tree_structure(tree)
        raise ValueError(f"vmap: {name} {prefix!r} is not a prefix of {shown}") from None
    return [axis for axis, part in zip(axes, parts) for _ in trees.tree_leaves(part)]


def _moved(x: Tensor, source: int, destination: int) -> Tensor:
    for axis in (source, destination):
        if not -x.ndim <= axis < x.ndim:
            raise ValueError(f"vmap: axis {axis} is out of range for shape {x.shape}")
    order = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    return x if order == sorted(order) else ops.permute_dims(x, axes=tuple(order))


def tiled(x: Tensor, size: Any) -> Tensor:
    return ops.broadcast_to(x, shape=(size, *x.shape))


class _Example(Scope):
    """The trace of one example. A tensor from outside has no room for a value of each."""

    def __init__(self) -> None:
        super().__init__()
        self.updated: list[tuple[weakref.ref[Tensor], Tensor]] = []

    def before_update(self, tensor: Tensor) -> None:
        self.updated.append((weakref.ref(tensor), snapshot(tensor)))

    def refuse_updates_beyond(self, arguments: list[Any]) -> None:
        """The function's other variables are gone by now, or at most part of a cycle."""
        ids = set(map(id, arguments))
        others = [handle for handle, _ in self.updated if id(handle()) not in ids]
        if any(handle() is not None for handle in others):
            gc.collect()
        if any(handle() is not None for handle in others):
            raise ValueError(
                "vmap: the function updates a tensor that outlives it with a value that varies "
                "over the batch; return that value instead"
            )

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        while self.updated:
            handle, saved = self.updated.pop()
            if (tensor := handle()) is not None:
                restore(tensor, saved)


def map_leading(
    f: Callable[..., Sequence[Tensor | None]],
    inputs: Sequence[Any],
    batched: Sequence[bool],
    size: Any = None,
) -> tuple[list[Any], list[bool], Any]:
    """Map a flat function over the first axis of the `batched` inputs.

    Returns the outputs, which of them have that axis, and its size.
    """
    sizes = tuple(x.shape[0] for x, has_batch in zip(inputs, batched) if has_batch)
    sizes += () if size is None else (size,)
    if not sizes:
        raise ValueError("vmap: at least one argument must be mapped, or axis_size be given")
    size = common_size(sizes, "vmap: the mapped axes have different sizes: {}", sizes)
    values: dict[Any, Any] = {}
    examples = list(inputs)
    with _Example() as scope:
        for i, x in enumerate(inputs):
            if batched[i]:
                examples[i] = placeholder(Spec(x.shape[1:], x.dtype), scope, x.device, x)
                values[node_behind(examples[i])] = x
        outputs = list(f(*examples))
        scope.refuse_updates_beyond(examples)
    nodes = [None if y is None else contents(y)[1] for y in outputs]
    roots = [node for node in nodes if node is not None and node.trace is scope]

    def apply(node: Node, operands: list[Tensor]) -> Any:
        varies = tuple([x.trace is scope for x in node.inputs])
        return batched_call(node.op, node.attrs or {}, operands, varies, size)

    replay([node for node in ancestors(roots, scope.serial) if node.trace is scope], values, apply)
    found = [node is not None and node.trace is scope for node in nodes]
    return [values.get(node, y) for node, y in zip(nodes, outputs)], found, size


def batched_call(
    op: Op, attrs: dict[str, Any], inputs: list[Tensor], batched: tuple[bool, ...], size: Any
) -> Any:
    """`op` on inputs of which some have a batch axis in front; all results have it."""
    if isinstance(op.kernel, Elementwise):
        rank = max(x.ndim - has_batch for x, has_batch in zip(inputs, batched))
        for i, x in enumerate(inputs):
            if batched[i] and x.ndim <= rank:
                padding = (1,) * (rank + 1 - x.ndim)
                inputs[i] = ops.reshape(x, shape=(x.shape[0], *padding, *x.shape[1:]))
        return op(*inputs, **attrs)
    rule = op.rules.batch
    if rule == "leading":
        return op(*[x if b else tiled(x, size) for x, b in zip(inputs, batched)], **attrs)
    if callable(rule):
        return rule(batched, *inputs, **attrs)
    if rule is not None:
        raise ValueError(f"{op.label}: `batch` is 'leading' or a function, got {rule!r:.60}")
    from .looping import looped

    return looped(op, attrs, inputs, batched)
