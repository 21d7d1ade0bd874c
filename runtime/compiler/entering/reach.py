"""Finding what a function can read from outside, so that `jit` can guard it.

The search starts at the function and its static arguments. It follows the globals and closure cells
that their code names, the items of containers, and on any object met, each attribute that any code
met names. So it needs no knowledge of which variable holds which object. A dict that is only ever
subscripted by constants is guarded at those keys alone, and a tally or a log that is only written
is not guarded at all.

The search comes before the trace. If tracing changes what it found, the next call would read
something else, so that trace is not kept.
"""

from __future__ import annotations

import array
import collections
import functools
import pickle
import re
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ...core.dispatch import Op
from ...core.dtypes import DType
from ...core.sizes import Size
from ...core.tensor import Tensor
from ..tracing import is_dead
from .arguments import flatten
from .bytecode import APPENDED, WHOLE, WRITTEN, uses_of
from .guards import Guard, Place, read

_SCALARS = (int, float, complex, str, bytes, type(None), np.generic)
_PLAIN = (*_SCALARS, np.ufunc, Tensor)
_TALLIES = (*_SCALARS, Size, DType, set, collections.Counter)
_MAPPINGS = (dict, collections.UserDict, collections.ChainMap, types.MappingProxyType)
_SEQUENCES = (list, set, collections.deque, collections.UserList, array.array, bytearray)
_OURS = ("runtime", "runtime_plugins")
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
# The special methods that a computation may call without naming them.
_SPECIAL = re.compile(
    r"__(call|wrapped|[gs]etitem|iter|next|len|contains|getattr|get|enter|bool|int|index|float"
    r"|complex|array|neg|abs|[lg][te]|[ri]?(add|sub|mul|truediv|floordiv|mod|pow|matmul|and|or))__"
)
_ALL = frozenset({WHOLE})

Parts = Iterator[tuple[Any, Any]]  # values, each with the keys that it is used with


def _package(module: Any) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def _is_tally(value: Any) -> bool:
    """Whether writing to this cannot be a program's business, since it holds no real tensor."""
    leaves = flatten(value)[0]
    return all(is_dead(x) or isinstance(x, _TALLIES) for x in leaves)


def _is_random(value: Any) -> bool:
    kind = type(value)
    if kind.__module__ == "random":
        return kind.__name__ == "Random"
    return kind.__name__ in ("Generator", "RandomState") and _package(kind.__module__) == "numpy"


