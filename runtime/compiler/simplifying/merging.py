"""Merging an operation into its only user, once it is known who uses what."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ...core.dtypes import float32, float64
from ...plugin.registry import ops
from .algebra import in_order
from .polynomials import Polynomials, Scaled
from .values import Graph, Operation, Value, needed

MOST_TERMS = 16


def _as_contraction(made: Operation) -> None:
    """An outer product needs neither operand broadcast if the product loops compute it."""
    a, b = made.inputs
    if a.names and b.names and a.names.isdisjoint(b.names):
        made.kind, made.op, made.inputs = "contract", ops.contract, in_order(a, b)


class _Merger:
    def __init__(self, graph: Graph, order: list[Operation], outputs: Sequence[Value]) -> None:
        self.graph, self.polynomials = graph, Polynomials(graph)
        read = [x for made in order for x in (*made.inputs, made.base) if x is not None]
        self.uses = Counter([x.buffer for x in (*read, *outputs)])
        self.absorbed: set[Operation] = set()

    def terms_of(self, root: Operation) -> list[tuple[float, Value]]:
        terms, stack = [], _summands(1.0, root)
        while stack:
            factor, value = stack.pop()
            inner = _summands(factor, made) if (made := self.sole_maker(value)) else []
            if made is not None and inner:
                self.absorbed.add(made)
                stack += inner
            else:
                terms.append((factor, value))
        return terms[::-1]

    def sole_maker(self, value: Value) -> Operation | None:
        made = value.maker
        return made if made and self.uses[value.buffer] == 1 and made.outputs[0] is value else None

    def write_directly(self, window: Operation) -> None:
        """What is only computed to be copied into a window is computed there."""
        made = self.sole_maker(window.inputs[0])
        if made is not None and made.kind == "map" and len(made.outputs) == 1:
            window.op, window.attrs, window.inputs = made.op, made.attrs, made.inputs

    def merge(self, root: Operation) -> None:
        """Several contractions in one sum become a single one, with more terms."""
        groups: dict[object, list[tuple[float, Value]]] = {}
        terms = self.terms_of(root)
        for position, (factor, value) in enumerate(terms):
            made = self.sole_maker(value)
            key: object = position
            if made is not None and made.kind == "contract":
                key = factor, value.names, frozenset(made.axes)
            groups.setdefault(key, []).append((factor, value))
        if len(groups) == len(terms):
            return
        dtype = root.outputs[0].dtype
        total, *rest = [
            self.merged(group[start : start + MOST_TERMS])
            for group in groups.values()
            for start in range(0, len(group), MOST_TERMS)
        ]
        for term in rest:
            total = self.polynomials.sum(total, term, dtype)
        last = self.polynomials.applied(total, dtype).maker
        assert last is not None
        root.kind, root.op, root.axes, root.inputs = last.kind, last.op, last.axes, last.inputs

    def factored(self, pairs: list[tuple[Value, ...]]) -> list[Value]:
        """The operands of a sum of products, with a @ c + b @ c as (a + b) @ c."""
        for side in (0, 1):
            found: dict[tuple[Value, frozenset[int]], Value] = {}
            for pair in pairs:
                shared, other = pair[side], pair[1 - side]
                earlier = found.get(key := (shared, other.names))
                found[key] = self.graph.arithmetic(ops.add, earlier, other) if earlier else other
            pairs = [(key[0], other)[:: 1 - 2 * side] for key, other in found.items()]
        return [x for pair in pairs for x in pair]

    def merged(self, group: list[tuple[float, Value]]) -> Scaled:
        factor, first = group[0]
        members = [value.maker for _, value in group if value.maker is not None]
        if len(group) == 1:
            return factor, first
        inputs = self.factored([tuple(made.inputs) for made in members])
        made = self.graph.operation("contract", members[0].op, None, members[0].axes, inputs)
        made.index = max(member.index for member in members)
        made.outputs = [self.graph.fresh(first.dtype, first.order, made)]
        return factor, made.outputs[0]


def _summands(factor: float, made: Operation) -> list[tuple[float, Value]]:
    """What a derived sum, difference or constant multiple adds up; nothing for any other."""
    sign = made.op.arithmetic if made.derived and made.kind == "map" else None
    if sign in ("+", "-"):
        return [(factor, made.inputs[0]), (factor if sign == "+" else -factor, made.inputs[1])]
    for scalar, other in (made.inputs, made.inputs[::-1]) if sign == "*" else ():
        if scalar.number and 1e-6 < abs(factor * scalar.number) < 1e6:
            return [(factor * scalar.number, other)]
    return []


def merged(graph: Graph, outputs: Sequence[Value]) -> list[Operation]:
    """The operations that compute `outputs`."""
    order = needed(outputs)
    real = [made for made in order if made.derived and made.outputs[0].dtype in (float32, float64)]
    for made in real:
        if made.op.arithmetic == "*":
            _as_contraction(made)
    kinds = {made.kind for made in order}
    if kinds.isdisjoint(("contract", "window")):
        return order
    merger = _Merger(graph, order, outputs)
    for made in reversed(real) if "contract" in kinds else ():
        if made.op.arithmetic in ("+", "-") and made not in merger.absorbed:
            merger.merge(made)
    for made in order:
        if made.disjoint:
            merger.write_directly(made)
    return needed(outputs)
