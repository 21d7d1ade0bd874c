"""`jit`: choosing, among the traces of a function, one that is right for this call."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..core import trees
from ..core.convert import as_tensor
from ..core.graph import current_trace, current_watcher
from ..core.layout import Spec
from ..core.sizes import frozen
from ..core.tensor import Tensor, contents
from .entry import Entry, Shortcut, is_input
from .guards import all_hold
from .program import Program
from .reach import guards_for
from .recorded import MOST_BINDINGS, remember
from .tracing import tape_state

MOST_SIGNATURES = 64
MOST_VARIANTS = 16

Function = Callable[..., Any]


@dataclass(frozen=True)
class Static:
    """An argument that is part of the program, as one leaf."""

    value: Any = field(compare=False)
    key: Any


class Variant(NamedTuple):
    program: Program
    guards: list[Any]
    leaves: list[Any]  # the static ones, which a key may name by identity


class Jit(Entry):
    """A compiled function. `trace_count` counts its traces, and `program` is the latest one run."""

    def __init__(
        self, f: Function, specs: Any = None, static_argnums: Any = (), guarded: bool = True
    ) -> None:
        if not callable(f):
            raise TypeError(f"jit: expected a function, got {f!r:.60}")
        functools.update_wrapper(self, f, updated=())
        self._static = (
            (static_argnums,) if isinstance(static_argnums, int) else tuple(static_argnums)
        )
        self._specs = (specs,) if isinstance(specs, (Spec, dict)) else specs and tuple(specs)
        self._function, self._guarded = f, guarded
        self._variants: dict[Any, list[Variant]] = {}
        self.trace_count = 0
        self.program: Program | None = None

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        if (
            getattr(self._function, "__globals__", {}).get(getattr(self, "__qualname__", ""))
            is self
        ):
            return self.__qualname__
        return Jit, (self._function, self._specs, self._static)

    def _frozen(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        result = list(args)
        for position in self._static:
            if -len(args) <= position < len(args):
                result[position] = Static(args[position], frozen(args[position]))
        return tuple(result)

    def _given_specs(self, args: tuple[Any, ...], count: int) -> list[Any]:
        """The spec for each leaf, or None. Specs may cover all arguments or skip the static ones."""
        specs, found = list(self._specs or ()), []
        if len(specs) > len(args):
            raise TypeError(f"jit: got {len(specs)} specs for {len(args)} positional argument(s)")
        skips = len(specs) < len(args)
        for arg in args:
            prefix = None if not specs or (skips and isinstance(arg, Static)) else specs.pop(0)
            parts, structure = trees.tree_flatten(prefix, none_is_leaf=True)
            try:
                subtrees = structure.flatten_up_to(arg)
            except ValueError as error:
                raise TypeError(f"jit: the specs do not match the arguments: {error}") from None
            found += [spec for spec, tree in zip(parts, subtrees) for _ in trees.tree_leaves(tree)]
        return found + [None] * (count - len(found))

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], key: Any) -> Any:
        if current_trace() is not None:
            return self._function(*args, **kwargs)
        frozen_args = self._frozen(args)
        leaves, structure = trees.tree_flatten((frozen_args, kwargs))
        given = self._given_specs(frozen_args, len(leaves)) if self._specs else [None] * len(leaves)
        specs, tensors, signature = [], [], [structure]
        converted = any(
            s is not None and type(x) in (int, bool, float) for x, s in zip(leaves, given)
        )
        for position, (leaf, spec) in enumerate(zip(leaves, given)):
            if is_input(leaf) or (spec is not None and type(leaf) in (int, bool)):
                x = _checked(leaf, spec, position)
                leaves[position] = leaf if spec is None and type(leaf) in (float, complex) else x
                tensors.append(x)
                specs.append(spec or Spec((None,) * x.ndim, x.dtype))
                signature.append((x.dtype, x.ndim, x.device, type(leaves[position])))
            else:
                specs.append(None)
                signature.append(frozen(leaf))
        if current_watcher() is not None:  # op by op, so that a traceback runs through the function
            args, kwargs = structure.unflatten(list(map(_thawed, leaves)))
            return self._function(*args, **kwargs)
        variant = self._variant(tuple(signature), structure, leaves, specs, tensors)
        program = self.program = variant.program
        if program.updates_an_alias(tensors):
            return self._function(*args, **kwargs)
        if key is not None and not converted:
            self._add_shortcut(key, variant, tensors)
        return program.run(tensors)

    def _variant(
        self,
        signature: Any,
        structure: Any,
        leaves: list[Any],
        specs: list[Any],
        tensors: list[Tensor],
    ) -> Variant:
        for variant in self._variants.get(signature, ()):
            if all_hold(variant.guards) and variant.program.fits(tensors):
                return variant
        static = list(map(_thawed, leaves))
        current = [v for each in list(self._variants.values()) for v in each if all_hold(v.guards)]
        self.trace_count += 1
        program = Program(self._function, structure, static, specs, keeps_composites=False)
        static = [leaf for leaf, spec in zip(static, specs) if spec is None]
        guards = guards_for([self._function, *static], program.arrays) if self._guarded else []
        # What tracing itself changed, such as a counter, does not outdate the earlier traces.
        for guard in [guard for other in current for guard in other.guards]:
            guard.refresh()
        variant = Variant(program, guards, static)
        variants = [variant, *self._variants.get(signature, ())][:MOST_VARIANTS]
        remember(self._variants, signature, variants, MOST_SIGNATURES)
        return variant

    def _add_shortcut(self, key: Any, variant: Variant, tensors: Sequence[Tensor]) -> None:
        program = variant.program
        handles = [*tensors, *program.captured]
        arrays: list[Any] = [contents(x)[0] for x in handles]
        if program.gradients_read or None in arrays or any(map(tape_state, handles)):
            return
        pack = None
        if not program.effects and all(x is Tensor for x in program.results):
            pack = (
                Tensor if program.result_structure.is_leaf() else program.result_structure.unflatten
            )
        plan = program.graph.plan(tuple([array.layout for array in arrays]))
        remember(self._shortcuts, key, Shortcut(program, plan, variant.guards, pack), MOST_BINDINGS)


def _thawed(leaf: Any) -> Any:
    return leaf.value if isinstance(leaf, Static) else leaf


def _checked(leaf: Any, spec: Spec | None, position: int) -> Tensor:
    x = as_tensor(leaf)
    if spec is None:
        return x
    if type(leaf) in (int, bool, float) and "biufc".index(x.dtype.kind) <= "biufc".index(
        spec.dtype.kind
    ):
        x = x.astype(spec.dtype)
    sizes = zip(spec.shape, x.shape)
    if x.dtype is not spec.dtype:
        raise TypeError(f"jit: input {position} has dtype {x.dtype}, which does not match {spec}")
    if x.ndim != spec.ndim or any(type(want) is int and want != have for want, have in sizes):
        raise ValueError(f"jit: input {position} has shape {x.shape}, which does not match {spec}")
    return x


def jit(f: Function, specs: Any = None, static_argnums: int | Sequence[int] = ()) -> Jit:
    """`f`, traced once and then run as fused, threaded loops, at any sizes.

    Tensors, NumPy arrays and floats in the arguments are run-time inputs. Anything else, and the
    arguments at `static_argnums`, become part of the program, which is traced again when they change,
    or when something that `f` reads from outside does. `specs` gives a `Spec`, a pytree of them or
    None per argument; it fixes dtypes and sizes, and calls are checked against it.
    """
    return Jit(f, specs, static_argnums)
