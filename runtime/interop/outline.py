"""A pytree's containers and plain values as JSON, and back without running any of their code."""

from __future__ import annotations

import collections
import copy
import dataclasses
import inspect
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..core import trees
from ..core.tensor import Tensor

Path = tuple[Any, ...]

SCALARS = (type(None), bool, int, float, str)
SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple}
MAPPINGS: dict[str, Any] = {"dict": dict, "OrderedDict": collections.OrderedDict}


def encoded(node: Any, store: Callable[[Any, Path], Any], path: Path = ()) -> Any:
    """`node` as JSON. `store(array, path)` gives what stands for an array."""
    kind = type(node)
    if kind in SCALARS:
        return node
    if kind is complex:
        return {"type": "complex", "items": [node.real, node.imag]}
    if isinstance(node, (Tensor, np.ndarray, np.generic)):
        return store(node, path)
    if (children := _children(node)) is None:
        raise TypeError(
            f"save: cannot store the {kind.__name__} at {list(path)}; leaves are tensors, arrays, "
            "numbers, strings and None"
        )
    items = [encoded(child, store, (*path, key)) for key, child in children.items()]
    if kind in SEQUENCES.values():
        return {"type": kind.__name__, "items": items}
    entry = {"keys": [_encoded_key(key, path) for key in children], "items": items}
    if trees.is_namedtuple(node) or _is_record(node):
        form = "namedtuple" if trees.is_namedtuple(node) else "dataclass"
        return {"type": form, "module": kind.__module__, "name": kind.__qualname__, **entry}
    return {"type": kind.__name__ if kind in MAPPINGS.values() else "dict", **entry}


def decoded(node: Any, fetch: Callable[[Any], Tensor]) -> Any:
    """The tree that was encoded. `fetch` gives the tensor for what `store` returned."""
    if type(node) in SCALARS:
        return node
    if node["type"] == "tensor":
        return fetch(node)
    items = [decoded(item, fetch) for item in node["items"]]
    if node["type"] == "complex":
        return complex(*items)
    if node["type"] in SEQUENCES:
        return SEQUENCES[node["type"]](items)
    pairs = zip(map(_decoded_key, node["keys"]), items, strict=True)
    if node["type"] == "namedtuple":
        return tuple.__new__(_namedtuple_class(node), dict(pairs).values())
    if node["type"] == "dataclass":
        return _record(_dataclass(node), pairs)
    return MAPPINGS[node["type"]](pairs)


def shaped_like(stored: Any, like: Any, path: Path = ()) -> Any:
    """The leaves of `stored` in the containers of `like`."""
    found, wanted = _children(stored), _children(like)
    if found is None and wanted is None:
        return stored
    if found is None or wanted is None or found.keys() != wanted.keys():
        has = ["a leaf" if keys is None else list(keys) for keys in (found, wanted)]
        raise ValueError(f"load: at {list(path)} the file has {has[0]}, and `like` {has[1]}")
    parts = {key: shaped_like(found[key], child, (*path, key)) for key, child in wanted.items()}
    if _is_record(like):
        return _record(type(like), parts.items())
    if isinstance(like, dict):
        (mapping := copy.copy(like)).update(parts)
        return mapping
    _, metadata, keys, rebuild = trees.tree_flatten_one_level(like)
    return rebuild(metadata, parts.values() if isinstance(like, tuple) else map(parts.get, keys))


def _is_record(node: Any) -> bool:
    return dataclasses.is_dataclass(type(node)) or type(node) is types.SimpleNamespace


def _children(node: Any) -> dict[Any, Any] | None:
    """A container's items by key, index or field, in their own order. None for a leaf."""
    if isinstance(node, dict):
        return node
    if type(node) is types.SimpleNamespace:
        return vars(node)
    if _is_record(node):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    if trees.is_namedtuple(node):
        return dict(zip(node._fields, node))
    if node is None or trees.tree_is_leaf(node):
        return None
    values, _, keys, _ = trees.tree_flatten_one_level(node)
    return dict(zip(keys, values))


def _encoded_key(key: Any, path: Path) -> Any:
    if type(key) is tuple:
        return [_encoded_key(part, path) for part in key]
    if type(key) not in SCALARS:
        raise TypeError(f"save: the key {key!r} at {list(path)} is not a string, number or tuple")
    return key


def _decoded_key(key: Any) -> Any:
    return tuple(map(_decoded_key, key)) if type(key) is list else key


def _known_class(node: dict[str, Any]) -> Any:
    """What has the saved class's name, if its module is already imported. Nothing is imported."""
    found = sys.modules.get(node["module"])
    for name in node["name"].split("."):
        found = inspect.getattr_static(found, name, None)
    return found if issubclass(type(found), type) and not hasattr(found, "__del__") else None


def _namedtuple_class(node: dict[str, Any]) -> Any:
    found = _known_class(node)
    if trees.is_namedtuple_class(found) and list(found._fields) == node["keys"]:
        return found
    return collections.namedtuple(node["name"].split(".")[-1], node["keys"], rename=True)


def _dataclass(node: dict[str, Any]) -> Any:
    found = _known_class(node)
    names = [f.name for f in dataclasses.fields(found)] if dataclasses.is_dataclass(found) else None
    if names != node["keys"]:
        return types.SimpleNamespace
    members = [inspect.getattr_static(found, name, None) for name in node["keys"]]
    runs_code = any(hasattr(m, "__set__") and not inspect.ismemberdescriptor(m) for m in members)
    return types.SimpleNamespace if runs_code else found


def _record(kind: Any, fields: Iterable[tuple[str, Any]]) -> Any:
    record = kind() if kind is types.SimpleNamespace else object.__new__(kind)
    for name, value in fields:
        object.__setattr__(record, name, value)
    return record
