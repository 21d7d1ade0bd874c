"""Plans for single ops. Each kernel form becomes the tasks that a compiled program would have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..compiler.tasks import Buffer, Ints, Operand, Ref, Task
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


class _Lowering:
    """Turns one op, on inputs with these layouts, into tasks. Each kernel form has a method."""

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

    def linked(self, tasks: list[Task], together: bool = False) -> Executable:
        """A launch for each task, or one for all `together`; none if the result is empty."""
        if not all(x.ref.buffer.size for x in self.results):
            launches: list[Any] = []
        elif together:
            launches = [launch_for(Nest(tasks), self.on_host)]
        else:
            launches = [step for task in tasks for step in launches_for([task], self.on_host)]
        return link(launches, self.results, len(self.inputs))

    def elementwise(self, specs: Sequence[Spec]) -> Executable:
        shape, tasks = specs[0].shape, []
        own, instructions, dtypes = self.op.kernel.with_casts(
            self.op, self.layouts, specs, self.attrs
        )
        refs = [
            ref._replace(strides=broadcast_strides(x.shape, x.strides, shape))
            for ref, x in zip(self.inputs, self.layouts)
        ]
        refs += [self.result(spec, Elementwise.order_of(self.layouts, shape)) for spec in specs]
        refs += [Ref(Buffer(dtype, 0), 0, refs[-1].strides) for dtype in dtypes[len(refs) :]]
        for loop, slots in instructions:
            op, attrs = (self.op, self.attrs) if loop is own else (ops.astype, {})
            operands, count = [refs[slot] for slot in slots], len(loop.inputs)
            tasks.append(
                make_task("map", op, attrs, shape, operands[:count], operands[count:], loop)
            )
        return self.linked(tasks, together=True)

    def reduce(self, specs: Sequence[Spec]) -> Executable:
        shape = self.layouts[0].shape
        total = self.result(specs[0])._replace(
            strides=self.op.kernel.output_strides(shape, self.attrs)
        )
        return self.linked([make_task("reduce", self.op, self.attrs, shape, self.inputs, [total])])

    def contract(self, specs: Sequence[Spec]) -> Executable:
        refs = [*self.inputs, self.result(specs[0])]
        shapes = [x.shape for x in (*self.layouts, *specs)]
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
    """The same memory under another name, so that a task does not seem to read its own result."""
    version = Buffer(buffer.dtype, buffer.size)
    version.updates = buffer
    return version


_FORMS = {
    Elementwise: _Lowering.elementwise,
    Reduce: _Lowering.reduce,
    Contract: _Lowering.contract,
    Assemble: _Lowering.assemble,
}


def plan(op: Any, inputs: Sequence[Layout], specs: Any, attrs: dict[str, Any]) -> Plan:
    """What `Kernel.plan` is for the CPU."""
    kernel, first = op.kernel, inputs[0]
    if not isinstance(kernel, Elementwise) and "cuda" in op.devices:
        return FunctionPlan(op, inputs, specs)
    method: Any = next((_FORMS[form] for form in _FORMS if isinstance(kernel, form)), None)
    if method is None:
        raise no_kernel(op, "a function of CuPy arrays")

    def update() -> Executable:
        return _Lowering(op, inputs, attrs).assemble(specs, in_place=True)

    updates = isinstance(kernel, Assemble) and kernel.overlay
    updates = updates and first.contiguous and first.device == "cuda"
    return EagerPlan(method(_Lowering(op, inputs, attrs), specs), update if updates else None)
