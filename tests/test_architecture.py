"""Imports run one way, and the built-in ops use only what an outsider may."""

import ast
import importlib.util
import re
from pathlib import Path

import pytest

import runtime.plugin

ROOT = Path(__file__).parent.parent
LAYERS = ["core", "plugin", "autodiff", "compiler", "cuda", "conformance"]
CYTHON_IMPORT = re.compile(r"^\s*(?:from (\S+) c?import (\w*)|c?import ([\w.]+))", re.MULTILINE)


def sources(folder):
    found = (ROOT / folder).rglob("*")
    return sorted(path for path in found if path.suffix in (".py", ".pyx", ".pxd", ".pxi"))


def imports(path):
    """The full name of all that a file imports, inside functions too."""
    if path.suffix == ".py":
        pairs = []
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                pairs += [(alias.name, "") for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                module = "." * node.level + (node.module or "")
                pairs += [(module, alias.name) for alias in node.names]
    else:
        pairs = [(a or b, name) for a, name, b in CYTHON_IMPORT.findall(path.read_text())]
    package = ".".join(path.parent.relative_to(ROOT).parts)
    resolved = [(importlib.util.resolve_name(module, package), name) for module, name in pairs]
    return {f"{module}.{name}".rstrip(".") for module, name in resolved}


def test_every_form_of_import_is_seen():
    assert "runtime.core.dispatch.Op" in imports(ROOT / "runtime/plugin/constructors.py")
    assert "runtime.core.operators.Operation" in imports(ROOT / "runtime/core/op.pyx")
    assert "runtime" in imports(ROOT / "plugins/__init__.py")


# The kit comes last and uses the runtime as its users do.
@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_layer_imports_only_those_below_it(layer):
    allowed = [["runtime", name] for name in LAYERS[: LAYERS.index(layer) + 1]]
    upward = [
        f"{path.name}: {name}"
        for path in sources(f"runtime/{layer}")
        for name in imports(path)
        if name.startswith("runtime") and name.split(".")[:2] not in allowed
    ]
    assert not upward


def is_public(name):
    _, first, second, *_ = [*name.split("."), "", ""]
    if first == "plugin":
        return second in ("", "abi", "stacks", "vector", *runtime.plugin.__all__)
    return first not in LAYERS and not re.search(r"\._(?!_)", name)


@pytest.mark.parametrize("folder", ["plugins", "examples/plugins"])
def test_plugins_use_public_names_only(folder):
    private = []
    for path in sources(folder):
        used = {name for name in imports(path) if name.partition(".")[0] == "runtime"}
        used |= {f"runtime{name}" for name in re.findall(r"\brt((?:\.\w+)+)", path.read_text())}
        private += [f"{path.name}: {name}" for name in used if not is_public(name)]
    assert not private


def test_no_op_is_stated_in_the_runtime():
    constructors = re.compile(r"(?<![\w.`])(?<!def )(elementwise|linear|composite|custom)\(")
    paths = [path for path in sources("runtime") if path.parent.name != "plugin"]
    assert not [path.name for path in paths if constructors.search(path.read_text())]


def test_the_files_that_the_architecture_names_exist():
    text = (ROOT / "docs/architecture.md").read_text()
    names = re.findall(r"`([\w/]+\.(?:py|pyx|c|h))`", text)
    files = ["/setup.py", "/tests/test_architecture.py"]
    files += [str(path) for top in ("runtime", "plugins") for path in (ROOT / top).rglob("*.*")]
    assert names
    assert not [name for name in names if not any(path.endswith(f"/{name}") for path in files)]
