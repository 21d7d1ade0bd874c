"""Registration through pluggy. Running an op never comes here."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import pluggy

from ..core.dispatch import Op

hookimpl = pluggy.HookimplMarker("runtime")
hookspec = pluggy.HookspecMarker("runtime")


class Hooks:
    @hookspec
    def runtime_ops(self) -> Iterable[Op]:
        """The ops that this plugin adds."""
        raise NotImplementedError


class Ops:
    """Every registered op, by name."""

    def __getattr__(self, name: str) -> Op:
        raise AttributeError(f"no op named {name!r} is registered")


ops = Ops()
manager = pluggy.PluginManager("runtime")
manager.add_hookspecs(Hooks)


def ops_in(namespace: Mapping[str, Any]) -> list[Op]:
    """The ops among a module's `globals()`, for its `runtime_ops` hook."""
    return [value for value in namespace.values() if isinstance(value, Op)]


def register(*new: Op, plugin: str = "script") -> None:
    """Make ops available as `rt.ops.NAME`."""
    for op in new:
        known = vars(ops).setdefault(op.name, op)
        if known is not op:
            raise ValueError(f"{plugin} cannot register {op.name}: it is taken by {known.label}")
        op.plugin = op.plugin or plugin


def load_builtins() -> None:
    """Register the families that have been imported."""
    for name, module in list(sys.modules.items()):
        if name.startswith("runtime_plugins.") and not manager.is_registered(module):
            manager.register(module)
    for found in manager.hook.runtime_ops():
        register(*found, plugin="builtin")
