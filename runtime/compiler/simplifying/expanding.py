"""Which nodes of a trace are computed, and which only stand for others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from ...core.graph import Node, NodeKind
from ...core.kernels import Elementwise

APPLY, PICK = NodeKind.APPLY, NodeKind.PICK


def equivalent(node: Node) -> Node | None:
    """The node that computes this one's value, if it is an identity or a composite."""
    if node.kind == APPLY:
        return node.detail[0] if node.detail is not None and node.shape is not None else None
    if node.kind == PICK:
        expansion = node.inputs[0].detail[1]
        return None if expansion is None else expansion[node.index]
    return node.inputs[0] if node.inputs else None


def _has_own_loop(node: Node) -> bool:
    return node.kind == APPLY and isinstance(node.op.kernel, Elementwise)


def _walk(starts: Iterable[Node], found: dict[Node, Node | None]) -> list[Node]:
    """Adds to `found` what these nodes need. Returns the ops that were left unexpanded."""
    stack, unexpanded = list(starts), []
    while stack:
        node = stack.pop()
        if node not in found:
            same = equivalent(node)
            if same is not None and _has_own_loop(node):
                unexpanded.append(node)
                same = None
            found[node] = same
            stack.extend(node.inputs if same is None else (same,))
    return unexpanded


def primitive_order(outputs: Sequence[Node]) -> list[tuple[Node, Node | None]]:
    """The nodes that computing `outputs` takes, inputs first, each with its equivalent.

    An op with a loop of its own is expanded only to share its parts, so not if it is the sole
    reader of its inputs.
    """
    found: dict[Node, Node | None] = {}

    def source(node: Node) -> Node:
        while (same := found[node]) is not None:
            node = same
        return node

    unexpanded = _walk(outputs, found)
    while unexpanded:
        readers = Counter([source(x) for n, same in found.items() if not same for x in n.inputs])
        sharing = [n for n in unexpanded if any(readers[source(x)] > 1 for x in n.inputs)]
        found.update([(node, node.detail[0]) for node in sharing])
        unexpanded = _walk([node.detail[0] for node in sharing], found)
    return sorted(found.items(), key=lambda entry: entry[0].serial)
