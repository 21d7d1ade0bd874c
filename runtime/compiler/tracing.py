"""Recording a function without data, with the tensors that it captures and updates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from ..autodiff.leaves import node_behind
from ..core.grad_mode import is_grad_enabled
from ..core.graph import Node, Scope, ancestors
from ..core.layout import Spec
from ..core.sizes import Size, SizeTable
from ..core.tensor import Tensor, alias, become_leaf, contents, placeholder, raw_grad, resolved

MOST_OPS = 2_000_000


class Entangled(RuntimeError):
    """The function differentiates on the tape, and the tape outside links some of its inputs."""


class Effect(NamedTuple):
    """What a call does to one of its handles, with an output of the program, or with None."""

    kind: Literal["assign", "freeze", "grad", "backward"]
    handle: int
    output: int | None


@dataclass
class Handle:
    """An argument or a captured tensor, and what stands in for it."""

    original: Tensor | None
    source: Node
    stand_in: Tensor
    first: Node
    leaf: Tensor | None  # where a `backward` inside the trace ends, if `original` is no leaf
    first_grad: Node | None = None


def tape_state(x: Any) -> str:
    """How a tensor takes part in differentiation: all that a function can find out about that."""
    node = contents(x)[1] if isinstance(x, Tensor) else None
    if node is None or not node.live:
        return ""
    return "leaf" if node.leaf and node.taped else "taped" if node.taped else "live"


def are_linked(handles: Sequence[Tensor | None]) -> bool:
    """Whether one of these is another, or was computed from another, as far as the tape knows.

    A trace takes them as independent, so a sweep of the tape inside it would miss that path.
    """
    nodes = [node_behind(x) for x in handles if x is not None and tape_state(x)]
    if len(set(nodes)) < len(nodes):
        return True
    parents = [parent for node in nodes if node.taped and not node.leaf for parent in node.inputs]
    oldest = min([node.serial for node in nodes], default=0)
    return not set(nodes).isdisjoint(ancestors(parents, oldest, True))


def is_dead(x: Any) -> bool:
    """Whether this is a tensor of a trace that has ended."""
    node = contents(x)[1] if isinstance(x, Tensor) else None
    return node is not None and node.trace is not None and not node.trace.open


class Trace(Scope):
    """The scope of `jit` and `trace`. The core calls back here when it meets an outside tensor."""

    def __init__(self, keeps_composites: bool) -> None:
        super().__init__(True)
        self.keeps_composites = keeps_composites
        self.sizes = SizeTable()
        self.uses_tape = not is_grad_enabled()
        self.sweeps_tape = self.retains_graph = self.creates_graph = False
        self.length = 0
        self.handles: list[Handle] = []
        self.gradients_read: dict[int, bool] = {}  # by handle: whether there was one
        self.watched: list[np.ndarray] = []
        self._names: dict[str, Size] = {}
        self._positions: dict[int, int] = {}  # of handles, by id of the original or the stand-in
        self._gradients: dict[int, tuple[Tensor, Tensor | None]] = {}

    def count_op(self) -> None:
        self.length += 1
        if self.length > MOST_OPS:
            raise RuntimeError(
                f"a program has at most {MOST_OPS:,} ops, and a Python loop is unrolled when it is "
                "traced; compile the loop's body, and call that in the loop"
            )

    def symbolic(self, name: str, spec: Spec, hints: Sequence[Any], device: str) -> Tensor:
        """A placeholder for an argument. `hints` are its sizes in this call, or None each."""
        shape = []
        for axis, (size, hint) in enumerate(zip(spec.shape, hints)):
            if size is None:
                size = self.sizes.symbol(f"{name}.shape[{axis}]", hint)
            elif isinstance(size, str):
                if size not in self._names:
                    self._names[size] = self.sizes.symbol(size, hint, named=True)
                size = self._names[size]
            shape.append(size)
        return placeholder(Spec(shape, spec.dtype), self, device)

    def add_handle(self, stand_in: Tensor, original: Tensor | None) -> Tensor:
        source, state, leaf = node_behind(stand_in), tape_state(original), None
        if state:
            become_leaf(stand_in, self)
        if state in ("taped", "live"):
            leaf, stand_in = stand_in, alias(stand_in)
        self._positions[id(stand_in)] = len(self.handles)
        self.handles.append(Handle(original, source, stand_in, node_behind(stand_in), leaf))
        return stand_in

    def capture(self, tensor: Tensor) -> Tensor:
        if id(tensor) not in self._positions:
            self._positions[id(tensor)] = len(self.handles)
            self.add_handle(placeholder(self._spec_of(tensor), self, tensor.device), tensor)
        return self.handles[self._positions[id(tensor)]].stand_in

    def _spec_of(self, tensor: Tensor) -> Spec:
        array, node = contents(tensor)
        spec = node if array is None else array.layout
        assert spec is not None
        if any(isinstance(size, Size) for size in spec.shape):
            raise RuntimeError("rt.trace cannot capture a tensor of an enclosing trace; pass it in")
        return spec

    def watch(self, array: np.ndarray) -> None:
        """A NumPy array was copied into the program."""
        self.watched.append(array)

    def read_grad(self, tensor: Tensor) -> Tensor | None:
        self.uses_tape = True
        position = self._positions.get(id(tensor))
        if id(tensor) not in self._gradients:
            gradient = None
            if position is not None and (original := self.handles[position].original) is not None:
                self.gradients_read[position] = raw_grad(original) is not None
                if self.gradients_read[position]:
                    gradient = placeholder(node_behind(tensor), self, tensor.device)
                    self.handles[position].first_grad = node_behind(gradient)
            self._gradients[id(tensor)] = tensor, gradient
        return self._gradients[id(tensor)][1]

    def write_grad(self, tensor: Tensor, gradient: Tensor | None) -> None:
        self.uses_tape = True
        self._gradients[id(tensor)] = tensor, gradient

    def finish(self, results: Sequence[Tensor]) -> tuple[list[Node], list[Node], list[Effect]]:
        """The program's inputs and outputs, hidden ones last, and the effects of a call."""
        outputs = [node_behind(resolved(result)) for result in results]
        effects = []

        def add(kind: Any, position: int, value: Tensor | None) -> None:
            effects.append(Effect(kind, position, None if value is None else len(outputs)))
            outputs.extend([] if value is None else [node_behind(value)])
            self.uses_tape = True

        for position, each in enumerate(self.handles):
            node = node_behind(each.stand_in)
            marked = node.leaf and node.inputs[0] is each.first and not each.first.live
            if node is not each.first and not marked:  # `requires_grad_()` alone changes no value
                add("assign", position, each.stand_in)
            if each.first.leaf and not node.taped:
                add("freeze", position, None)
            if each.leaf is not None and id(each.leaf) in self._gradients:
                add("backward", position, self._gradients[id(each.leaf)][1])
            if id(each.stand_in) in self._gradients:
                gradient = self._gradients[id(each.stand_in)][1]
                unchanged = (gradient is None) == (each.first_grad is None) and (
                    position in self.gradients_read
                    and (gradient is None or node_behind(gradient) is each.first_grad)
                )
                if not unchanged:
                    add("grad", position, gradient)
        inputs = [each.source for each in self.handles]
        inputs += [each.first_grad for each in self.handles if each.first_grad is not None]
        return inputs, outputs, effects

    def forget(self) -> None:
        """Let go of the handles: nodes refer to this scope, and must not keep arguments alive."""
        self.handles, self._gradients, self._positions, self.watched = [], {}, {}, []
