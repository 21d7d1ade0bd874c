"""A compiled function as one op, for the tape and transforms outside it.

Its rules are compiled functions in turn, so derivatives of any order stay compiled. They compute
the forward pass again, which in row blocks is cheaper than storing it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from ..autodiff.arithmetic import Cotangent
from ..autodiff.batching import map_leading, tiled
from ..autodiff.forward import push_forward
from ..autodiff.leaves import fresh_leaf, node_behind, released
from ..autodiff.reverse import on_tape, sweep
from ..core.dispatch import Op
from ..core.grad_mode import enable_grad
from ..core.graph import Scope, current_trace, current_watcher
from ..core.kernels import Kernel
from ..core.layout import Spec
from ..core.op import as_tuple, one_or_tuple
from ..core.plans import Plan
from ..core.tensor import Tensor, contents
from ..core.windows import GeneralPlan
from ..plugin.rules import Products
from .recorded import Recorded, remember

MOST_DERIVED = 32


class _CallPlan(GeneralPlan):
    """One for all graphs, so that the table of plans keeps none of them alive."""

    def run(self, arrays: Any, attrs: Any) -> Any:
        plan = attrs["graph"].plan(tuple([array.layout for array in arrays]))
        return one_or_tuple(plan.run(arrays, None))


class _Call(Kernel):
    plans_any_device = True
    mixes_devices = True

    def plan(self, op: Any, inputs: Any, outputs: Any, attrs: Any) -> Plan:
        return _CallPlan()


def _compiled(graph: Recorded, function: Callable[..., Any], *settings: Any) -> Any:
    """`function(graph, *settings, ...)`, compiled once per graph."""
    from .jit import Jit

    key = (function, settings)
    compiled = graph.derived.get(key)
    if compiled is None:
        owner = weakref.ref(graph)  # a cycle would keep programs until the collector runs
        compiled = Jit(lambda *args: function(owner(), *settings, *args), guarded=False)
        remember(graph.derived, key, compiled, MOST_DERIVED)
    return compiled


def _pulled(graph: Recorded, wanted: Any, tape: bool, inputs: Any, given: Any) -> Any:
    with Scope() as scope:
        leaves = [fresh_leaf(x, scope) if want else x for x, want in zip(inputs, wanted)]
        with enable_grad():
            outputs = graph.inline(leaves, no_grad_stops=tape)
    pairs = [(node_behind(y), Cotangent(*g)) for y, g in zip(outputs, given) if g is not None]
    targets = [node_behind(x) for x, want in zip(leaves, wanted) if want]
    found = iter(sweep([y for y, _ in pairs], [g for _, g in pairs], targets, masks=True))
    results = [next(found) if want else None for want in wanted]
    return [(g.applied(), g.mask) if g else None for g in results]


def _pushed(graph: Recorded, inputs: Any, tangents: Any) -> Any:
    with Scope() as scope:
        leaves = [x if t is None else fresh_leaf(x, scope) for x, t in zip(inputs, tangents)]
        outputs = graph.inline(leaves)
    seeds = {node_behind(x): t for x, t in zip(leaves, tangents) if t is not None}
    return push_forward(outputs, seeds)


def _mapped(graph: Recorded, batched: Any, inputs: Any) -> Any:
    outputs, varies, size = map_leading(lambda *xs: graph.inline(xs), inputs, batched)
    return [y if each else tiled(y, size) for y, each in zip(outputs, varies)]


def _vjp(g: Any, wanted: tuple[bool, ...], *operands: Any, graph: Recorded) -> list[Any]:
    given = [each and (each.value, each.mask) for each in as_tuple(g)]
    results = _compiled(graph, _pulled, wanted, on_tape())(operands[:-1], given)
    return [each and Cotangent(*each) for each in results]


def _jvp(tangents: Any, *operands: Any, graph: Recorded) -> Any:
    return one_or_tuple(_compiled(graph, _pushed)(operands[:-1], tangents))


def _batch(batched: tuple[bool, ...], *inputs: Tensor, graph: Recorded) -> Any:
    return one_or_tuple(_compiled(graph, _mapped, batched)(inputs))


def _shape(*specs: Spec, graph: Recorded) -> list[Spec]:
    return graph.output_specs([spec.shape for spec in specs])


_CALL = Op("jit", "custom", kernel=_Call(), shape=_shape, rules=Products(_jvp, _vjp, _batch, True))


def call(graph: Recorded, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The graph's outputs, attached to whoever differentiates or traces the inputs."""
    if current_trace() is not None or current_watcher() is not None:
        return list(map(released, graph.inline(inputs)))
    if not graph.outputs:
        return []
    outputs = list(as_tuple(_CALL(*inputs, graph=graph)))
    nodes = [contents(x)[1] for x in inputs]
    live = sum(1 << i for i, node in enumerate(nodes) if node and node.scope and node.scope.open)
    taped = sum(1 << i for i, node in enumerate(nodes) if node and node.taped)
    for output, (anyhow, on_the_tape) in zip(outputs, graph.dependencies):
        node = contents(output)[1]
        if node is not None and not on_the_tape & taped:
            node.tape = None
        if node is not None and not anyhow & live:
            node.scope = None
    return outputs
