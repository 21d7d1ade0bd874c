"""Nodes that compute the same thing, so that a derivative passes through only one of them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from ..core.graph import Node, NodeKind
from ..core.sizes import frozen

MOST_COMPARED = 64  # elements of a constant


def content(node: Node, twin: Callable[[Node], Node]) -> Any:
    """What equal nodes have in common, given each input's first equal; or the node itself."""
    if node.kind == NodeKind.APPLY:
        return node.op, frozen(node.attrs), node.no_grad, *map(twin, node.inputs)
    if node.kind in (NodeKind.PICK, NodeKind.STOP):
        return node.kind, node.index, twin(node.inputs[0])
    if node.kind == NodeKind.SIZE:
        return frozen(node.detail), node.dtype
    array = node.array if node.kind == NodeKind.SOURCE and not node.live else None
    if array is None or node.device != "cpu" or node.dtype.is_half:
        return node
    return (array.layout, array.numpy().tobytes()) if array.layout.size <= MOST_COMPARED else node


def repeats(order: list[Node], targets: Collection[Node]) -> dict[Node, Node]:
    """Each node that repeats an earlier one, with that one.

    A function that takes several derivatives of a network records the network once for each. The
    transforms that did so have ended, so their leaves are no more than new names for their inputs.
    """
    found: dict[Node, Node] = {}
    first: dict[Any, Node] = {}

    def twin(node: Node) -> Node:
        return found.get(node, node)

    for node in order:
        if node in targets or node.leaf:
            continue
        if node.kind == NodeKind.ALIAS and not node.no_grad:
            found[node] = twin(node.inputs[0])
        elif (earlier := first.setdefault(content(node, twin), node)) is not node:
            found[node] = earlier
    return found
