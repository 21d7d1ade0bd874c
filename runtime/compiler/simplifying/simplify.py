"""From a trace to values, by the form of each op's kernel.

Composites are expanded, equal subexpressions merged and constants folded. The user's own
elementwise arithmetic is never rearranged.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from ...core.dtypes import DType, bool_, float32, float64
from ...core.functions import Routine
from ...core.graph import Node, NodeKind
from ...core.kernels import Assemble, Contract, Elementwise, Reduce, Transfer, View
from ...core.layout import Layout, Spec, contiguous_strides, make_layout
from ...core.sizes import Size, evaluate, frozen
from ...core.tensor import contents
from ...plugin.registry import ops
from ..tasks import Buffer, Ints
from . import moving
from .algebra import Algebra, in_order
from .pieces import Box, Cuts, Cutter, Pieces, Term, add_cuts, boxes, count_of, has_slivers
from .values import MOST_FOLDED, Graph, Value, names_of, volume_of

SOURCE, PICK, SIZE = NodeKind.SOURCE, NodeKind.PICK, NodeKind.SIZE

LARGE = 2048  # elements, from which on a tensor is worth keeping in pieces
SHORT_AXIS, LONG_AXIS = 4, 64
MOST_DIRECTIONS = 8
MOST_PIECES = 64
MOST_GROWTH = 100_000  # ops that pieces may make of a program


def _is_real(dtype: DType) -> bool:
    return dtype is float32 or dtype is float64


class Simplifier:
    def __init__(self, order: Sequence[tuple[Node, Any]], sizes: Sequence[Any]) -> None:
        self.graph, self.sizes = Graph(), sizes
        self.algebra = Algebra(self.graph)
        self.cutter = Cutter(self.algebra)
        self.shapes: dict[int, Ints] = {}
        self.combiners: dict[Any, Any] = {}
        self.results: dict[Node, Any] = {}
        shapes = {self.shape(node) for node, _ in order if node.shape}
        large = any(math.prod(shape) >= LARGE for shape in shapes)
        self.most_pieces = min(MOST_PIECES, MOST_GROWTH // len(order)) if large else 0

    def shape(self, spec: Spec) -> Ints:
        key = id(spec.shape)
        if key not in self.shapes:
            sizes = [self.sizes[n.index] if type(n) is Size else n for n in spec.shape]
            self.shapes[key] = tuple(sizes)
        return self.shapes[key]

    def single(self, spec: Spec, value: Value) -> Pieces:
        return Pieces(self.shape(spec), spec.dtype, [(1.0, value)])

    def expands(self, node: Node) -> bool:
        """Whether a node gives way to its equivalent. On long rows, a composite's routine wins."""
        if node.kind != NodeKind.APPLY or not isinstance(node.op.kernel, Routine):
            return True
        x = self.results[node.inputs[0]]
        value = None if x.cuts or not x.terms[0] else x.terms[0][1]
        if value is None or node.device != "cpu" or x.shape[-1:] < (LONG_AXIS,):
            return True
        layouts = [make_layout(x.dtype, x.shape, value.along(x.names))]
        layouts += [make_layout(each.dtype, self.shape(each)) for each in node.inputs[1:]]
        return node.op.kernel.choose(*layouts, **evaluate(node.attrs or {}, self.sizes)) is None

    def visit(self, node: Node) -> Any:
        if node.kind == PICK:
            return self.results[node.inputs[0]][node.index]
        if node.shape and 0 in self.shape(node):
            return Pieces(self.shape(node), node.dtype, [None])
        if node.kind == SOURCE:
            return self.single(node, self.graph.constant(node.array, names_of(self.shape(node))))
        if node.kind == SIZE:
            return self.single(node, self.graph.scalar(self.sizes[node.detail.index], node.dtype))
        inputs = [self.results[x] for x in node.inputs]
        attrs = evaluate(node.attrs, self.sizes) if node.attrs else {}
        kernel = node.op.kernel
        for i, x in enumerate(inputs):
            if x.cuts and not (i == 0 and isinstance(kernel, Assemble) and kernel.overlay):
                x.settle()
                small = not node.derived and math.prod(x.shape) < LARGE
                inputs[i] = self.cutter.whole(x) if small or has_slivers(x.shape, x.cuts) else x
        for form, method in _FORMS:
            if isinstance(kernel, form):
                return method(self, node, inputs, attrs)
        return self.call(node, inputs, attrs)

    def grid(
        self, sizes: Ints, inputs: list[Pieces], axes: Sequence[Sequence[int]], short: int = -1
    ) -> tuple[Cuts, Iterator[tuple[Box, list[Term]]]]:
        """The pieces of a nest along whose `axes` the inputs lie, with each input's part in each.

        The axis `short` is taken apart if that gives the others a longer inner loop.
        """
        cuts: Cuts = {}
        for x, own in zip(inputs, axes):
            for axis, starts in x.cuts.items():
                add_cuts(cuts, own[axis], sizes[own[axis]], starts)
        if short >= 0 and sizes[short] <= SHORT_AXIS and math.prod(sizes) >= LARGE:
            add_cuts(cuts, short, sizes[short], range(sizes[short]))
        if cuts and (count_of(cuts) > self.most_pieces or has_slivers(sizes, cuts)):
            cuts, inputs = {}, [self.cutter.whole(x) for x in inputs]

        def parts() -> Iterator[tuple[Box, list[Term]]]:
            for box in (
                boxes(sizes, cuts) if cuts else [Box((0,) * len(sizes), sizes, names_of(sizes))]
            ):
                self.graph.axes, terms = box.names, []
                for x, own in zip(inputs, axes):
                    starts = tuple([box.starts[i] if n > 1 else 0 for i, n in zip(own, x.shape)])
                    names = tuple([box.names[i] if n > 1 else 0 for i, n in zip(own, x.shape)])
                    terms.append(self.cutter.part(x, starts, names))
                yield box, terms

        return cuts, parts()

    def combined(self, op: Any, dtype: DType, derived: bool, first: Term, second: Term) -> Term:
        """A binary elementwise op without attributes."""
        if op.arithmetic == "+" and (first is None or second is None):
            return first or second
        if derived and op.arithmetic == "*" and (first is None or second is None):
            return None
        if derived and op.arithmetic in ("+", "*") and _is_real(dtype) and first and second:
            method = self.algebra.add if op.arithmetic == "+" else self.algebra.multiply
            return method(first, second, dtype)
        values = self.cutter.value(first, dtype), self.cutter.value(second, dtype)
        return 1.0, self.graph.map(op, None, values, (dtype,))[0]

    def combiner(self, *how: Any) -> Any:
        return self.combiners.setdefault(how, functools.partial(self.combined, *how))

    def mapped(self, node: Node, terms: list[Term], attrs: Any) -> Any:
        sign, dtype = node.op.arithmetic, node.dtype
        if sign in ("+", "*"):
            return self.combined(node.op, dtype, node.derived, *terms)
        if sign in ("**2", "**3") and _is_real(dtype):
            multiply = self.combiner(ops.multiply, dtype, node.derived)
            return functools.reduce(multiply, terms * int(sign[-1]))
        if sign == "neg" and node.derived and _is_real(dtype):
            return terms[0] and (-terms[0][0], terms[0][1])
        values = tuple([self.cutter.value(term, x.dtype) for term, x in zip(terms, node.inputs)])
        if dtype is not None:
            return 1.0, self.graph.map(node.op, attrs, values, (dtype,))[0]
        dtypes = [spec.dtype for spec in node.detail[0]]
        return [(1.0, value) for value in self.graph.map(node.op, attrs, values, dtypes)]

    def elementwise(self, node: Node, inputs: list[Pieces], attrs: Any) -> Any:
        if node.op.arithmetic == "copy":
            return inputs[0]
        specs = [node] if node.shape is not None else node.detail[0]
        shape = self.shape(specs[0])
        if 0 in shape:
            return [Pieces(shape, spec.dtype, [None]) for spec in specs]
        short = self.short_axis(shape, inputs)
        cuts: Cuts = {}
        if short < 0 and all(not x.cuts and x.shape in (shape, ()) for x in inputs):
            self.graph.axes = names_of(shape)
            terms = [self.mapped(node, [x.terms[0] for x in inputs], attrs)]
        else:
            axes = [range(len(shape) - len(x.shape), len(shape)) for x in inputs]
            cuts, parts = self.grid(shape, inputs, axes, short)
            terms = [self.mapped(node, each, attrs) for _, each in parts]
        if node.shape is None:
            return [Pieces(shape, spec.dtype, own, cuts) for spec, own in zip(specs, zip(*terms))]
        result = Pieces(shape, node.dtype, terms, cuts)
        return self.basis(result) if node.derived and inputs[0].dtype is bool_ else result

    def short_axis(self, shape: Ints, inputs: list[Pieces]) -> int:
        """The last axis, if it is short and cannot be walked as one with those before it."""
        if len(shape) < 2 or not 1 < shape[-1] <= SHORT_AXIS:
            return -1
        patterns = set()
        for x in inputs:
            if not x.cuts and x.terms[0] and (value := x.terms[0][1]):
                axes = enumerate(x.names, -len(x.names))
                patterns.add(tuple([axis for axis, name in axes if name in value.names]))
        return len(shape) - 1 if len(patterns - {(), (-1,)}) > 1 else -1

    def basis(self, x: Pieces) -> Pieces:
        """A constant mask as numbers, such as a Jacobian's directions, as 1s and true zeros."""
        value = x.terms[0][1] if x.terms[0] and not x.cuts and _is_real(x.dtype) else None
        size, longest = math.prod(x.shape), max(x.shape, default=0)
        if value is None or not value.is_constant:
            return x
        if longest > MOST_DIRECTIONS or not 1 < size <= self.most_pieces:
            return x
        numbers = contents(value.tensor(x.shape, x.names))[0].numpy().ravel().tolist()
        if not set(numbers) <= {0, 1}:
            return x
        cuts = {axis: tuple(range(1, n)) for axis, n in enumerate(x.shape) if n > 1}
        return Pieces(x.shape, x.dtype, [(1.0, None) if n else None for n in numbers], cuts)

    def view(self, node: Node, inputs: list[Pieces], attrs: Any) -> Pieces:
        if inputs[0].shape == self.shape(node) and node.op.kernel.broadcasts:
            return inputs[0]
        return moving.view(self.cutter, inputs[0], self.shape(node), node.op.kernel, attrs)

    def assemble(self, node: Node, inputs: list[Pieces], attrs: Any) -> Pieces:
        shape, kernel = self.shape(node), node.op.kernel
        worthwhile = math.prod(shape) >= MOST_FOLDED or any(x.cuts for x in inputs)
        for i, x in enumerate(inputs if node.derived and worthwhile else ()):
            term = None if x.cuts else x.terms[0]
            if term and term[1] and term[1].number == 0:
                inputs[i] = Pieces(x.shape, x.dtype, [None])  # what a slice left out
        combine = kernel.combine and self.combiner(kernel.combine, node.dtype, node.derived)
        most = self.most_pieces if worthwhile else 0
        return moving.assemble(self.cutter, inputs, shape, kernel, attrs, most, combine)

    def collected(
        self, node: Node, shape: Ints, cuts: Cuts, combine: Any, terms: list[Term]
    ) -> Pieces:
        """The result of a nest whose first axes are the result's, from the share of each piece."""
        kept = {axis: starts for axis, starts in cuts.items() if axis < len(shape)}
        count = len(terms) // count_of(kept)
        add = self.combiner(combine, node.dtype, True)
        totals = [functools.reduce(add, terms[i : i + count]) for i in range(0, len(terms), count)]
        return Pieces(shape, node.dtype, totals, kept)

    def reduce(self, node: Node, inputs: list[Pieces], attrs: Any) -> Pieces:
        (x,), kernel, shape, dtype = inputs, node.op.kernel, self.shape(node), node.dtype
        if x.shape == shape:
            return x
        if 0 in x.shape:
            return self.single(node, self.graph.scalar(kernel.identity(dtype), dtype))
        gone = sorted({axis % len(x.shape) for axis in kernel.axes(x.shape, **attrs)})
        kept = iter([axis for axis, size in enumerate(shape) if size > 1])
        sizes = shape + tuple([x.shape[axis] for axis in gone])
        axes = [
            len(shape) + gone.index(axis) if axis in gone else next(kept) if size > 1 else 0
            for axis, size in enumerate(x.shape)
        ]
        short = axes[-1] if len(x.shape) - 1 in gone and math.prod(shape) > 1 else -1
        cuts, parts = self.grid(sizes, inputs, [axes], short)
        adds, terms = kernel.combine.arithmetic == "+", []
        for box, (term,) in parts:
            if any(box.names[len(shape) :]) and (term or not adds):
                factor = term[0] if term and term[1] and adds and node.derived else 1.0
                value = self.cutter.value(term and (term[0] / factor, term[1]), dtype)
                term = factor, self.reduced(node, attrs, value, box.names, len(shape))
            terms.append(term)
        return self.collected(node, shape, cuts, kernel.combine, terms)

    def reduced(self, node: Node, attrs: Any, value: Value, names: Ints, kept: int) -> Value:
        """A sum of products with a narrower factor is a matrix product."""
        summed = frozenset(names[kept:]) - {0}
        if value.factors and node.op.kernel.combine.arithmetic == "+" and _is_real(value.dtype):
            a, b = value.factors
            batch = (a.names & b.names) - summed
            if summed <= a.names & b.names and volume_of(value.names - batch) >= LARGE // 8:
                operands = in_order(a, b)
                return self.graph.gathered("contract", ops.contract, None, operands, names, kept)
        return self.graph.gathered("reduce", node.op, attrs, (value,), names, kept)

    def contract(self, node: Node, inputs: list[Pieces], attrs: Any) -> Pieces:
        (*labels, result), shape, dtype = attrs["labels"], self.shape(node), node.dtype
        if 0 in inputs[0].shape:
            return self.single(node, self.graph.scalar(0, dtype))
        sizes = dict(zip(result, shape))
        for own, x in zip(labels, inputs):
            sizes.update(zip(own, x.shape))
        axes = [[list(sizes).index(label) for label in own] for own in labels]
        cuts, parts = self.grid(tuple(sizes.values()), inputs, axes)
        terms: list[Term] = []
        for box, (a, b) in parts:
            nest = box.names, len(shape)
            if node.derived and (a is None or b is None):
                terms.append(None)
            elif not any(box.names[len(shape) :]):
                a, b = (term or (1.0, self.graph.scalar(0, dtype)) for term in (a, b))
                terms.append(self.combined(ops.multiply, dtype, True, a, b))
            elif node.derived and _is_real(dtype) and a and b:
                terms.append(self.algebra.contract(node.op, a, b, *nest, dtype))
            else:
                operands = in_order(self.cutter.value(a, dtype), self.cutter.value(b, dtype))
                terms.append((1.0, self.graph.gathered("contract", node.op, None, operands, *nest)))
        return self.collected(node, shape, cuts, ops.add, terms)

    def transfer(self, node: Node, inputs: list[Pieces], attrs: Any) -> Pieces:
        """Constants and scalars stay on the CPU, where they fold. A device fetches them itself."""
        values = [term[1] for term in inputs[0].terms if term and term[1]]
        if node.device != "cpu" and all(x.is_constant or not x.names for x in values):
            return inputs[0]
        return self.call(node, inputs, attrs)

    def routine(self, node: Node, inputs: list[Pieces], attrs: Any) -> Any:
        """A call that may run block by block. If the blocks add up, each lane starts from zeros."""
        layouts = [make_layout(x.dtype, x.shape) for x in inputs]
        kernel, cuts = node.op.kernel, []
        if node.device == "cpu" and all(x.size for x in layouts):
            cuts = kernel.independent(*layouts, **attrs)
        if not cuts or kernel.choose(*layouts, **attrs) is None:
            return self.call(node, inputs, attrs)
        first = inputs[0]
        if all(cut[-1] is not None for cut in cuts) or self.cutter.whole_value(first).number == 0:
            return self.call(node, inputs, attrs, cuts)
        if not node.derived:
            return self.call(node, inputs, attrs, [cut for cut in cuts if cut[-1] is not None])
        added = self.call(
            node, [Pieces(first.shape, first.dtype, [None]), *inputs[1:]], attrs, cuts
        )
        self.graph.axes, (before,) = first.names, self.cutter.whole(first).terms
        total = self.combined(ops.add, node.dtype, True, before, added.terms[0])
        return Pieces(first.shape, first.dtype, [total])

    def call(self, node: Node, inputs: list[Pieces], attrs: Any, cuts: Any = ()) -> Any:
        graph, specs = self.graph, [node] if node.shape is not None else node.detail[0]
        shapes = [self.shape(spec) for spec in specs]
        if not inputs and node.shape is not None and math.prod(shapes[0]) <= MOST_FOLDED:
            array = contents(node.op(**attrs))[0]
            return self.single(node, graph.constant(array, names_of(shapes[0])))
        values = tuple([self.cutter.whole_value(x) for x in inputs])
        key = (node.op, values, frozen(attrs), *[x.shape for x in inputs])
        if key not in graph.operations:
            made = graph.operation("call", node.op, attrs, (), values)
            made.shapes, made.cuts = [x.shape for x in inputs] + shapes, cuts
            graph.operations[key] = made.outputs = [
                graph.value(
                    Buffer(spec.dtype, math.prod(shape)),
                    0,
                    names_of(shape),
                    contiguous_strides(shape),
                    made,
                )
                for spec, shape in zip(specs, shapes)
            ]
        results = [self.single(spec, value) for spec, value in zip(specs, graph.operations[key])]
        return results if node.shape is None else results[0]


