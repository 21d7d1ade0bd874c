"""Writes docs/ops.md from the namespaces and the registry: `make docs`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import runtime as rt
from runtime.plugin import Op, load_plugins
from runtime.plugin.listing import described

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"
NAMESPACES = {
    "rt": "the array API standard 2025.12, then NumPy",
    "rt.linalg": "the standard, `numpy.linalg` and `scipy.linalg`",
    "rt.fft": "the standard and `numpy.fft`",
    "rt.special": "`scipy.special`",
    "rt.nn": "`torch.nn.functional`",
    "rt.random": "`numpy.random`",
}
INTRODUCTION = """\
<!-- Written by tools/write_op_list.py. Run `make docs` rather than edit it. -->

# Ops

These are the built-in functions, and then the ops that they are made of. `help` shows a function's
arguments. [Conventions](conventions.md) says what happens at kinks, ties and singular points.
"""
KINDS = """\
## Registered ops

Each is `rt.ops.NAME`, takes its operands by position and its attributes by keyword, and appears
under this name in a traced program. A *composite* is a function of other ops. An *elementwise* op
states its partial derivatives, a *linear* one its transpose, and a *custom* one a Jacobian product.
"any" means that the op itself restricts no dtype; the ops that it is made of may.
"""


def functions(namespace: str) -> Iterator[str]:
    module = rt if namespace == "rt" else getattr(rt, namespace.removeprefix("rt."))
    for name in dir(module):
        value = getattr(module, name)
        from_family = getattr(value, "__module__", "").startswith("runtime_plugins.")
        if not name.startswith("_") and (isinstance(value, Op) or from_family):
            yield f"`{name}`"


def row(op: Op) -> str:
    name, _, kind, dtypes, _ = described(op)
    doc = op.__doc__ or f"The op behind `rt.{name}`."
    summary = " ".join(inspect.cleandoc(doc).split("\n\n")[0].split())
    summary = re.sub(r"[*|<](?=[^`]*(?:`[^`]*`[^`]*)*$)", r"\\\g<0>", summary)  # outside code
    return f"| `{name}` | {kind} | {dtypes} | {summary} |"


def page() -> str:
    parts = [INTRODUCTION]
    for namespace, model in NAMESPACES.items():
        names = textwrap.fill(", ".join(functions(namespace)), 100)
        parts.append(f"## `{namespace}`\n\nNamed as in {model}.\n\n{names}\n")
    load_plugins()
    rows = [row(op) for op in rt.ops if op.plugin == "builtin"]
    table = ["| Op | Kind | Dtypes | What it computes |", "|---|---|---|---|", *rows, ""]
    return "\n".join([*parts, KINDS, *table])


if __name__ == "__main__":
    PAGE.write_text(page())