class Reach:
    """What `roots` can read, as it is now."""

    def __init__(self, roots: list[Any]) -> None:
        self.attributes: dict[str, set[Any]] = {}
        self.optional: set[str] = set()
        self.variables: set[str] = set()
        self.places: dict[Any, tuple[Place, Any, Any, str]] = {}
        self.streams: dict[int, Any] = {}
        self.iterates = False
        mains = [x.func if isinstance(x, functools.partial) else x for x in roots]
        self.own_packages = {_package(getattr(x, "__module__", None)) for x in mains}
        self.grew = True
        while self.grew:
            self.grew, seen = False, {}
            stack: list[tuple[Any, Any]] = [(root, _ALL) for root in roots]
            while stack:
                value, keys = stack.pop()
                if not isinstance(value, _PLAIN) and (id(value), frozenset(keys)) not in seen:
                    seen[id(value), frozenset(keys)] = value
                    stack.extend(self.parts(value, keys))
        self.named = [(Guard(*place), name) for *place, name in self.places.values()]
        self.states = [pickle.dumps(stream) for stream in self.streams.values()]

    def change(self) -> str | None:
        """After a trace: why it holds for one call only, or None if it can be kept."""
        changed = [(guard, name) for guard, name in self.named if not guard.holds()]
        lost = [(guard, name) for guard, name in changed if _lost_tensor(guard)]
        if lost:
            for guard, _ in lost:
                guard.restore()
            raise RuntimeError(
                f"the compiled function stored a traced tensor outside itself, in {lost[0][1]}; "
                "update the tensor in place (w -= step, w[...] = new), or return the new value"
            )
        if changed:
            return f"it changes {changed[0][1]}, which it also reads; keep such state in a tensor"
        if self.states != [pickle.dumps(stream) for stream in self.streams.values()]:
            return "it draws from a generator of NumPy or Python; use rt.random.default_rng"
        if self.iterates and "next" in self.variables:
            return "it takes values from an iterator; pass them as arguments"
        return None

    def guards(self, arrays: Iterable[np.ndarray]) -> list[Guard]:
        """Guards on all that was found, and on the contents of `arrays`."""
        others = [x for x in arrays if (Place.CONTENTS, id(x), None) not in self.places]
        return [guard for guard, _ in self.named] + [Guard(Place.CONTENTS, x) for x in others]

    def is_library(self, module: Any) -> bool:
        """Code that does not change while a program runs. The state of its objects still may."""
        package = _package(module)
        if package in _OURS or package in sys.stdlib_module_names:
            return True
        path = getattr(sys.modules.get(package), "__file__", None) or ""
        return package not in self.own_packages and "-packages" in path

    def guard(self, place: Place, owner: Any, key: Any = None, name: Any = None) -> None:
        name = f"a {type(owner).__name__}" if place == Place.CONTENTS else repr(name or key)
        self.places[place, id(owner), key] = place, owner, key, name

    def follow(self, place: Place, owner: Any, key: Any, keys: Any, name: Any = None) -> Parts:
        value = read(place, owner, key)
        if not keys <= {WRITTEN, APPENDED} or not _is_tally(value):
            self.guard(place, owner, key, name)
            yield value, keys

    def name(self, attribute: str, keys: Any) -> None:
        known = self.attributes.setdefault(attribute, set())
        self.grew |= not keys <= known
        known.update(keys)

    def keys_of(self, attribute: Any) -> Any:
        """How any code that was met uses this attribute; None if none does."""
        special = isinstance(attribute, str) and _SPECIAL.fullmatch(attribute)
        return _ALL if special else self.attributes.get(attribute)

    def parts(self, value: Any, keys: Any) -> Parts:
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                yield from ((x, _ALL) for x in value.flat)
            self.guard(Place.CONTENTS, value)
        elif isinstance(value, types.FunctionType):
            yield from self.function_parts(value)
        elif isinstance(value, Op):
            yield value.function if value.plugin != "builtin" else None, keys
        elif isinstance(value, (types.MethodType, types.BuiltinMethodType)):
            yield from ((part, _ALL) for part in (value.__self__, getattr(value, "__func__", 0)))
        elif isinstance(value, functools.partial):
            yield from ((x, _ALL) for x in (value.func, value.args, value.keywords))
        elif isinstance(value, (staticmethod, classmethod)):
            yield value.__func__, keys
        elif isinstance(value, (property, functools.cached_property)):
            yield value.fget if isinstance(value, property) else value.func, keys
        elif isinstance(value, types.ModuleType) and self.is_library(value.__name__):
            yield from self.library_parts(value)
        elif _is_random(value):
            self.streams[id(value)] = value
        else:
            self.iterates |= isinstance(value, Iterator) and not hasattr(value, "write")
            yield from self.items(value, keys)
            yield from self.members(value)

    def library_parts(self, module: Any) -> Parts:
        """The generators behind `random.random()` and `np.random.normal()`."""
        if module is np and "random" in self.attributes:
            module = np.random
        if module.__name__ in ("random", "numpy.random"):
            yield module.random.__self__, _ALL

    def function_parts(self, function: types.FunctionType) -> Parts:
        code, module = function.__code__, function.__globals__.get("__name__")
        cells = dict(zip(code.co_freevars, function.__closure__ or ()))
        library = self.is_library(module)
        if library and "<locals>" in code.co_qualname:
            yield from ((read(Place.CELL, cell, None), _ALL) for cell in cells.values())
            if _package(module) in _OURS:
                return
        for (kind, name), keys in uses_of(code).items():
            if kind == "attribute":
                self.name(name, keys)
            elif kind == "variable" and name in cells:
                yield from self.follow(Place.CELL, cells[name], None, keys, name)
            elif library:
                continue
            elif kind == "variable":
                self.grew |= name == "vars" and name not in self.variables
                self.variables.add(name)
                yield from self.follow(Place.ITEM, function.__globals__, name, keys)
            elif kind == "module":
                yield from ((sys.modules.get(each), _ALL) for each in (name, _package(name)))
            else:
                self.grew |= name not in self.optional
                self.optional.add(name)
        yield from ((x, _ALL) for x in (function.__defaults__, function.__kwdefaults__))
        if not library:
            self.guard(Place.ATTRIBUTE, function, "__code__")  # which a notebook's reload replaces
            if function.__defaults__:
                self.guard(Place.ATTRIBUTE, function, "__defaults__")
            yield from self.fields(vars(function))

    def items(self, value: Any, keys: Any) -> Parts:
        if keys == {APPENDED}:
            return
        if (
            isinstance(value, dict)
            and WHOLE not in keys
            and (WRITTEN not in keys or _is_tally(value))
        ):
            for key in keys - {WRITTEN, APPENDED}:
                yield from self.follow(Place.ITEM, value, key, _ALL)
        elif isinstance(value, (*_MAPPINGS, *_SEQUENCES, tuple, frozenset)):
            if not isinstance(value, (tuple, frozenset)):
                self.guard(Place.CONTENTS, value)
            yield from (
                (x, _ALL) for x in (value.values() if isinstance(value, _MAPPINGS) else value)
            )

    def fields(self, fields: dict[str, Any]) -> Parts:
        for name in list(fields):
            if keys := self.keys_of(name):
                yield from self.follow(Place.ITEM, fields, name, keys)

    def members(self, value: Any) -> Parts:
        kind = value if isinstance(value, type) else type(value)
        fields = None if value is kind else getattr(value, "__dict__", None)
        own = not self.is_library(kind.__module__)
        if isinstance(fields, dict):
            yield from self.fields(fields)
            for name in self.optional:
                self.guard(Place.ITEM, fields, name)
            if own and ("vars" in self.variables or "__dict__" in self.attributes):
                yield fields, _ALL
        for cls in kind.__mro__:
            package = _package(cls.__module__)
            if package in sys.stdlib_module_names or package == "numpy":
                continue
            for name, member in list(vars(cls).items()):
                if value is kind and own and name in _CONSTRUCTORS:
                    yield member, _ALL
                elif not self.keys_of(name):
                    continue
                elif isinstance(member, types.MemberDescriptorType) and value is not kind:
                    yield from self.follow(Place.ATTRIBUTE, value, name, self.keys_of(name))
                else:
                    yield from self.class_member(kind, fields, cls, name)

    def class_member(self, kind: type, fields: Any, cls: type, name: str) -> Parts:
        """What `cls`, a base of `kind`, has as `name`, unless an instance's `fields` hide it."""
        member, keys = vars(cls)[name], self.keys_of(name)
        if keys == {WRITTEN} and _is_tally(member):
            return
        if not self.is_library(cls.__module__):
            # Another kind of descriptor may give a new object each time.
            known = isinstance(member, (staticmethod, classmethod))
            if known or read(Place.ATTRIBUTE, kind, name) is member:
                self.guard(Place.ATTRIBUTE, kind, name)
            if isinstance(fields, dict):
                self.guard(Place.ITEM, fields, name)
        yield member, keys


def _lost_tensor(guard: Guard) -> bool:
    """Whether a place that had real tensors now has those of the trace."""
    now = Guard(guard.place, guard.owner, guard.key).value
    before = [x for x in flatten(guard.value)[0] if isinstance(x, Tensor)]
    return any(map(is_dead, flatten(now)[0])) and not all(map(is_dead, before))