_FORMS: list[tuple[type, Any]] = [
    (Elementwise, Simplifier.elementwise),
    (View, Simplifier.view),
    (Contract, Simplifier.contract),
    (Reduce, Simplifier.reduce),
    (Assemble, Simplifier.assemble),
    (Transfer, Simplifier.transfer),
    (Routine, Simplifier.routine),
]


def simplify(
    inputs: Sequence[Node],
    outputs: Sequence[Node],
    order: Sequence[tuple[Node, Node | None]],
    layouts: Sequence[Layout],
    sizes: Sequence[Any],
) -> tuple[Graph, list[tuple[Value, Ints]]]:
    """The value and the shape of each output, when the entries of the size table are `sizes`."""
    simplifier = Simplifier(order, sizes)
    graph, results = simplifier.graph, simplifier.results
    for position, (node, layout) in enumerate(zip(inputs, layouts)):
        buffer = Buffer(layout.dtype, layout.size, position)
        value = graph.value(buffer, 0, names_of(layout.shape), layout.strides)
        results[node] = simplifier.single(node, value)
    for node, same in order:
        if node not in results:
            if same is not None and simplifier.expands(node):
                results[node] = results[same]
            else:
                results[node] = simplifier.visit(node)
    values = [(simplifier.cutter.whole_value(results[y]), results[y].shape) for y in outputs]
    vars(simplifier).clear()  # it is part of reference cycles
    return graph, values
