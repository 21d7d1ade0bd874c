"""Writes down, for type checkers and editors, what plugins only add at run time: `make stubs`."""

import inspect
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import runtime as rt
from runtime.plugin import Op

ROOT = Path(__file__).parents[1]
NOTICE = "# Written by tools/write_stubs.py. Run `make stubs` rather than edit it.\n"
PLAIN = (bool, int, float, str, type(None))
KNOWN_TYPES = {"Any", "None", "Tensor", "bool", "complex", "float", "int", "list", "str", "tuple"}


class Source(str):
    """Text that a signature shows without quotes."""

    __repr__ = str.__str__


def annotation(text: Any) -> Source:
    known = isinstance(text, str) and set(re.findall(r"\w+", text)) <= KNOWN_TYPES
    return Source(text if known else "Any")


def summary(thing: Any) -> str:
    first = (inspect.getdoc(thing) or "").split("\n\n")[0]
    return f'"""{first}"""' if first else "..."


def method_signature(function: Any) -> object:
    signature = inspect.signature(function)
    first, *rest = signature.parameters.values()
    parameters = [inspect.Parameter("self", first.POSITIONAL_ONLY)]
    for parameter in [first, *rest] if first.kind is first.VAR_POSITIONAL else rest:
        plain = parameter.default is parameter.empty or type(parameter.default) in PLAIN
        default = parameter.default if plain else Source("...")
        parameters.append(
            parameter.replace(annotation=annotation(parameter.annotation), default=default)
        )
    result = "Tensor" if isinstance(function, Op) else signature.return_annotation
    return inspect.Signature(parameters, return_annotation=annotation(result))


def attached_members() -> Iterator[str]:
    for name, member in sorted(vars(rt.Tensor).items()):
        if isinstance(member, property):
            yield f"@property\n    def {name}(self) -> Tensor:\n        {summary(member)}"
        elif inspect.isfunction(member) or hasattr(member, "__wrapped__"):
            member = inspect.unwrap(member)
            yield f"def {name}{method_signature(member)}:\n        {summary(member)}"


def attached_stub() -> str:
    return (
        "from typing import Any\n\nfrom .tensor import Tensor\n\n"
        'class Attached:\n    """What plugins give `Tensor` through `tensor_method`."""\n\n    '
        + "\n    ".join(attached_members())
    )


def documented_stub() -> str:
    ops = {name: op for name, op in sorted(vars(rt).items()) if isinstance(op, Op)}
    entries = [f"{name}: Op\n{summary(op) if op.__doc__ else ''}" for name, op in ops.items()]
    return "\n".join(["from .core.dispatch import Op\n", *entries])


def formatted(text: str, path: str) -> str:
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", path]
    return subprocess.check_output(command, input=f"{NOTICE}\n{text}\n", text=True, cwd=ROOT)


STUBS = {"runtime/core/attached.pyi": attached_stub, "runtime/documented.pyi": documented_stub}

if __name__ == "__main__":
    for path, stub in STUBS.items():
        (ROOT / path).write_text(formatted(stub(), path))
