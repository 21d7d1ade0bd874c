"""Which ops a name on the command line stands for."""

from __future__ import annotations

import importlib
import re
import runpy
from pathlib import Path

from ..core.dispatch import Op
from ..plugin.registry import BUILTIN, FAMILIES, Plugin, load_plugins, ops, ops_in


def ops_of(plugin: str | None = None) -> list[Op]:
    """The ops of a plugin, sorted by name; without one, all that are registered.

    `plugin` is an entry point's name, a distribution, "builtin", a built-in family, or a module or
    .py file that need not be installed. Raises LookupError if it has no ops or did not load whole.
    """
    matches = [each for each in load_plugins() if plugin is None or _is_named(each, plugin)]
    if problems := [line for each in matches for line in each.report()]:
        raise LookupError("\n".join(problems))
    if plugin is None:
        return list(ops)
    found = [op for each in matches for op in each.ops] if matches else _unregistered(plugin)
    if not found:
        raise LookupError(f"{plugin} has no ops")
    return sorted(set(found), key=lambda op: op.name)


def _is_named(plugin: Plugin, name: str) -> bool:
    def plain(text: str) -> str:
        return re.sub(r"[-_.]+", "-", text).lower()

    module = plugin.module.removeprefix(f"{FAMILIES}.")
    names = [
        plugin.name,
        plugin.module,
        module,
        module.partition(".")[0],
        plugin.distribution or "",
    ]
    return plain(name) in map(plain, names)


def _unregistered(name: str) -> list[Op]:
    if name.endswith(".py") and Path(name).is_file():
        namespace = runpy.run_path(name)
    else:
        try:
            namespace = vars(importlib.import_module(name))
        except (ModuleNotFoundError, TypeError, ValueError) as error:
            installed = ", ".join(sorted({BUILTIN, *[each.name for each in load_plugins()]}))
            raise LookupError(f"no plugin {name!r} ({error}); installed: {installed}") from None
    found = list(namespace["runtime_ops"]()) if "runtime_ops" in namespace else ops_in(namespace)
    for op in found:
        op.plugin = op.plugin or name  # for the command that reproduces a failure
    return found
