"""Programs as pictures, by way of Graphviz."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..core.graph import Node
from . import listing
from .recorded import Recorded

LONGEST_LINE = 80
MOST_DRAWN = 1500  # boxes and arrows; Graphviz's time grows much faster than their number


def _label(*lines: str) -> str:
    """A quoted string that Graphviz shows as it is, although it reads escapes and HTML entities."""
    shown = []
    for line in lines:
        line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
        line = line if len(line) <= LONGEST_LINE else line[: LONGEST_LINE - 3] + "..."
        shown.append(line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;"))
    return '"' + "\\n".join(shown) + '"'


def graphviz(
    name: str, names: Sequence[str], graph: Recorded, expands: Callable[[str], bool]
) -> str:
    """The listing as a graph. Constants stand in their ops' boxes, and derivatives are tinted."""
    rows = [f"label={_label(name)} labelloc=t", "node [shape=box style=filled fillcolor=white]"]
    boxes: dict[Any, str] = {}

    def add(key: Any, lines: Sequence[str], colour: str, operands: Sequence[Any] = ()) -> None:
        boxes[key] = f"n{len(boxes)}"
        rows.append(f"{boxes[key]} [label={_label(*lines)} fillcolor={colour}]")
        sources = [(i, x) for i, x in enumerate(operands) if isinstance(x, Node) and x in boxes]
        for position, x in sources:
            order = f" [label={position} fontsize=9]" * (len(sources) > 1)
            rows.append(f"{boxes[x]} -> {boxes[key]}{order}")

    def shown(x: Any) -> str:
        return repr(x) if not isinstance(x, Node) else "_" if x in boxes else listing.source_text(x)

    for node, text in listing.input_names(names, graph).items():
        add(node, [text, listing.spec_text(node)], "lightblue")
    listed, outputs = listing.lines(graph, expands)
    for node, op, operands, attrs in listed:
        if op:
            arguments = [*map(shown, operands), *(f"{k}={v!r}" for k, v in attrs.items())]
            call = op if set(arguments) == {"_"} else f"{op}({', '.join(arguments)})"
            add(
                node,
                [call, listing.spec_text(node)],
                "wheat" if node.derived else "white",
                operands,
            )
    for position, node in enumerate(outputs):
        constant = [] if node in boxes else [shown(node)]
        add(position, [f"output {position}", *constant], "palegreen", [node])
    return "digraph {\n" + "".join(f"  {row}\n" for row in rows) + "}\n"


def svg(text: str) -> str | None:
    """The picture; None, for which a notebook shows text, if it is huge or `dot` is missing."""
    import shutil
    import subprocess

    if text.count("\n") > MOST_DRAWN or shutil.which("dot") is None:
        return None
    return subprocess.check_output(["dot", "-Tsvg"], input=text, encoding="utf-8")
