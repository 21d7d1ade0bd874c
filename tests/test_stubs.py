"""The stubs of the compiled modules say what is there."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import runtime as rt

ROOT = Path(__file__).parents[1]
STUBS = [
    path for path in sorted(ROOT.glob("runtime/**/*.pyi")) if path.with_suffix(".pyx").exists()
]


def declared(body):
    for statement in body:
        if isinstance(statement, ast.AnnAssign):
            yield statement.target.id, []
        elif isinstance(statement, ast.FunctionDef):
            yield statement.name, []
        elif isinstance(statement, ast.ClassDef):
            yield statement.name, statement.body


def members(path, name):
    return {
        member for member, _ in declared(dict(declared(ast.parse(path.read_text()).body))[name])
    }


@pytest.mark.parametrize("path", STUBS, ids=lambda path: path.stem)
def test_what_a_stub_declares_exists(path):
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    for name, body in declared(ast.parse(path.read_text()).body):
        if not name.startswith("_"):
            assert {member for member, _ in declared(body)} <= set(dir(getattr(module, name)))


def test_the_stubs_have_every_member_of_tensor():
    # In a new process, where no other test has attached a method.
    code = "import runtime; print(*vars(runtime.Tensor))"
    names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    attached = members(ROOT / "runtime/core/attached.pyi", "Attached")
    own = members(ROOT / "runtime/core/tensor.pyi", "Tensor")
    assert attached <= set(names), "run `make stubs`"
    assert {name for name in names if not name.startswith("_")} <= attached | own, (
        "run `make stubs`"
    )


def test_documented_names_are_ops():
    for name, _ in declared(ast.parse((ROOT / "runtime/documented.pyi").read_text()).body):
        assert isinstance(getattr(rt, name), rt.plugin.Op), "run `make stubs`"
