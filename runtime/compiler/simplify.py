"""From a trace to values: expand composites, merge equal subexpressions, fold constants.

The user's own arithmetic is never rearranged. Broadcasts stay implicit until an op needs them, so
that work on a broadcast value is done once.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..core.dtypes import float32, float64
from ..core.graph import Node, NodeKind
from ..core.kernels import Elementwise, Reduce, View
from ..core.sizes import Size
from ..core.tensor import contents, from_contents
from ..plugin.registry import ops
from .algebra import Algebra, Scaled
from .values import Graph, Shape, Value, joint_shape

SOURCE, APPLY, PICK, SIZE = NodeKind.SOURCE, NodeKind.APPLY, NodeKind.PICK, NodeKind.SIZE


def equivalent(node: Node) -> Node | None:
    """The node that computes this one's value, if it is an identity or a composite."""
    if node.kind == APPLY:
        return node.detail[0] if node.detail is not None and node.shape is not None else None
    if node.kind == PICK:
        expansion = node.inputs[0].detail[1]
        return None if expansion is None else expansion[node.index]
    return node.inputs[0] if node.inputs else None


def primitive_order(outputs: Sequence[Node]) -> list[tuple[Node, Node | None]]:
    """The nodes that computing `outputs` takes, inputs first, each with its equivalent."""
    found: dict[int, tuple[Node, Node | None]] = {}
    stack = list(outputs)
    while stack:
        node = stack.pop()
        if node.serial not in found:
            same = equivalent(node)
            found[node.serial] = node, same
            stack.extend(node.inputs if same is None else (same,))
    return [found[serial] for serial in sorted(found)]


class Simplifier:
    def __init__(self, inputs: Sequence[Node], sizes: Sequence[Any]) -> None:
        self.graph, self.sizes = Graph(), sizes
        self.algebra = Algebra(self.graph)
        self.shapes: dict[int, Shape] = {}
        self.results: dict[Node, Scaled] = {}
        for position, node in enumerate(inputs):
            self.results[node] = (
                1.0,
                self.graph.source(position, position, self.shape(node), node.dtype),
            )

    def shape(self, node: Node) -> Shape:
        key = id(node.shape)
        if key not in self.shapes:
            self.shapes[key] = tuple(
                [self.sizes[n.index] if type(n) is Size else n for n in node.shape]
            )
        return self.shapes[key]

    def narrow(self, node: Node) -> Value:
        """A value that broadcasts to the node's."""
        return self.algebra.applied(self.results[node], node.dtype)

    def broadcast(self, value: Value, node: Node) -> Value:
        shape = self.shape(node)
        if value.shape == shape:
            return value
        return self.graph.apply(
            ops.broadcast_to, (value,), {"shape": node.shape}, shape, node.dtype, False
        )

    def full(self, node: Node) -> Value:
        return self.broadcast(self.narrow(node), node)

    def constant(self, array: Any, key: Any) -> Scaled:
        layout = array.layout
        if layout.shape or layout.device != "cpu":
            small = layout.size <= 64 and layout.device == "cpu" and not layout.dtype.is_half
            key = (layout, array.numpy().tobytes()) if small else key
            return 1.0, self.graph.source(key, array, layout.shape, layout.dtype)
        if layout.dtype.is_half:
            return 1.0, self.graph.source(key, array, (), layout.dtype)
        return 1.0, self.graph.scalar(array.item(), layout.dtype, array)

    def visit(self, node: Node) -> Scaled:
        if node.kind == SOURCE:
            return self.constant(node.array, node)
        if node.kind == SIZE:
            return 1.0, self.graph.source((Size, node.detail.index), node.detail, (), node.dtype)
        if node.kind == PICK:
            call = self.results[node.inputs[0]][1]
            assert call is not None
            shape = joint_shape(*call.inputs) if call.op.kind == "elementwise" else self.shape(node)
            return 1.0, self.graph.source((call, node.index), node.index, shape, node.dtype, call)
        kernel = node.op.kernel
        if isinstance(kernel, Elementwise):
            return self.elementwise(node)
        shape = None if node.shape is None else self.shape(node)
        if isinstance(kernel, (View, Reduce)):
            (x,) = node.inputs
            factor, value = self.results[x]
            if isinstance(kernel, Reduce) and self.shape(x) == shape:
                return factor, value
            if isinstance(kernel, View):
                if kernel.broadcasts or value is None or not value.shape:
                    return factor, value
                inputs: tuple[Value, ...] = (self.broadcast(value, x),)
                return factor, self.graph.apply(
                    node.op, inputs, node.attrs, shape, node.dtype, False
                )
        inputs = tuple([self.full(x) for x in node.inputs])
        return 1.0, self.graph.apply(node.op, inputs, node.attrs, shape, node.dtype, node.derived)

    def factored(self, node: Node) -> Scaled:
        factor, value = self.results[node]
        if value is not None and value.number and math.isfinite(value.number):
            return factor * value.number, None
        return factor, value

    def elementwise(self, node: Node) -> Scaled:
        op, dtype = node.op, node.dtype
        if op.arithmetic == "copy":
            return self.results[node.inputs[0]]
        if (
            node.derived
            and op.arithmetic in ("+", "*", "neg")
            and (dtype is float32 or dtype is float64)
        ):
            first = self.factored(node.inputs[0])
            if op.arithmetic == "neg":
                return -first[0], first[1]
            combine = self.algebra.add if op.arithmetic == "+" else self.algebra.multiply
            return combine(first, self.factored(node.inputs[1]), dtype)
        inputs = tuple([self.narrow(x) for x in node.inputs])
        if dtype is not None and all([x.number is not None for x in inputs]):
            folded = _folded(node, inputs)
            if folded is not None:
                return self.constant(folded, node)
        shape = None if dtype is None else joint_shape(*inputs)
        return 1.0, self.graph.apply(op, inputs, node.attrs, shape, dtype, False)


def _folded(node: Node, inputs: Sequence[Value]) -> Any:
    if node.attrs and any(type(value) is Size for value in node.attrs.values()):
        return None
    try:
        result = node.op(*[from_contents(x.source, None) for x in inputs], **(node.attrs or {}))
    except (ArithmeticError, ValueError):
        return None  # it will raise when it runs, unless the tensor turns out to be empty
    return contents(result)[0]


def simplify(
    inputs: Sequence[Node],
    outputs: Sequence[Node],
    order: Sequence[tuple[Node, Node | None]],
    sizes: Sequence[Any],
) -> list[Value]:
    """The value of each output, when the entries of the trace's size table are `sizes`.

    The result also serves any other sizes among which the same ones are equal, 0 or 1.
    """
    simplifier = Simplifier(inputs, sizes)
    results = simplifier.results
    for node, same in order:
        if node not in results:
            results[node] = simplifier.visit(node) if same is None else results[same]
    return [simplifier.full(node) for node in outputs]
