"""Registration through pluggy. Running an op never comes here.

`import runtime` registers the families that it imports. The other families, and then the installed
plugins, are loaded when `rt.ops` lacks a name, an op lacks a kernel, or the ops are listed.
"""

from __future__ import annotations

import copyreg
import functools
import importlib
import inspect
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pluggy

from ..core.dispatch import Op
from ..core.op import kernel_finders
from ..core.scripts import replayed
from .extending import ExtraKernel

GROUP = "runtime.ops"
FAMILIES = "runtime_plugins"
BUILTIN, SCRIPT = "builtin", "script"

hookimpl = pluggy.HookimplMarker("runtime")
hookspec = pluggy.HookspecMarker("runtime")


class Hooks:
    @hookspec
    def runtime_ops(self) -> Iterable[Op]:
        """The ops that this plugin adds."""
        raise NotImplementedError

    @hookspec
    def runtime_kernels(self) -> Iterable[ExtraKernel]:
        """The kernels that this plugin adds to other plugins' ops."""
        raise NotImplementedError


class PluginWarning(UserWarning):
    """A plugin, or a part of one, was left out."""


@dataclass
class Plugin:
    """What one module contributed. `ops` also holds those that it added a kernel to."""

    name: str
    module: str
    distribution: str | None = None
    ops: list[Op] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def report(self) -> list[str]:
        return [f"plugin {self.name} ({self.module}): {problem}" for problem in self.problems]


class Ops:
    """Every registered op, as an attribute. Iterating gives them all, sorted by name."""

    def __getattr__(self, name: str) -> Op:
        if not name.startswith("__"):
            for load in (load_builtins, load_families, load_installed):
                load()
                if name in vars(self):
                    return vars(self)[name]
        problems = [line for plugin in list(_plugins.values()) for line in plugin.report()]
        raise AttributeError("\n".join([f"no op named {name!r} is registered", *problems]))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"cannot set rt.ops.{name}; use runtime.plugin.register")

    def __dir__(self) -> list[str]:
        load_plugins()
        return sorted(vars(self))

    def __iter__(self) -> Iterator[Op]:
        return iter([vars(self)[name] for name in dir(self)])


ops = Ops()
manager = pluggy.PluginManager("runtime")
manager.add_hookspecs(Hooks)
_plugins: dict[str, Plugin] = {}
_lock = threading.RLock()


def ops_in(namespace: Mapping[str, Any]) -> list[Op]:
    """The ops among a module's `globals()`, for its `runtime_ops` hook."""
    found = [getattr(x, "op", x) if _is_function(x) else x for x in namespace.values()]
    return [op for op in found if isinstance(op, Op)]


def _is_function(value: Any) -> bool:
    return inspect.isfunction(value) or type(value) is replayed


def register(*new: Op | ExtraKernel, replace: bool = False) -> None:
    """From a script or notebook, make ops available as `rt.ops.NAME`, or add kernels to ops.

    A name in use raises. With `replace`, an op takes over the name from one that was itself
    registered here, as when a cell is run again.
    """
    load_plugins()
    with _lock:
        for item in new:
            if isinstance(item, ExtraKernel):
                item.add_to(_target(item), SCRIPT)
            else:
                _add_op(item, SCRIPT, replace)


def load_plugins() -> list[Plugin]:
    """Load all built-in families and installed plugins now, and tell what each contributed."""
    load_families()
    load_installed()
    return list(_plugins.values())


def load_builtins() -> None:
    """Register the families that have been imported."""
    _load_families([name for name in list(sys.modules) if name.startswith(f"{FAMILIES}.")])


def load_families() -> None:
    """Import and register all families."""
    _load_families(_family_names())


def load_installed() -> None:
    """Import and register what the entry points name."""
    for entry in _entry_points():
        distribution = entry.dist.name if entry.dist else None
        _load(Plugin(entry.name, entry.value, distribution), entry.load)


def _load_families(names: Iterable[str]) -> None:
    for name in names:
        _load(Plugin(BUILTIN, name), functools.partial(importlib.import_module, name))


