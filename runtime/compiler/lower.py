"""From values to tasks, by the form of each op's kernel."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ..core.array import Array, from_scalar
from ..core.dtypes import DType
from ..core.kernels import Assemble, Contract, Elementwise, Reduce, View
from ..core.layout import Layout, broadcast_strides, contiguous_strides, make_layout
from ..core.plans import CASTS
from ..core.sizes import Size, evaluate
from ..plugin.registry import ops
from .tasks import Buffer, Ints, Operand, Ref, Task
from .values import Value, joint_shape

MOST_TERMS = 16


class Lowering:
    def __init__(
        self, layouts: Sequence[Layout], sizes: Sequence[Any], resized: Callable[[Ints], Ints]
    ) -> None:
        self.layouts, self.sizes, self.resized = layouts, sizes, resized
        self.tasks: list[Task] = []
        self.operands: dict[Value, Any] = {}
        self.uses: Counter[Value] = Counter()
        self.products: dict[Value, Task] = {}
        self.dropped: set[Task] = set()

    def fresh(self, dtype: DType, shape: Ints, strides: Ints | None = None) -> Ref:
        layout = make_layout(dtype, shape, strides)
        return Ref(Buffer(dtype, layout.size), 0, layout.strides)

    def add(self, task: Task) -> Task:
        if all([ref.buffer.size for ref in task.outputs]) or task.kind == "call":
            self.tasks.append(task)
        return task

    def map(self, op: Any, attrs: Any, loop: Any, shape: Ints, inputs: list[Ref]) -> list[Ref]:
        """Along an axis on which all inputs are broadcast, the result is too."""
        order = None
        if shape:
            moving = [any(strides) for strides in zip(*[ref.strides for ref in inputs])]
            if False in moving:
                shape = tuple(
                    [size if moves else min(size, 1) for size, moves in zip(shape, moving)]
                )
            if len(shape) > 1:
                layout = make_layout(loop.outputs[0], shape, inputs[0].strides)
                order = layout.strides if layout.dense else None
        outputs = [self.fresh(dtype, shape, order) for dtype in loop.outputs]
        self.add(Task("map", op, attrs, shape, inputs, outputs, loop))
        return outputs

    def cast(self, ref: Ref, shape: Ints, dtype: DType) -> Ref:
        if ref.buffer.dtype is dtype:
            return ref
        return self.map(ops.astype, {"dtype": dtype}, CASTS[ref.buffer.dtype, dtype], shape, [ref])[
            0
        ]

    def copy(self, source: Ref, shape: Ints, target: Ref) -> Task:
        dtype = source.buffer.dtype
        return Task("map", ops.copy, {}, shape, [source], [target], CASTS[dtype, dtype])

    def contiguous(self, x: Operand) -> Ref:
        target = self.fresh(x.ref.buffer.dtype, x.shape)
        self.add(self.copy(x.ref, x.shape, target))
        return target

    def source(self, value: Value) -> Operand:
        source = value.source
        if value.inputs:
            return self.operands[value.inputs[0]][source]
        if type(source) is Size:
            source = from_scalar(self.sizes[source.index], value.dtype)
        layout = source.layout if isinstance(source, Array) else self.layouts[source]
        return Operand(
            Ref(Buffer(value.dtype, layout.size, source), 0, layout.strides), layout.shape
        )

    def visit(self, value: Value) -> Any:
        if value.op is None:
            return self.source(value)
        inputs = [self.operands[x] for x in value.inputs]
        attrs = evaluate(value.attrs, self.sizes) if value.attrs else {}
        kernel = value.op.kernel
        if isinstance(kernel, Elementwise):
            return self.summed_products(value) or self.elementwise(value, attrs, inputs)
        for form, method in _FORMS:
            if isinstance(kernel, form):
                shape = self.resized(value.shape)
                return Operand(method(self, value, attrs, inputs, shape), shape)
        return self.call(value, attrs, inputs)

    def elementwise(self, value: Value, attrs: Any, inputs: list[Operand]) -> Any:
        dtypes, loop = value.op.kernel.select(tuple([x.dtype for x in value.inputs]), attrs)
        shape = self.resized(value.shape if value.shape is not None else joint_shape(*value.inputs))
        refs = []
        for (ref, own), dtype in zip(inputs, loop.inputs):
            if own != shape:
                ref = Ref(ref.buffer, ref.offset, broadcast_strides(own, ref.strides, shape))
            refs.append(self.cast(ref, shape, dtype))
        made = self.map(value.op, attrs, loop, shape, refs)
        results = [Operand(self.cast(ref, shape, dtype), shape) for ref, dtype in zip(made, dtypes)]
        return results if value.shape is None else results[0]

    def summed_products(self, value: Value) -> Operand | None:
        """Two contractions that a derivative only adds up become one, with more terms."""
        if not (value.derived and value.op.arithmetic == "+"):
            return None
        a, b = value.inputs
        if a not in self.products or b not in self.products or self.uses[a] + self.uses[b] > 2:
            return None
        first, second = self.products[a], self.products[b]
        alike = (first.dims, first.outputs[0].strides) == (second.dims, second.outputs[0].strides)
        whole = self.operands[a][0].strides == self.operands[b][0].strides and a.shape == b.shape
        if a is b or not (alike and whole) or len(first.inputs + second.inputs) > 2 * MOST_TERMS:
            return None
        self.dropped.update((first, second))
        inputs = first.inputs + second.inputs
        self.products[value] = self.add(
            Task("contract", first.op, {}, first.dims, inputs, first.outputs)
        )
        return self.operands[a]

    def view(self, value: Value, attrs: Any, inputs: list[Operand], shape: Ints) -> Ref:
        (x,), kernel = inputs, value.op.kernel
        ref, view = x.ref, kernel.rule(x.shape, x.ref.strides, shape, **attrs)
        if view is None:
            ref, view = self.contiguous(x), kernel.contiguous_view(x.shape, shape, attrs)
        strides = make_layout(value.dtype, shape, tuple(view[1])).strides
        return Ref(ref.buffer, ref.offset + view[0] if 0 not in shape else 0, strides)

    def reduce(self, value: Value, attrs: Any, inputs: list[Operand], shape: Ints) -> Ref:
        (x,), result = inputs, self.fresh(value.dtype, shape)
        if (
            math.prod(x.shape) == result.buffer.size
            and make_layout(value.dtype, x.shape, x.ref.strides).contiguous
        ):
            return x.ref._replace(strides=result.strides)
        strides = value.op.kernel.output_strides(x.shape, attrs)
        self.add(
            Task("reduce", value.op, attrs, x.shape, [x.ref], [Ref(result.buffer, 0, strides)])
        )
        return result

    def contract(self, value: Value, attrs: Any, inputs: list[Operand], shape: Ints) -> Ref:
        labels, (a, b) = attrs["labels"], inputs
        moving = {k for names, x in zip(labels, inputs) for k, s in zip(names, x.ref.strides) if s}
        narrow = tuple([size if k in moving else min(size, 1) for k, size in zip(labels[2], shape)])
        result = self.fresh(value.dtype, narrow)
        dims, strides = Contract.align(
            labels, [a.shape, b.shape, narrow], [a.ref.strides, b.ref.strides, result.strides]
        )
        refs = [ref._replace(strides=each) for ref, each in zip((a.ref, b.ref, result), strides)]
        self.products[value] = self.add(Task("contract", value.op, attrs, dims, refs[:2], refs[2:]))
        return result

    def assemble(self, value: Value, attrs: Any, inputs: list[Operand], shape: Ints) -> Ref:
        kernel, strides = value.op.kernel, contiguous_strides(shape)
        size, dtype = make_layout(value.dtype, shape).size, value.dtype
        windows = list(
            zip(inputs, kernel.windows(shape, strides, [x.shape for x in inputs], **attrs))
        )
        version = None
        if kernel.overlay:
            x, _ = windows.pop(0)
            own = x.ref == (x.ref.buffer, 0, strides) and x.ref.buffer.size == size
            version = (x.ref if own else self.contiguous(x)).buffer
        for x, (offset, steps) in windows:
            if 0 in x.shape:
                continue
            window = Ref(Buffer(dtype, size), offset, tuple(steps))
            task = self.copy(x.ref, x.shape, window)
            if kernel.combine is not None and version is not None:
                _, loop = kernel.combine.kernel.select((dtype, dtype), {})
                refs = [window._replace(buffer=version), x.ref]
                task = Task("map", kernel.combine, {}, x.shape, refs, [window], loop)
            task.window, task.base, version = True, version, window.buffer
            self.add(task)
        return Ref(version or Buffer(dtype, size), 0, strides)

    def call(self, value: Value, attrs: Any, inputs: list[Operand]) -> Any:
        specs = value.op.shape_rule(
            *[make_layout(x.ref.buffer.dtype, x.shape) for x in inputs], **attrs
        )
        specs = specs if isinstance(specs, (tuple, list)) else [specs]
        results = [Operand(self.fresh(spec.dtype, spec.shape), spec.shape) for spec in specs]
        task = Task("call", value.op, attrs, (), [x.ref for x in inputs], [y.ref for y in results])
        task.shapes = [x.shape for x in inputs + results]
        self.add(task)
        return results if value.shape is None else results[0]

    def linked(self, outputs: list[Operand]) -> list[Task]:
        """The tasks with their buffers' writers and readers, and a copy before each unsafe update."""
        tasks = [task for task in self.tasks if task not in self.dropped]
        last: dict[Buffer, Task | None] = {}
        for task in tasks:
            last.update(dict.fromkeys([ref.buffer for ref in task.inputs], task))
            if task.base is not None:
                last[task.base] = task
        for operand in outputs:
            operand.ref.buffer.is_output, last[operand.ref.buffer] = True, None
        result: list[Task] = []
        for task in tasks:
            base = task.base
            if base is not None:
                own = base.writer is not None and base.writer.kind != "call"
                if not own or last[base] is not task or task.inputs[-1].buffer is base:
                    _link(self.copy_base(task, base), result)
                assert task.base is not None
                task.after = tuple(task.base.readers)
                task.outputs[0].buffer.storage = task.base.storage
            _link(task, result)
        return result

    def copy_base(self, task: Task, base: Buffer) -> Task:
        task.base = Buffer(base.dtype, base.size)
        if len(task.inputs) == 2:
            task.inputs[0] = task.inputs[0]._replace(buffer=task.base)
        return self.copy(Ref(base, 0, (1,)), (base.size,), Ref(task.base, 0, (1,)))


