"""Programs and profiles as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..core.graph import Node, NodeKind
from .recorded import Recorded
from .simplifying.expanding import equivalent


class Line(NamedTuple):
    """One op of a program as a reader sees it. An operand is a node or a Python scalar."""

    node: Node
    name: str
    operands: Sequence[Any]
    attrs: dict[str, Any]


def _line(node: Node, expands: Callable[[str], bool]) -> Line | Node:
    """The line for a node, or the node that is shown in its place."""
    if node.kind == NodeKind.ALIAS and node.detail is not None:
        op, operands, attrs = node.detail
        if not expands(op.name):
            return Line(
                node, op.name + f"[{node.index}]" * (node.index >= 0), operands, attrs or {}
            )
    if node.kind == NodeKind.STOP:
        return Line(node, "stop_gradient", node.inputs, {})
    call = node.inputs[0] if node.kind == NodeKind.PICK else node
    same = equivalent(node)
    if same is not None and (call.op is None or expands(call.op.name)):
        return same
    if call.op is None:
        return Line(node, "", (), {})
    name = call.op.name + f"[{node.index}]" * (call is not node)
    return Line(node, name, call.inputs, call.attrs or {})


def lines(graph: Recorded, expands: Callable[[str], bool]) -> tuple[list[Line], list[Node]]:
    """The program's lines in order, sources included, and its outputs among them."""

    def shown(node: Any) -> Any:
        while isinstance(node, Node) and isinstance(line := _line(node, expands), Node):
            node = line
        return node

    outputs = [shown(node) for node in graph.outputs]
    found: dict[int, Line] = {}
    stack = list(outputs)
    while stack:
        node = stack.pop()
        if isinstance(node, Node) and node.serial not in found:
            line: Any = _line(node, expands)
            found[node.serial] = line._replace(operands=[shown(x) for x in line.operands])
            stack.extend(found[node.serial].operands)
    return [found[serial] for serial in sorted(found)], outputs


def spec_text(node: Node) -> str:
    return f"{node.dtype}[{', '.join(map(str, node.shape))}]"


def source_text(node: Node) -> str:
    """A constant or a size."""
    if node.kind == NodeKind.SIZE:
        return str(node.detail)
    if node.shape or node.device != "cpu":
        return f"constant {spec_text(node)}"
    return repr(node.array.item())


def input_names(names: Sequence[str], graph: Recorded) -> dict[Node, str]:
    hidden = [f"captured{i}" for i in range(len(graph.inputs) - len(names))]
    return dict(zip(graph.inputs, [*names, *hidden]))


def text(name: str, names: Sequence[str], graph: Recorded, expands: Callable[[str], bool]) -> str:
    known = input_names(names, graph)
    rows = [f"program {name}({', '.join(f'{known[x]}: {spec_text(x)}' for x in graph.inputs)}):"]
    listed, outputs = lines(graph, expands)
    for node, op, operands, attrs in listed:
        if not op:
            known[node] = known.get(node) or source_text(node)
            continue
        arguments = [known[x] if isinstance(x, Node) else repr(x) for x in operands]
        arguments += [f"{key}={value!r}" for key, value in attrs.items()]
        known[node] = f"%{len(rows)}"
        rows.append(f"  {known[node]}: {spec_text(node)} = {op}({', '.join(arguments)})")
    return "\n".join([*rows, f"  return {', '.join(known[node] for node in outputs)}"])


class Profile(list[tuple[str, float]]):
    """The ops and the seconds of each step of a call. It prints as a table, slowest first."""

    def __str__(self) -> str:
        seconds: dict[str, float] = {}
        for label, time in self:
            seconds[label] = seconds.get(label, 0.0) + time
        counts, total = Counter(label for label, _ in self), sum(seconds.values())
        rows = [f"{'time (us)':>12} {'share':>6} {'steps':>6}  ops"]
        for label in sorted(seconds, key=lambda label: -seconds[label]):
            share = seconds[label] / (total or 1)
            rows.append(f"{seconds[label] * 1e6:12.1f} {share:6.0%} {counts[label]:6}  {label}")
        return "\n".join([*rows, f"{total * 1e6:12.1f} in all, with row blocks on one thread"])