@functools.cache
def _family_names() -> list[str]:
    import pkgutil

    found = pkgutil.walk_packages(importlib.import_module(FAMILIES).__path__, f"{FAMILIES}.")
    return [module.name for module in found if ".native" not in module.name]


@functools.cache
def _entry_points() -> list[Any]:
    from importlib.metadata import entry_points

    return sorted(entry_points(group=GROUP), key=lambda entry: (entry.name, entry.value))


def _load(plugin: Plugin, load: Callable[[], Any]) -> None:
    """Register one module. Whatever goes wrong in it is reported, and stops nothing else."""
    if plugin.module in _plugins:
        return
    module = None
    try:
        # Outside our lock, which a thread that is importing this module may be waiting for.
        module = load()
    except (Exception, SystemExit) as error:
        if _is_importing(plugin.module):
            return
        plugin.problems.append(f"failed to import: {_describe(error)}")
    if _is_importing(plugin.module):
        return
    with _lock:
        if _plugins.setdefault(plugin.module, plugin) is not plugin:
            return
        if module is not None:
            try:
                _call_hooks(plugin, module)
            except (Exception, SystemExit) as error:
                plugin.problems.append(f"a hook failed: {_describe(error)}")
    for line in plugin.report():
        warnings.warn(line, PluginWarning, stacklevel=2)


def _is_importing(target: str) -> bool:
    """Whether a module is half-run: its own code led us here, and its hooks are yet to come."""
    spec = getattr(sys.modules.get(target.partition(":")[0]), "__spec__", None)
    return getattr(spec, "_initializing", False)


def _call_hooks(plugin: Plugin, module: Any) -> None:
    if (
        plugin.name == BUILTIN
        and plugin.distribution is None
        and not hasattr(module, "runtime_ops")
    ):
        return
    manager.register(module, plugin.module)
    hooks = {caller.name: caller for caller in manager.get_hookcallers(module) or ()}
    known = [name for name, _ in inspect.getmembers(Hooks, inspect.isfunction)]
    if not hooks or set(hooks) - set(known):
        found = ", ".join(hooks) or "none"
        plugin.problems.append(f"expected @hookimpl {' or '.join(known)}, and found {found}")
    for name, add in (("runtime_ops", _add_op), ("runtime_kernels", _add_kernel)):
        others = manager.get_plugins() - {module}
        for items in manager.subset_hook_caller(name, others)() if name in hooks else ():
            for item in items:
                try:
                    op = add(item, plugin.name)
                except (TypeError, ValueError, AttributeError) as error:
                    plugin.problems.append(str(error))
                else:
                    plugin.ops += [op] * (op not in plugin.ops)


def _add_op(op: Op, plugin: str, replace: bool = False) -> Op:
    if not isinstance(op, Op):
        raise TypeError(f"expected an op, such as `elementwise` returns, and got {op!r:.60}")
    known = vars(ops).get(op.name, op)
    if known is not op and not (replace and known.plugin == SCRIPT):
        advice = ", or pass replace=True" if plugin == known.plugin == SCRIPT else ""
        raise ValueError(f"the name {op.name} is taken by plugin {known.plugin}; rename it{advice}")
    vars(ops)[op.name], op.plugin = op, op.plugin or plugin
    return op


def _add_kernel(extra: ExtraKernel, plugin: str) -> Op:
    if not isinstance(extra, ExtraKernel):
        raise TypeError(f"expected an ExtraKernel, and got {extra!r:.60}")
    extra.add_to(op := _target(extra), plugin)
    return op


def _target(extra: ExtraKernel) -> Op:
    return getattr(ops, extra.op) if isinstance(extra.op, str) else extra.op


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def registered(name: str) -> Op:
    """Stored pickles name this function, so it keeps its place and its argument."""
    return getattr(ops, name)


def _pickled(op: Op) -> Any:
    """An op is pickled by name, as a function is: in the registry, or else in its module."""
    return (registered, (op.name,)) if vars(ops).get(op.name) is op else op.name


copyreg.pickle(Op, _pickled)
kernel_finders.append(load_plugins)