_FORMS: list[tuple[type, Callable[..., Ref]]] = [
    (View, Lowering.view),
    (Contract, Lowering.contract),
    (Reduce, Lowering.reduce),
    (Assemble, Lowering.assemble),
]


def _link(task: Task, tasks: list[Task]) -> None:
    task.position = len(tasks)
    tasks.append(task)
    for ref in task.inputs:
        ref.buffer.readers.append(task)
    if task.base is not None:
        task.base.readers.append(task)
    for ref in task.outputs:
        ref.buffer.writer = task


def lower(
    order: Sequence[Value],
    outputs: Sequence[Value],
    layouts: Sequence[Layout],
    sizes: Sequence[Any],
    renamed: dict[int, int],
) -> tuple[list[Task], list[Operand]]:
    """The tasks that compute `outputs` from inputs with these layouts, and where the outputs end up.

    `renamed` maps the sizes at which the values were simplified to those of this call.
    """
    shapes: dict[Ints, Ints] = {}

    def resized(shape: Ints) -> Ints:
        if shape not in shapes:
            shapes[shape] = tuple([renamed.get(size, size) for size in shape])
        return shapes[shape]

    lowering = Lowering(layouts, sizes, resized)
    lowering.uses.update([x for value in order for x in value.inputs] + list(outputs))
    for value in order:
        lowering.operands[value] = lowering.visit(value)
    results = [lowering.operands[value] for value in outputs]
    return lowering.linked(results), results
