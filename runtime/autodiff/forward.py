"""The forward sweep."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..core.graph import Node, NodeKind, ancestors, deriving
from ..core.tensor import Tensor, contents
from .rules import check_integers, operands_of, push

APPLY, PICK = NodeKind.APPLY, NodeKind.PICK


def path_to(outputs: Sequence[Tensor], oldest: int) -> list[Node]:
    """The nodes from `oldest` on through which a derivative may reach `outputs`, inputs first."""
    nodes = [contents(output)[1] for output in outputs]
    return ancestors([node for node in nodes if node is not None], oldest, True)


def tangent_of(node: Node, tangents: tuple[Any, ...]) -> Any:
    """A node's tangent from those of its inputs, of which at least one is present."""
    if node.kind == APPLY:
        for source, tangent in zip(node.inputs, tangents):
            if tangent is not None:
                check_integers(node.op, source, node)
        return push(node.op, node.attrs, operands_of(node), tangents)
    return tangents[0][node.index] if node.kind == PICK else tangents[0]


def push_forward(outputs: Sequence[Tensor], seeds: dict[Node, Any]) -> list[Tensor | None]:
    """The tangent of each output, from the tangents of some nodes. None is a true zero."""
    known: dict[Any, Any] = {node: seed for node, seed in seeds.items() if seed is not None}
    order = path_to(outputs, min((node.serial for node in seeds), default=0))
    wanted = [contents(output)[1] for output in outputs]
    last_user: dict[Any, Any] = {source: node for node in order for source in node.inputs}
    last_user.update(dict.fromkeys(wanted))
    with deriving():
        for node in order:
            tangents = tuple([known.get(source) for source in node.inputs])
            if node not in seeds and any(tangent is not None for tangent in tangents):
                known[node] = tangent_of(node, tangents)
                for source in node.inputs:
                    if last_user[source] is node:
                        known.pop(source, None)
    return [known.get(node) for node in wanted]
