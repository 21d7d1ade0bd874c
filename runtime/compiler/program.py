"""A traced function: its graph, and how arguments, captured tensors and results map onto that."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from ..autodiff.leaves import node_behind
from ..autodiff.tape import backward
from ..core.convert import as_tensor
from ..core.devices import backend, checked_device
from ..core.grad_mode import is_grad_enabled, no_grad
from ..core.layout import Spec, make_layout
from ..core.sizes import Size, evaluate
from ..core.tensor import Tensor, assign, contents, resolved, snapshot
from ..plugin.registry import ops
from . import drawing, listing
from .calls import call
from .entering.arguments import fitted, flatten, leaf_names, parameters_of, static_key
from .recorded import Recorded
from .tracing import Entangled, Trace, are_linked, is_dead, tape_state

Function = Callable[..., Any]
Args = tuple[Any, ...]
Kwargs = dict[str, Any]


class Program:
    """A traced function. Call it like the function, with tensors that fit its specs."""

    def __init__(
        self,
        f: Function,
        structure: Any,
        leaves: Sequence[Any],
        specs: Sequence[Spec | None],
        keeps_composites: bool,
    ) -> None:
        """Trace `f` on (args, kwargs), given flat. A leaf without a spec is passed as it is."""
        self.name = getattr(f, "__name__", type(f).__name__)
        self.structure, self.names = structure, leaf_names(parameters_of(f), structure)
        self.specs = {i: spec for i, spec in enumerate(specs) if spec is not None}
        self.static = {i: static_key(x) for i, x in enumerate(leaves) if i not in self.specs}
        self.input_names = [self.names[i] for i in self.specs]
        self.expands: Callable[[str], bool] = lambda name: False
        examples = {
            i: None if isinstance(leaves[i], Spec) else as_tensor(leaves[i]) for i in self.specs
        }
        trace = Trace(keeps_composites)
        try:
            self._record(f, trace, list(leaves), examples)
        except RuntimeError as error:
            if trace.sweeps_tape and are_linked([each.original for each in trace.handles]):
                raise Entangled(*error.args) from error
            raise
        finally:
            trace.sizes.close()
            trace.forget()
        for leaf in self.results:
            if any(map(is_dead, flatten(list(getattr(leaf, "__dict__", {}).values()))[0])):
                raise TypeError(
                    f"{self.name} returned tensors inside a {type(leaf).__name__}; return them in "
                    "tuples, named tuples, lists or dicts"
                )

    def _record(
        self, f: Function, trace: Trace, leaves: list[Any], examples: dict[int, Tensor | None]
    ) -> None:
        shapes = {i: None if x is None else x.shape for i, x in examples.items()}
        with trace:
            for i, x in examples.items():
                hints = shapes[i] or [None] * self.specs[i].ndim
                device = "cpu" if x is None else x.device
                stand_in = trace.symbolic(self.names[i], self.specs[i], hints, device)
                node_behind(stand_in).weak = type(leaves[i]) in (float, complex)
                leaves[i] = trace.add_handle(stand_in, x)
            args, kwargs = self.structure.unflatten(leaves)
            result = f(*args, **kwargs)
            replaced = self._replaced(leaves, args, kwargs)
            results, self.result_structure = flatten((result, replaced) if replaced else result)
            results = [as_tensor(x) if isinstance(x, np.ndarray) else x for x in results]
            tensors = [x for x in results if isinstance(x, Tensor)]
            inputs, outputs, self.effects = trace.finish(tensors)
        self.graph = Recorded(inputs, outputs, trace.sizes)
        self.results = [Tensor if isinstance(x, Tensor) else x for x in results]
        self.replaces = bool(replaced)
        self.returned = sum(isinstance(x, (Tensor, np.ndarray)) for x in flatten(result)[0])
        self.captured: list[Any] = [each.original for each in trace.handles[len(examples) :]]
        self.gradients_read = dict(sorted(trace.gradients_read.items()))
        self.tape = _tape([*examples.values(), *self.captured]) if trace.uses_tape else None
        self.sweeps_tape = trace.sweeps_tape
        self.backward_options = trace.retains_graph, trace.creates_graph
        self.arrays = _surviving(trace.watched)

    def _replaced(self, leaves: list[Any], args: Args, kwargs: Kwargs) -> dict[Any, Any]:
        """What the function stored in the lists and dicts among its arguments, by path."""
        try:
            after = self.structure.flatten_up_to((args, kwargs))
        except ValueError:
            raise TypeError(
                f"{self.name} adds to or removes from a list or dict that it was given, which a "
                "program cannot repeat; change a copy, and return that"
            ) from None
        return {
            p: new for p, old, new in zip(self.structure.paths(), leaves, after) if new is not old
        }

    def fits(self, tensors: Sequence[Tensor]) -> bool:
        """Whether tracing for these arguments would give this same program."""
        handles = [*tensors, *self.captured]
        if self.tape is not None and self.tape != _tape(map(resolved, handles)):
            return False
        if any((handles[i].grad is None) == had for i, had in self.gradients_read.items()):
            return False
        return self.graph.admits(self.inputs(handles))

    def inputs(self, handles: list[Any]) -> list[Tensor]:
        return handles + [handles[i].grad for i, had in self.gradients_read.items() if had]

    def updates_an_alias(self, tensors: Sequence[Tensor]) -> bool:
        """Whether a handle that the program updates reaches it under two names."""
        ids = [id(x) for x in (*tensors, *self.captured)]
        if len(set(ids)) == len(ids):
            return False
        return any(ids.count(ids[effect.handle]) > 1 for effect in self.effects)

    def is_entangled(self, tensors: Sequence[Tensor]) -> bool:
        """Whether a gradient that the program takes would also flow between its inputs."""
        return self.sweeps_tape and are_linked([*tensors, *self.captured])

    def _updated_arrays(self, args: Args, kwargs: Kwargs) -> dict[int, np.ndarray]:
        """The NumPy arguments that the program updates, by handle."""
        updated = [i for kind, i, _ in self.effects if kind == "assign" and i < len(self.specs)]
        leaves = self.structure.flatten_up_to((args, kwargs)) if updated else []
        given = [leaves[i] for i in self.specs] if updated else []
        return {i: given[i] for i in updated if isinstance(given[i], np.ndarray)}

    def writes(self, args: Args, kwargs: Kwargs) -> bool:
        """Whether a call changes an argument that is no tensor."""
        return self.replaces or bool(self._updated_arrays(args, kwargs))

    def run(self, tensors: Sequence[Tensor], args: Args, kwargs: Kwargs) -> Any:
        """Call the program on `tensors`, which were taken from these arguments and fit."""
        handles = [*tensors, *self.captured]
        result = self.deliver(handles, call(self.graph, self.inputs(handles)))
        for i, array in self._updated_arrays(args, kwargs).items():
            array[...] = tensors[i]
        if self.replaces:
            result, replaced = result
            for (*path, key), value in replaced.items():
                container: Any = (args, kwargs)
                for step in path:
                    container = container[step]
                container[key] = value
        return result

    def deliver(self, handles: list[Any], outputs: Sequence[Tensor]) -> Any:
        """Apply the effects of a call to its handles, and return its result."""
        sizes = None
        if any(type(x) is Size for x in self.results):
            sizes = self.graph.bind([x.shape for x in self.inputs(handles)])
        roots, cotangents = [], []
        for kind, position, output in self.effects:
            if (
                kind == "backward"
                and output is not None
                and tape_state(handles[position]) == "taped"
            ):
                roots.append(snapshot(handles[position]))
                cotangents.append(outputs[output])
        if roots:  # in one pass, since they may share a history
            backward(roots, cotangents, *self.backward_options)
        for kind, position, output in self.effects:
            handle = handles[position]
            value: Any = None if output is None else outputs[output]
            if kind == "grad":
                handle.grad = value
            elif kind == "freeze":
                handle.requires_grad_(False)
            elif kind == "assign" and tape_state(handle) == "leaf":
                with no_grad():
                    assign(handle, value)
            elif kind == "assign":
                assign(handle, value)
        tensors = iter(outputs)
        leaves = [next(tensors) if x is Tensor else evaluate(x, sizes) for x in self.results]
        return self.result_structure.unflatten(leaves)

    def _tensors(self, args: Args, kwargs: Kwargs) -> list[Tensor]:
        """The inputs among these arguments; raises unless the program is right for them."""
        try:
            leaves = self.structure.flatten_up_to((args, kwargs))
        except ValueError as error:
            raise TypeError(f"{self.name} was traced with other arguments: {error}") from None
        for i, key in self.static.items():
            if static_key(leaves[i]) != key:
                raise ValueError(
                    f"{self.name}: {self.names[i]} is part of the program, and was not "
                    f"{leaves[i]!r:.60} when it was traced; trace it with a Spec, or use rt.jit"
                )
        sizes: dict[str, Any] = {}
        tensors = [
            fitted(leaves[i], spec, f"{self.name}: {self.names[i]}", sizes)
            for i, spec in self.specs.items()
        ]
        if not self.fits(tensors) or self.updates_an_alias(tensors) or self.is_entangled(tensors):
            raise ValueError(
                f"{self.name} depends on sizes, on which tensors require a gradient, or on their "
                "being independent, and this call differs from the trace; use rt.jit, which adapts"
            )
        return tensors

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.run(self._tensors(args, kwargs), args, kwargs)

    @property
    def outputs(self) -> list[Spec]:
        """The spec of each tensor in the result. An unknown size is None, or has its name."""
        return [_public(node) for node in self.graph.outputs[: self.returned]]

    def decompose(self, keep: Collection[str] = (), only: Collection[str] = ()) -> Program:
        """This program with composites expanded: all but those in `keep`, or those in `only`."""
        keep, only = _op_names(keep, self.graph), _op_names(only, self.graph)
        result, before = copy.copy(self), self.expands
        result.expands = lambda name: (
            before(name) or (name not in keep and (not only or name in only))
        )
        return result

    def layouts(self) -> tuple[Any, ...]:
        """The inputs of the latest call; before any, contiguous ones with typical sizes."""
        if self.graph.latest is not None:
            return self.graph.latest
        return tuple(
            make_layout(x.dtype, tuple([_typical(size) for size in x.shape]), None, x.device)
            for x in self.graph.inputs
        )

    def source(self, device: str) -> str:
        """The kernels for `device` as one translation unit, for the sizes of the latest call.

        It needs neither a GPU nor CuPy. Compile it with `-I` and `rt.get_include()`.
        """
        if checked_device(device) == "cpu":
            raise ValueError('source: the CPU runs precompiled loops; only "cuda" has source')
        return backend(device).source(self.graph, self.layouts())

    def profile(self, /, *args: Any, **kwargs: Any) -> listing.Profile:
        """Where the time of a call goes, step by step. It updates no tensor."""
        inputs = self.inputs([*self._tensors(args, kwargs), *self.captured])
        arrays: Any = tuple([contents(x)[0] for x in inputs])
        plan = self.graph.plan(tuple([array.layout for array in arrays]))
        runs = [plan.profile(arrays) for _ in range(3)]
        return listing.Profile([(step[0][0], min(s for _, s in step)) for step in zip(*runs)])

    def graphviz(self) -> str:
        """The program as a graph in Graphviz's language. A notebook shows it as a picture."""
        return drawing.graphviz(self.name, self.input_names, self.graph, self.expands)

    def _repr_svg_(self) -> str | None:
        return drawing.svg(self.graphviz())

    def __str__(self) -> str:
        text = listing.text(self.name, self.input_names, self.graph, self.expands)
        latest = self.graph.latest
        try:
            layouts = self.layouts()
            summary = self.graph.plan(layouts).summary
        except (ValueError, IndexError):
            return f"{text}\nschedule: known after the first call"
        finally:
            self.graph.latest = latest
        shapes = ", ".join(str(layout.shape) for layout in layouts[:4]) + ", ..." * (
            len(layouts) > 4
        )
        return f"{text}\nschedule for {shapes}:" + "".join(f"\n  {x}" for x in summary.splitlines())

    def __repr__(self) -> str:
        return f"<Program {self.name} -> {self.outputs}>"


