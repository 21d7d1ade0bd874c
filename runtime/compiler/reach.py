"""Finding what a function can read from outside, so that `jit` can guard it.

The search starts at the function and its static arguments. It follows the globals and closure cells
that their code names, the items of containers, and on any object met, each attribute that any code
met names. So it needs no knowledge of which variable holds which object. A container that is only
ever subscripted by constants is guarded at those keys alone.
"""

from __future__ import annotations

import dis
import functools
import sys
import types
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..core.dispatch import Op
from ..core.tensor import Tensor, contents
from .guards import MISSING, Guard, Place, read

WHOLE = object()
_PLAIN = (int, float, complex, str, bytes, type(None), np.generic, np.ufunc)
_SPECIAL = ("__call__", "__getitem__", "__iter__", "__len__", "__getattr__", "__wrapped__")
_ADDERS = ("append", "extend", "add")
_OURS = ("runtime", "runtime_plugins")

Uses = dict[tuple[str, str], set[Any]]


@functools.lru_cache(maxsize=1024)
def _uses(code: types.CodeType) -> Uses:
    """For each ("variable" | "attribute", name) that `code` loads: the constant keys it is given."""
    found: Uses = {}
    instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    for load, first, second in zip(instructions, instructions[1:], [*instructions[2:], None]):
        if load.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"):
            keys = found.setdefault(("variable", load.argval), set())
        elif load.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"):
            keys = found.setdefault(("attribute", load.argval), set())
        else:
            continue
        subscript = second and (second.opname == "BINARY_SUBSCR" or second.argrepr == "[]")
        if subscript and first.opname == "LOAD_CONST" and isinstance(first.argval, (str, int)):
            keys.add(first.argval)
        elif not (first.opname in ("LOAD_ATTR", "LOAD_METHOD") and first.argval in _ADDERS):
            keys.add(WHOLE)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            for name, keys in _uses(constant).items():
                found.setdefault(name, set()).update(keys)
        elif isinstance(constant, str) and "getattr" in code.co_names:
            found.setdefault(("attribute", constant), set()).add(WHOLE)
    return found


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


class _Search:
    def __init__(self, roots: list[Any]) -> None:
        self.roots = roots
        self.attributes: dict[str, set[Any]] = {name: {WHOLE} for name in _SPECIAL}
        self.own_packages = {_package(getattr(root, "__module__", None)) for root in roots}
        self.places: dict[Any, tuple[Place, Any, Any]] = {}
        self.grew = True

    def run(self) -> Iterable[tuple[Place, Any, Any]]:
        while self.grew:
            self.grew, seen = False, {}
            stack: list[tuple[Any, Any]] = [(root, {WHOLE}) for root in self.roots]
            while stack:
                value, keys = stack.pop()
                if not isinstance(value, _PLAIN) and (id(value), frozenset(keys)) not in seen:
                    seen[id(value), frozenset(keys)] = value
                    stack.extend(self.parts(value, keys))
        return self.places.values()

    def is_library(self, module: str | None) -> bool:
        """Code that does not change while a program runs. The state of its objects still may."""
        package = _package(module)
        if package in _OURS or package in sys.stdlib_module_names:
            return True
        path = getattr(sys.modules.get(package), "__file__", None) or ""
        return package not in self.own_packages and "-packages" in path

    def guard(self, place: Place, owner: Any, key: Any = None) -> Any:
        self.places[place, id(owner), key] = place, owner, key
        return None if place == Place.CONTENTS else read(place, owner, key)

    def parts(self, value: Any, keys: set[Any]) -> Iterator[tuple[Any, Any]]:
        if isinstance(value, Tensor):
            node = contents(value)[1]
            if node is not None and node.trace is not None and not node.trace.open:
                raise RuntimeError(
                    "the compiled function stored a traced tensor outside itself; update the "
                    "tensor in place (w -= step, w[...] = new), or return the new value"
                )
        elif isinstance(value, np.ndarray):
            if not value.dtype.hasobject:
                self.guard(Place.CONTENTS, value)
        elif isinstance(value, types.FunctionType):
            yield from self.function_parts(value)
        elif isinstance(value, Op):
            yield value.function if value.plugin != "builtin" else None, keys
        elif isinstance(value, (types.MethodType, types.BuiltinMethodType)):
            yield from ((part, {WHOLE}) for part in (value.__self__, getattr(value, "__func__", 0)))
        elif isinstance(value, functools.partial):
            yield from ((x, {WHOLE}) for x in (value.func, *value.args, *value.keywords.values()))
        elif isinstance(value, (property, staticmethod, classmethod)):
            yield value.fget if isinstance(value, property) else value.__func__, keys
        else:
            yield from self.items(value, keys)
            yield from self.members(value)

    def function_parts(self, function: types.FunctionType) -> Iterator[tuple[Any, Any]]:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
        module = function.__globals__.get("__name__")
        if self.is_library(module) and "<locals>" in function.__code__.co_qualname:
            yield from ((read(Place.CELL, cell, None), {WHOLE}) for cell in cells.values())
            if _package(module) in _OURS:
                return
        for (kind, name), keys in _uses(function.__code__).items():
            if kind == "attribute":
                known = self.attributes.get(name)
                self.grew |= known is None or not keys <= known
                self.attributes.setdefault(name, set()).update(keys)
            elif name in cells:
                yield self.guard(Place.CELL, cells[name]), keys
            elif not self.is_library(module):
                yield self.guard(Place.ITEM, function.__globals__, name), keys
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        yield from ((default, {WHOLE}) for default in defaults)

    def items(self, value: Any, keys: set[Any]) -> Iterator[tuple[Any, Any]]:
        if isinstance(value, dict) and WHOLE not in keys:
            yield from ((self.guard(Place.ITEM, value, key), {WHOLE}) for key in keys)
        elif keys and isinstance(value, (dict, list, tuple, set, deque)):
            if not isinstance(value, tuple):
                self.guard(Place.CONTENTS, value)
            yield from (
                (x, {WHOLE}) for x in (value.values() if isinstance(value, dict) else value)
            )

    def members(self, value: Any) -> Iterator[tuple[Any, Any]]:
        if isinstance(value, types.ModuleType) and self.is_library(value.__name__):
            return
        classes = value.__mro__ if isinstance(value, type) else type(value).__mro__
        fields = None if isinstance(value, type) else getattr(value, "__dict__", None)
        for name in [name for name in fields or () if name in self.attributes]:
            yield self.guard(Place.ITEM, fields, name), self.attributes[name]
        for cls in classes:
            package = _package(cls.__module__)
            if package in sys.stdlib_module_names or package == "numpy":
                continue
            for name in [name for name in vars(cls) if name in self.attributes]:
                member = vars(cls)[name]
                if isinstance(member, types.MemberDescriptorType):
                    member = self.guard(Place.ATTRIBUTE, value, name)
                elif isinstance(member, types.FunctionType) or not hasattr(member, "__get__"):
                    if not self.is_library(cls.__module__):
                        self.guard(Place.ATTRIBUTE, cls, name)
                        if isinstance(fields, dict):
                            self.guard(Place.ITEM, fields, name)
                if member is not MISSING:
                    yield member, self.attributes[name]


def guards_for(roots: list[Any], arrays: Iterable[np.ndarray]) -> list[Guard]:
    """Guards on all that `roots` can reach, and on the contents of `arrays`."""
    search = _Search(roots)
    for array in arrays:
        search.guard(Place.CONTENTS, array)
    return [Guard(*place) for place in search.run()]
