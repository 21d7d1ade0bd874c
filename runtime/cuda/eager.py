"""Plans for single ops. Each kernel form becomes the tasks that a compiled program would have."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from ..compiler.tasks import Buffer, Ints, Operand, Ref, Task
from ..core.dtypes import DType
from ..core.kernels import Assemble, Contract, Elementwise, Reduce
from ..core.layout import Layout, Spec, broadcast_strides, make_layout
from ..core.plans import CASTS, Plan
from ..plugin.registry import ops
from .expressions import no_kernel
from .functions import FunctionPlan
from .grouping import launches_for
from .linking import link
from .machine import EagerPlan, Executable
from .moves import make_task
from .nests import Nest, launch_for


class _Call:
    """One op on inputs with these layouts."""

    def __init__(self, op: Any, layouts: Sequence[Layout], attrs: dict[str, Any]) -> None:
        self.op, self.layouts, self.attrs = op, layouts, attrs
        self.inputs = [Ref(Buffer(x.dtype, x.size, i), 0, x.strides) for i, x in enumerate(layouts)]
        self.on_host = {ref.buffer for ref, x in zip(self.inputs, layouts) if x.device == "cpu"}
        self.results: list[Operand] = []

    def result(self, spec: Spec, strides: Ints | None = None) -> Ref:
        layout = make_layout(spec.dtype, spec.shape, strides)
        ref = Ref(Buffer(spec.dtype, layout.size), 0, layout.strides)
        ref.buffer.is_output = True
        self.results.append(Operand(ref, spec.shape))
        return ref

    def linked(self, tasks: list[Task], nest: Nest | None = None) -> Executable:
        """A launch for the nest, or else for each task."""
        if not all(x.ref.buffer.size for x in self.results):
            launches: list[Any] = []
        elif nest is not None:
            launches = [launch_for(nest, self.on_host)]
        else:
            launches = [step for task in tasks for step in launches_for([task], self.on_host)]
        return link(launches, self.results, len(self.inputs))

    def elementwise(self, specs: Sequence[Spec]) -> Executable:
        shape, tasks = specs[0].shape, list[Task]()
        signature = self.op.input_dtypes(tuple([x.dtype for x in self.layouts]))
        _, loop = self.op.kernel.select(signature, self.attrs)

        def apply(op: Any, attrs: Any, loop: Any, inputs: list[Ref]) -> list[Ref]:
            outputs = [Ref(Buffer(dtype, 0), 0, results[0].strides) for dtype in loop.outputs]
            tasks.append(make_task("map", op, attrs, shape, inputs, outputs, loop))
            return outputs

        def cast(ref: Ref, dtype: DType) -> Ref:
            old = ref.buffer.dtype
            return ref if old is dtype else apply(ops.astype, {}, CASTS[old, dtype], [ref])[0]

        order = Elementwise.order_of(self.layouts, shape)
        results, operands = [self.result(spec, order) for spec in specs], []
        for ref, x, *dtypes in zip(self.inputs, self.layouts, signature, loop.inputs):
            spread = ref._replace(strides=broadcast_strides(x.shape, x.strides, shape))
            operands.append(functools.reduce(cast, dtypes, spread))
        for i, ref in enumerate(apply(self.op, self.attrs, loop, operands)):
            ref = cast(ref, specs[i].dtype)
            ref.buffer.size, ref.buffer.is_output = results[i].buffer.size, True
            self.results[i] = Operand(ref, shape)
        return self.linked([], Nest(tasks))

    def reduce(self, specs: Sequence[Spec]) -> Executable:
        shape = self.layouts[0].shape
        total = self.result(specs[0])._replace(
            strides=self.op.kernel.output_strides(shape, self.attrs)
        )
        return self.linked([make_task("reduce", self.op, self.attrs, shape, self.inputs, [total])])

    def contract(self, specs: Sequence[Spec]) -> Executable:
        refs, shapes = (
            [*self.inputs, self.result(specs[0])],
            [x.shape for x in (*self.layouts, *specs)],
        )
        dims, strides = Contract.align(self.attrs["labels"], shapes, [x.strides for x in refs])
        refs = [ref._replace(strides=each) for ref, each in zip(refs, strides)]
        return self.linked([make_task("contract", self.op, {}, dims, refs[:2], refs[2:])])

    def assemble(self, specs: Sequence[Spec], in_place: bool = False) -> Executable:
        kernel, (spec,), tasks = self.op.kernel, specs, []
        whole = self.inputs[0] if in_place else self.result(spec)
        shapes = [x.shape for x in self.layouts]
        windows = kernel.windows(spec.shape, whole.strides, shapes, **self.attrs)
        for i, (ref, shape, (offset, strides)) in enumerate(zip(self.inputs, shapes, windows)):
            if 0 in shape or (in_place and not i):
                continue
            window = Ref(whole.buffer, offset, tuple(strides))
            op, loop, inputs = ops.copy, CASTS[spec.dtype, spec.dtype], [ref]
            if i and kernel.combine is not None:
                op, inputs = kernel.combine, [window._replace(buffer=_earlier(whole.buffer)), ref]
                loop = op.kernel.select((spec.dtype,) * 2, {})[1]
            tasks.append(make_task("map", op, {}, shape, inputs, [window], loop))
            tasks[-1].window = True
        return self.linked(tasks)


def _earlier(buffer: Buffer) -> Buffer:
    version = Buffer(buffer.dtype, buffer.size)
    version.updates = buffer
    return version


_FORMS = {
    Elementwise: _Call.elementwise,
    Reduce: _Call.reduce,
    Contract: _Call.contract,
    Assemble: _Call.assemble,
}


def plan(op: Any, inputs: Sequence[Layout], specs: Any, attrs: dict[str, Any]) -> Plan:
    kernel, first = op.kernel, inputs[0]
    if not isinstance(kernel, Elementwise) and "cuda" in op.devices:
        return FunctionPlan(op, inputs, specs)
    method: Any = next((_FORMS[form] for form in _FORMS if isinstance(kernel, form)), None)
    if method is None:
        raise no_kernel(op, "a function of CuPy arrays")

    def update() -> Executable:
        return _Call(op, inputs, attrs).assemble(specs, in_place=True)

    updates = isinstance(kernel, Assemble) and kernel.overlay
    updates = updates and first.contiguous and first.device == "cuda"
    return EagerPlan(method(_Call(op, inputs, attrs), specs), update if updates else None)