def _tape(handles: Iterable[Any]) -> Any:
    return is_grad_enabled(), [tape_state(x) for x in handles]


def _op_names(given: Any, graph: Recorded) -> set[str]:
    """Names from a name, an op, or a collection of those."""
    listed = given if isinstance(given, Collection) and not isinstance(given, str) else [given]
    names = [x if isinstance(x, str) else getattr(x, "name", None) for x in listed]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"decompose: expected names of ops, got {given!r:.60}")
    unknown = {name for name in listed if isinstance(name, str) and not hasattr(ops, name)}

    def expands(name: str) -> bool:
        unknown.discard(name)
        return True

    if unknown:  # a composite need not be registered
        listing.lines(graph, expands)
    if unknown:
        raise ValueError(f"decompose: no op is named {min(unknown)!r}, in rt.ops or in the program")
    return set(map(str, names))


def _typical(size: Any) -> int:
    return size if type(size) is int else size.hint if size.hint is not None else 1200


def _public(spec: Spec) -> Spec:
    shape = [n if type(n) is int else n.name if n.named else None for n in spec.shape]
    return Spec(shape, spec.dtype)


def _surviving(arrays: list[np.ndarray]) -> list[np.ndarray]:
    """The arrays, or the owners of their memory, that anyone else can still change."""
    owners = {}
    while arrays:
        array: Any = arrays.pop()
        while isinstance(array.base, np.ndarray):
            array = array.base
        owners[id(array)] = array
    array = None
    return [owners[key] for key in owners if sys.getrefcount(owners[key]) > 2]


def trace(f: Function, *specs: Any) -> Program:
    """`f` as a program, for arguments that fit `specs`, which are Specs or pytrees of them.

    A tensor stands for its own spec; any other value is passed to `f` as it is.
    """
    if not callable(f):
        raise TypeError(
            f"trace: expected a function to record, got {type(f).__name__}; "
            "for the sum of a diagonal, use rt.linalg.trace"
        )
    leaves, structure = flatten((specs, {}))
    given = [Spec(x.shape, x.dtype) if isinstance(x, (Tensor, np.ndarray)) else x for x in leaves]
    return Program(f, structure, leaves, [x if isinstance(x, Spec) else None for x in given], True)
