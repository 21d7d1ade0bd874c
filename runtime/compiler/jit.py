"""`jit`: choosing, among the traces of a function, one that is right for this call."""

from __future__ import annotations

import functools
import operator
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, overload

from ..core import trees
from ..core.convert import as_tensor
from ..core.grad_mode import is_grad_enabled
from ..core.graph import current_trace, current_watcher
from ..core.layout import Spec
from ..core.tensor import Tensor, contents
from .entering.arguments import (
    Static,
    fitted,
    flatten,
    is_number,
    leaf_names,
    parameters_of,
    specs_by_leaf,
    static_key,
    thawed,
)
from .entering.entry import Entry, Shortcut, is_input, takes_shortcuts
from .entering.guards import Guard, all_hold
from .entering.reach import Reach
from .program import Program
from .recorded import MOST_BINDINGS, remember
from .tracing import Entangled, tape_state

MOST_SIGNATURES = 64
MOST_VARIANTS = 16
PATIENCE = 3  # traces in a row that cannot be kept, before a warning

Function = Callable[..., Any]


class Variant(NamedTuple):
    program: Program
    guards: list[Guard] | None  # None if it is right for one call only


class Call:
    """The arguments of one call, taken apart. `specs` has None for each leaf that is static."""

    def __init__(self, leaves: list[Any], structure: Any, given: Sequence[Any]) -> None:
        self.leaves, self.structure = leaves, structure
        self.specs: list[Spec | None] = []
        self.tensors: list[Tensor] = []
        self.converts = self.converts_numbers = False
        signature = [structure]
        sizes: dict[str, Any] = {}
        arrays: dict[int, Tensor] = {}
        for position, (leaf, (spec, name)) in enumerate(zip(leaves, given)):
            if type(leaf) is Static or (spec is None and not is_input(leaf)):
                self.specs.append(None)
                signature.append(static_key(leaf))
                leaves[position] = thawed(leaf)
                continue
            x = as_tensor(leaf) if spec is None else fitted(leaf, spec, name, sizes)
            if x is not leaf and x.ndim:  # an array that is given twice is one handle
                x = arrays.setdefault(id(leaf), x)
            weak = spec is None and is_number(leaf)
            self.converts_numbers |= spec is not None and is_number(leaf)
            leaves[position] = leaf if weak else x
            self.converts |= leaves[position] is not leaf
            self.tensors.append(x)
            self.specs.append(spec or Spec((None,) * x.ndim, x.dtype))
            signature.append((x.dtype, x.ndim, x.device, weak, spec))
        self.signature = tuple(signature)

    def eagerly(self, f: Function, args: Any, kwargs: Any) -> Any:
        if self.converts:  # else the caller's own containers, which `f` may update
            args, kwargs = self.structure.unflatten(self.leaves)
        return f(*args, **kwargs)


