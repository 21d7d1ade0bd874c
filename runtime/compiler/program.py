"""A traced function: its graph, and how arguments, captured tensors and results map onto that."""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ..autodiff.leaves import node_behind
from ..autodiff.tape import backward
from ..core import trees
from ..core.convert import as_tensor
from ..core.devices import backend, checked_device
from ..core.graph import current_trace, is_grad_enabled, no_grad
from ..core.layout import Spec, make_layout
from ..core.sizes import Size, evaluate
from ..core.tensor import Tensor, assign, contents, raw_grad, snapshot
from . import drawing, listing
from .calls import call
from .recorded import Recorded
from .tracing import Trace, tape_state

Function = Callable[..., Any]


def _is_weak(leaf: Any) -> bool:
    return type(leaf) in (float, complex)


def _parameter_names(f: Function, structure: Any) -> list[str]:
    try:
        names = list(inspect.signature(f).parameters.values())
    except (TypeError, ValueError):
        names = []
    plain = [p.name for p in names if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    result = []
    for _, first, *rest in structure.paths():
        name = (
            first
            if isinstance(first, str)
            else plain[first]
            if first < len(plain)
            else f"args[{first}]"
        )
        result.append(name + "".join(f"[{key!r}]" for key in rest))
    return result


class Program:
    """A traced function. Call it like the function, with tensors that fit the specs it was traced at."""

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
        self.structure, self.positions = (
            structure,
            [i for i, s in enumerate(specs) if s is not None],
        )
        self.expands: Callable[[str], bool] = lambda name: False
        names, arguments = _parameter_names(f, structure), list(leaves)
        self.input_names = [names[i] for i in self.positions]
        examples = {
            i: None if isinstance(leaves[i], Spec) else as_tensor(leaves[i]) for i in self.positions
        }
        shapes = {i: None if x is None else x.shape for i, x in examples.items()}
        with Trace(keeps_composites) as trace:
            try:
                for i, x in examples.items():
                    spec: Any = specs[i]
                    device = "cpu" if x is None else x.device
                    stand_in = trace.symbolic(
                        names[i], spec, shapes[i] or [None] * spec.ndim, device
                    )
                    node_behind(stand_in).weak = _is_weak(leaves[i])
                    arguments[i] = trace.add_handle(stand_in, x)
                args, kwargs = structure.unflatten(arguments)
                results, self.result_structure = trees.tree_flatten(f(*args, **kwargs))
                results = [as_tensor(x) if isinstance(x, np.ndarray) else x for x in results]
                tensors = [x for x in results if isinstance(x, Tensor)]
                inputs, outputs, self.effects = trace.finish(tensors)
            finally:
                trace.sizes.open = False
        self.graph = Recorded(inputs, outputs, trace.sizes)
        self.results = [Tensor if isinstance(x, Tensor) else x for x in results]
        self.captured = [each.original for each in trace.handles[len(self.positions) :]]
        self.gradients_read = dict(sorted(trace.gradients_read.items()))
        handles = [*examples.values(), *self.captured]
        self.tape = self._tape(handles) if trace.uses_tape else None
        self.arrays = _surviving(trace.watched)
        trace.forget()

    def _tape(self, handles: Sequence[Any]) -> Any:
        return is_grad_enabled(), [tape_state(x) for x in handles]

    def fits(self, tensors: Sequence[Tensor]) -> bool:
        """Whether tracing for these arguments would give this same program."""
        handles = [*tensors, *self.captured]
        if self.tape is not None and self.tape != self._tape(handles):
            return False
        if any((raw_grad(handles[i]) is None) == had for i, had in self.gradients_read.items()):
            return False
        return self.graph.bind([x.shape for x in self.inputs(handles)]) is not None

    def inputs(self, handles: list[Any]) -> list[Tensor]:
        return handles + [handles[i].grad for i, had in self.gradients_read.items() if had]

    def updates_an_alias(self, tensors: Sequence[Tensor]) -> bool:
        """Whether a handle that the program updates reaches it under two names."""
        ids = [id(x) for x in (*tensors, *self.captured)]
        if len(set(ids)) == len(ids):
            return False
        return any(ids.count(ids[effect.handle]) > 1 for effect in self.effects)

    def run(self, tensors: Sequence[Tensor]) -> Any:
        handles = [*tensors, *self.captured]
        return self.deliver(handles, call(self.graph, self.inputs(handles)))

    def deliver(self, handles: list[Any], outputs: Sequence[Tensor]) -> Any:
        """Apply the effects of a call, and return its result."""
        sizes = None
        if any(type(x) is Size for x in self.results):
            sizes = self.graph.bind([x.shape for x in self.inputs(handles)])
        earlier = {i: snapshot(handles[i]) for kind, i, _ in self.effects if kind == "backward"}
        for kind, position, output in self.effects:
            handle, value = handles[position], None if output is None else outputs[output]
            if kind == "grad":
                handle.grad = value
            elif kind == "backward":
                if tape_state(earlier[position]) == "taped":
                    backward(earlier[position], value)
            elif tape_state(handle) == "leaf":
                with no_grad():
                    assign(handle, value)
            else:
                assign(handle, value)
        tensors = iter(outputs)
        leaves = [next(tensors) if x is Tensor else evaluate(x, sizes) for x in self.results]
        return self.result_structure.unflatten(leaves)

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        try:
            leaves = self.structure.flatten_up_to((args, kwargs))
        except ValueError as error:
            raise TypeError(f"{self.name} was traced with other arguments: {error}") from None
        tensors = []
        for name, node, position in zip(self.input_names, self.graph.inputs, self.positions):
            leaf = leaves[position]
            x = as_tensor(leaf)
            x = (
                x.astype(node.dtype)
                if type(leaf) in (int, float) and node.dtype.kind in "fc"
                else x
            )
            if x.dtype is not node.dtype or x.ndim != node.ndim:
                raise TypeError(
                    f"{self.name}: {name} is {x.shape} {x.dtype}, but was traced as {_public(node)}"
                )
            tensors.append(x)
        return tensors

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tensors = self._arguments(args, kwargs)
        if current_trace() is None and (not self.fits(tensors) or self.updates_an_alias(tensors)):
            raise ValueError(
                f"{self.name} depends on sizes, on which tensors require a gradient, or on their "
                "being distinct, and this call differs from the trace; use rt.jit, which adapts"
            )
        return self.run(tensors)

    @property
    def outputs(self) -> list[Spec]:
        """The spec of each tensor in the result. A size that is unknown is None, or has its name."""
        return [_public(node) for node in self.graph.outputs[: self.results.count(Tensor)]]

    def decompose(self, keep: Collection[str] = (), only: Collection[str] = ()) -> Program:
        """This program with its composites expanded: all but those in `keep`, or those in `only`."""
        keep, only = ({names} if isinstance(names, str) else set(names) for names in (keep, only))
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

    def profile(self, *args: Any, **kwargs: Any) -> listing.Profile:
        """Where the time of a call goes, step by step. It updates no tensor."""
        inputs = self.inputs([*self._arguments(args, kwargs), *self.captured])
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


def _typical(size: Any) -> int:
    return size if type(size) is int else size.hint if size.hint is not None else 1200


def _public(spec: Spec) -> Spec:
    shape = [n if type(n) is int else n.name if n.named else None for n in spec.shape]
    return Spec(shape, spec.dtype)


def _surviving(arrays: list[np.ndarray]) -> list[np.ndarray]:
    """The arrays, or the owners of their memory, that anyone else can still change."""
    owners = {}
    while arrays:
        array = arrays.pop()
        while isinstance(array.base, np.ndarray):
            array = array.base
        owners[id(array)] = array
    array = None
    return [owners[key] for key in owners if sys.getrefcount(owners[key]) > 2]


def trace(f: Function, *specs: Any) -> Program:
    """`f` as a program, for arguments that fit `specs`, which are Specs or pytrees of them.

    A tensor stands for its own spec; any other value is passed to `f` as it is.
    """
    leaves, structure = trees.tree_flatten((specs, {}))
    tensors = [as_tensor(x) if isinstance(x, (Tensor, np.ndarray)) else None for x in leaves]
    given = [
        Spec(tensor.shape, tensor.dtype)
        if tensor is not None
        else x
        if isinstance(x, Spec)
        else None
        for x, tensor in zip(leaves, tensors)
    ]
    return Program(f, structure, leaves, given, keeps_composites=True)
