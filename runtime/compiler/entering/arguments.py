"""The arguments of a compiled function: which are inputs, and what tells the others apart."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from ...core import trees
from ...core.convert import as_tensor, from_data
from ...core.layout import Spec
from ...core.sizes import Size, frozen, require
from ...core.tensor import Tensor, contents

_NAMESPACE = "runtime.jit"
_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_DEEPEST_KEY = 16


@functools.cache
def _keep_dicts_in_order() -> None:
    """Until the process ends, but only in our namespace."""
    setting = contextlib.ExitStack()
    setting.enter_context(trees.dict_insertion_ordered(True, namespace=_NAMESPACE))
    atexit.register(setting.close)  # or it would end while optree is being torn down


def flatten(tree: Any) -> tuple[list[Any], Any]:
    """Leaves and structure. Dicts in another order differ, since a function may loop over one."""
    _keep_dicts_in_order()
    return trees.tree_flatten(tree, namespace=_NAMESPACE)


class _Identity:
    """Keeps an object alive, so that no other can take its address."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Identity and other.value is self.value


def static_key(value: Any, depth: int = 0) -> Any:
    """Equal only for values that a function cannot tell apart: not for 1 and 1.0, however deep."""
    kind = type(value)
    if kind is int or kind is str or value is None or kind is Static:
        return value
    if kind.__eq__ is object.__eq__:
        return value
    if isinstance(value, (float, complex, slice)):
        return frozen(value)
    if depth > _DEEPEST_KEY or kind is Tensor:
        return _Identity(value)
    if isinstance(value, (tuple, list, set, frozenset, dict)):
        parts = value.items() if isinstance(value, dict) else value
    elif kind.__hash__ is None:
        return _Identity(value)  # its fields are guarded instead
    elif dataclasses.is_dataclass(value):
        parts = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    elif type(getattr(value, "__dict__", None)) is dict and not callable(value):
        parts = vars(value).items() or [_Identity(value)]
    else:
        return kind, value
    return kind, *[static_key(part, depth + 1) for part in parts]


class Static:
    """An argument that is part of the program, as one leaf."""

    def __init__(self, value: Any) -> None:
        self.value, self.key = value, static_key(value)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return type(other) is Static and other.key == self.key


def thawed(leaf: Any) -> Any:
    return leaf.value if type(leaf) is Static else leaf


def parameters_of(f: Callable[..., Any]) -> list[str]:
    """The names of the parameters that can be given by position."""
    try:
        found = inspect.signature(f).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def leaf_names(parameters: Sequence[str], structure: Any) -> list[str]:
    """What a user would call each leaf of (args, kwargs)."""
    names = []
    for _, name, *keys in structure.paths():
        if isinstance(name, int):
            name = parameters[name] if name < len(parameters) else f"args[{name}]"
        names.append(name + "".join(f"[{key!r}]" for key in keys))
    return names


def specs_by_leaf(
    specs: dict[int, Any], parameters: Sequence[str], arguments: Any, structure: Any
) -> list[Spec | None]:
    """For each leaf of (args, kwargs), its spec, from a prefix of the argument at each position."""
    found: dict[Any, Spec | None] = {}
    for position, prefix in specs.items():
        by_name = len(arguments[0]) <= position < len(parameters)
        part, key = (1, parameters[position]) if by_name else (0, position)
        if key not in (arguments[1] if by_name else range(len(arguments[0]))):
            if by_name:  # left to its default
                continue
            raise TypeError(f"jit: there is a spec for argument {position}, which was not given")
        leaves, shape = trees.tree_flatten(prefix, none_is_leaf=True)
        try:
            shape.flatten_up_to(arguments[part][key])
        except ValueError as error:
            raise TypeError(f"jit: the specs do not match argument {key}: {error}") from None
        found |= {(part, key, *path): spec for path, spec in zip(shape.paths(), leaves)}
    return [
        next((found[path[:n]] for n in range(2, len(path) + 1) if path[:n] in found), None)
        for path in structure.paths()
    ]


def is_number(leaf: Any) -> bool:
    """Whether this is a Python number, or stands for one in a trace."""
    node = contents(leaf)[1] if type(leaf) is Tensor else None
    return type(leaf) in (bool, int, float, complex, Size) or (node is not None and node.weak)


def fitted(leaf: Any, spec: Spec, name: str, sizes: dict[str, tuple[Any, str]]) -> Tensor:
    """`leaf` as a tensor that is checked against `spec`. `sizes` gathers the named sizes."""
    try:
        x = as_tensor(leaf)
    except TypeError:
        raise TypeError(f"{name} is {leaf!r:.60}, which does not match {spec}") from None
    if is_number(leaf) and _KINDS[x.dtype.kind] <= _KINDS[spec.dtype.kind]:
        x = (
            x.astype(spec.dtype)
            if isinstance(leaf, (Tensor, Size))
            else from_data(leaf, spec.dtype)
        )
    if x.dtype is not spec.dtype:
        raise TypeError(f"{name} has dtype {x.dtype}, which does not match {spec}")
    message = "{} has shape {}, which does not match {}"
    require(x.ndim == spec.ndim, message, name, x.shape, spec)
    for want, have in zip(spec.shape, x.shape):
        if isinstance(want, str):
            size, source = sizes.setdefault(want, (have, name))
            details = name, x.shape, spec, want, size, source
            require(have == size, message + ": {} is {} ({})", *details)
        elif want is not None:
            require(have == want, message, name, x.shape, spec)
    return x