class Jit(Entry):
    """A compiled function. `trace_count` counts its traces; `program` is the latest one run."""

    def __init__(
        self, f: Function, specs: Any = None, static_argnums: Any = (), guarded: bool = True
    ) -> None:
        if not callable(f):
            raise TypeError(f"jit: expected a function, got {f!r:.60}")
        functools.update_wrapper(self, f, updated=())
        self._function, self._guarded = f, guarded
        self._static, self._specs = _positions(static_argnums), _listed(specs)
        self._parameters = parameters_of(f) if self._static or self._specs else []
        self._variants: dict[Any, list[Variant]] = {}
        self._given: dict[Any, list[Any]] = {}
        self._dropped = self.trace_count = 0

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        if getattr(self._function, "__globals__", {}).get(name) is self:
            return name
        return Jit, (self._function, self._specs, self._static)

    def __repr__(self) -> str:
        return f"<jit of {self._function!r}>"

    def _frozen(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        positional, named = list(args), dict(kwargs)
        for position in self._static:
            if -len(args) <= position < len(args):
                positional[position] = Static(args[position])
            elif 0 <= position < len(self._parameters) and self._parameters[position] in named:
                named[self._parameters[position]] = Static(named[self._parameters[position]])
        return tuple(positional), named

    def _specs_for(self, arguments: Any, structure: Any) -> list[tuple[Spec | None, str]]:
        """The spec and the name of each leaf. Specs may cover all arguments or skip static ones."""
        if not self._specs:
            return [(None, "")] * structure.num_leaves
        given = self._given.get(structure)
        if given is None:
            static = {i + len(arguments[0]) if i < 0 else i for i in self._static}
            covers = all(i >= len(self._specs) or self._specs[i] is None for i in static)
            skipped = set() if covers and len(self._specs) >= len(arguments[0]) else static
            positions = [i for i in range(len(self._specs) + len(static)) if i not in skipped]
            by_position = dict(zip(positions, self._specs))
            specs = specs_by_leaf(by_position, self._parameters, arguments, structure)
            names = [f"jit: {name}" for name in leaf_names(self._parameters, structure)]
            given = remember(self._given, structure, list(zip(specs, names)), MOST_SIGNATURES)
        return given

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], key: Any) -> Any:
        if current_trace() is not None and not self._specs:
            return self._function(*args, **kwargs)
        arguments = self._frozen(args, kwargs) if self._static else (args, kwargs)
        leaves, structure = flatten(arguments)
        call = Call(leaves, structure, self._specs_for(arguments, structure))
        # Under a watcher it runs op by op, so that a traceback leads through the function.
        if current_trace() is not None or current_watcher() is not None:
            return call.eagerly(self._function, args, kwargs)
        try:
            variant = self._variant(call)
        except Entangled:
            return call.eagerly(self._function, args, kwargs)
        program = self.program = variant.program
        if program.updates_an_alias(call.tensors):
            return self._function(*args, **kwargs)
        if program.is_entangled(call.tensors):
            return call.eagerly(self._function, args, kwargs)
        if key is not None and not call.converts_numbers and not program.writes(args, kwargs):
            self._add_shortcut(key, variant, call.tensors)
        return program.run(call.tensors, args, kwargs)

    def _variant(self, call: Call) -> Variant:
        for variant in self._variants.get(call.signature, ()):
            if all_hold(variant.guards) and variant.program.fits(call.tensors):
                return variant
        static = [leaf for leaf, spec in zip(call.leaves, call.specs) if spec is None]
        reach = Reach([self._function, *static] if self._guarded else [])
        self.trace_count += 1
        program = Program(self._function, call.structure, call.leaves, call.specs, False)
        change = reach.change()
        self._dropped = 0 if change is None else self._dropped + 1
        if self._dropped == PATIENCE:
            warnings.warn(f"jit: {program.name} is traced at every call: {change}", stacklevel=3)
        if change is not None:
            return Variant(program, None)
        variant = Variant(program, reach.guards(program.arrays))
        variants = [variant, *self._variants.get(call.signature, ())][:MOST_VARIANTS]
        remember(self._variants, call.signature, variants, MOST_SIGNATURES)
        return variant

    def _add_shortcut(self, key: Any, variant: Variant, tensors: Sequence[Tensor]) -> None:
        program, guards = variant
        handles = [*tensors, *program.captured]
        if guards is None or any(program.gradients_read.values()) or not takes_shortcuts(handles):
            return
        leaves = sum(1 << i for i, x in enumerate(handles) if tape_state(x))
        if leaves and is_grad_enabled() and any(x & leaves for _, x in program.graph.dependencies):
            return  # a result stays on the tape
        arrays: list[Any] = [contents(x)[0] for x in handles]
        plan = program.graph.plan(tuple([array.layout for array in arrays]))
        remember(self._shortcuts, key, Shortcut(program, plan, guards, bool(leaves)), MOST_BINDINGS)


def _positions(given: Any) -> tuple[int, ...]:
    try:
        listed = given if isinstance(given, (tuple, list, range)) else [given]
        return tuple(map(operator.index, listed))
    except TypeError:
        raise TypeError(f"jit: static_argnums must be ints, got {given!r:.60}") from None


def _listed(specs: Any) -> tuple[Any, ...]:
    if specs is None:
        return ()
    if not all(isinstance(leaf, Spec) for leaf in trees.tree_leaves(specs)):
        raise TypeError(f"jit: specs must hold rt.Spec and None, got {specs!r:.80}")
    return tuple(specs) if isinstance(specs, (tuple, list)) else (specs,)


@overload
def jit(f: Function, specs: Any = None, static_argnums: int | Sequence[int] = ()) -> Jit: ...
@overload
def jit(
    *, specs: Any = None, static_argnums: int | Sequence[int] = ()
) -> Callable[[Function], Jit]: ...
def jit(f: Any = ..., specs: Any = None, static_argnums: int | Sequence[int] = ()) -> Any:
    """`f`, traced once and then run as fused, threaded loops, at any sizes.

    Tensors, NumPy arrays and floats in the arguments are run-time inputs. Anything else, and the
    arguments at `static_argnums`, become part of the program, which is traced again when they
    change, or when something that `f` reads from outside does. `specs` gives a `Spec`, a pytree of
    them or None per argument; it fixes dtypes and sizes, and calls are checked against it.
    Without `f`, the result is a decorator.
    """
    if f is ...:
        return functools.partial(Jit, specs=specs, static_argnums=static_argnums)
    return Jit(f, specs, static_argnums)
