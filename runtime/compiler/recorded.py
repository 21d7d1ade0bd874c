"""A traced graph, and binding it to the sizes and strides of a call."""

from __future__ import annotations

import contextlib
import functools
import gc
from collections.abc import Iterator, Sequence
from typing import Any

from ..autodiff.replay import replay
from ..core.convert import as_tensor
from ..core.devices import backend
from ..core.graph import Node, NodeKind, ancestors
from ..core.layout import Layout, Spec
from ..core.sizes import Size, SizeTable, evaluate, require
from ..core.tensor import Tensor, constant, contents
from .lower import lower
from .scheduling.schedule import schedule
from .simplifying.expanding import primitive_order
from .simplifying.merging import merged
from .simplifying.simplify import simplify
from .tasks import Operand, Task

MOST_BINDINGS = 64


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """The passes make many objects and leave no cycles; searching those may double their time."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def remember(cache: dict[Any, Any], key: Any, value: Any, limit: int) -> Any:
    """Add to a cache, from which the oldest entries then drop out."""
    cache[key] = value
    for old in list(cache)[:-limit] if len(cache) > limit else ():
        cache.pop(old, None)
    return value


class Recorded:
    """A pure function from flat inputs to flat outputs, at any sizes that its table allows."""

    def __init__(self, inputs: list[Node], outputs: list[Node], sizes: SizeTable) -> None:
        self.inputs, self.outputs, self.sizes = inputs, outputs, sizes
        self.order = primitive_order(outputs)
        self.device = next((n.device for n, _ in self.order if n.device != "cpu"), "cpu")
        self.derived: dict[Any, Any] = {}  # compiled derivatives, by what they compute
        self.latest: tuple[Layout, ...] | None = None
        self._plans: dict[Any, Any] = {}

    def bind(self, shapes: Sequence[tuple[Any, ...]]) -> list[Any] | None:
        """The size table's values for inputs of these shapes; None if they need a new trace."""
        symbols: dict[int, Any] = {}
        for position, (node, shape) in enumerate(zip(self.inputs, shapes)):
            for size, given in zip(node.shape, shape):
                expected = symbols.setdefault(size.index, given) if type(size) is Size else size
                if expected is not given:
                    message = "input {} has shape {}, which does not match {}: {} is not {}"
                    require(
                        expected == given,
                        message,
                        position,
                        shape,
                        str(node.shape),
                        given,
                        expected,
                    )
        return self.sizes.bind(symbols)

    def admits(self, inputs: Sequence[Tensor]) -> bool:
        """Whether the trace holds at these sizes, as it does wherever it has a plan."""
        layouts = tuple([array and array.layout for array, _ in map(contents, inputs)])
        return layouts in self._plans or self.bind([x.shape for x in inputs]) is not None

    def output_specs(self, shapes: Sequence[tuple[Any, ...]]) -> list[Spec]:
        values = self.bind(shapes)
        return [Spec(evaluate(node.shape, values), node.dtype) for node in self.outputs]

    def tasks(self, layouts: Sequence[Layout]) -> tuple[list[Task], list[Operand]]:
        sizes = self.bind([layout.shape for layout in layouts])
        assert sizes is not None, "the caller checks the guards"
        graph, outputs = simplify(self.inputs, self.outputs, self.order, layouts, sizes)
        result = lower(merged(graph, [value for value, _ in outputs]), outputs)
        graph.unlink()
        return result

    def plan(self, layouts: tuple[Layout, ...]) -> Any:
        """What runs this graph on arrays with these layouts, and returns a tuple of arrays."""
        self.latest = layouts
        plan = self._plans.get(layouts)
        if plan is None:
            device = next((x.device for x in layouts if x.device != "cpu"), self.device)
            with _collector_paused():
                if device == "cpu":
                    plan = schedule(*self.tasks(layouts), len(layouts))
                else:
                    plan = backend(device).schedule(self, layouts)
            remember(self._plans, layouts, plan, MOST_BINDINGS)
        return plan

    def inline(self, inputs: Sequence[Tensor], no_grad_stops: bool = False) -> list[Tensor]:
        """The outputs, with each op called again, so that a trace or a transform records it."""
        sizes = self.bind([x.shape for x in inputs])
        values: dict[Node, Any] = dict(zip(self.inputs, inputs))

        def apply(node: Node, operands: list[Tensor]) -> Any:
            if node.kind == NodeKind.SOURCE:
                return constant(node.array)
            if node.kind == NodeKind.SIZE:
                return as_tensor(evaluate(node.detail, sizes)).astype(node.dtype)
            return node.op(*operands, **evaluate(node.attrs or {}, sizes))

        replay(ancestors(self.outputs), values, apply, no_grad_stops)
        return [values[node] for node in self.outputs]

    @functools.cached_property
    def dependencies(self) -> list[tuple[int, int]]:
        """Per output, a bit for each input that it has a derivative by: at all, and on the tape."""
        found = {node: (1 << i, 1 << i) for i, node in enumerate(self.inputs)}
        integers = sum(1 << i for i, node in enumerate(self.inputs) if node.dtype.kind in "iu")
        for node in ancestors(self.outputs):
            if node in found:
                continue
            anyhow = taped = 0
            blocked = node.kind == NodeKind.STOP or (
                node.op is not None and not node.op.differentiable
            )
            for source in () if blocked else node.inputs:
                kind = "f" if node.dtype is None else node.dtype.kind
                passing = -1 if kind in "fc" else integers if kind in "iu" else 0
                anyhow |= found[source][0] & passing
                taped |= found[source][1] & passing
            found[node] = anyhow, 0 if node.no_grad else taped
        return [found[node] for node in self.outputs]
