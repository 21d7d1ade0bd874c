"""Running a graph without data again, on other inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ..core.graph import Node, NodeKind, current_watcher, set_recording
from ..core.tensor import Tensor, handle, off_tape, stop_gradient

PICK, STOP, ALIAS = NodeKind.PICK, NodeKind.STOP, NodeKind.ALIAS


def replay(
    order: Iterable[Node],
    values: dict[Node, Any],
    apply: Callable[[Node, list[Tensor]], Any],
    no_grad_stops: bool = False,
) -> None:
    """Fill `values` for the nodes in `order`, each op through `apply`, and as it was recorded.

    A node that has no value and is not in `order` stands for itself. With `no_grad_stops`, what was
    computed under `no_grad` blocks every derivative, as it would block the tape.
    """
    former = set_recording(True, False)
    paused, watcher = former[0], current_watcher()
    try:
        for node in order:
            if node in values:
                continue
            set_recording(paused or node.no_grad, node.derived)
            if watcher is not None:
                watcher.replaying = node.origin
            inputs = [values[x] if x in values else handle(x) for x in node.inputs]
            if node.kind == PICK:
                values[node] = inputs[0][node.index]
                continue
            if node.kind == STOP or (node.no_grad and no_grad_stops):
                inputs = [stop_gradient(x) for x in inputs]
            if node.kind in (STOP, ALIAS):
                values[node] = off_tape(inputs[0]) if node.no_grad else inputs[0]
            else:
                values[node] = apply(node, inputs)
    finally:
        set_recording(*former)
        if watcher is not None:
            watcher.replaying = None
