"""From operations to tasks: axes get positions, halves get casts, and updates become safe."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..core.dtypes import DType
from ..core.layout import make_layout
from ..core.plans import CASTS
from ..plugin.registry import ops
from .simplifying.values import Operation, Value, names_of, size_of
from .tasks import Buffer, Ints, Operand, Ref, Task, call_task


def _ref(value: Value, names: Ints) -> Ref:
    return Ref(value.buffer, value.offset, value.along(names))


def _operand(value: Value, shape: Ints) -> Operand:
    return Operand(_ref(value, names_of(shape)), shape)


def _cast(dims: Ints, source: Ref, target: Ref) -> Task:
    dtypes = source.buffer.dtype, target.buffer.dtype
    op, attrs = (ops.copy, {}) if dtypes[0] is dtypes[1] else (ops.astype, {"dtype": dtypes[1]})
    return Task("map", op, attrs, dims, [source], [target], CASTS[dtypes])


def _in_dtype(ref: Ref, dims: Ints, dtype: DType) -> Ref:
    if ref.buffer.dtype is dtype:
        return ref
    layout = make_layout(dtype, dims)
    return Ref(Buffer(dtype, layout.size), 0, layout.strides)


def _map(made: Operation, dims: Ints, inputs: list[Ref], outputs: list[Ref]) -> list[Task]:
    """The op's loop, between casts if it computes in a wider dtype."""
    if made.op is ops.copy:
        return [_cast(dims, inputs[0], outputs[0])]
    attrs = made.attrs or {}
    dtypes = tuple([x.dtype for x in made.inputs])
    results, loop = made.op.kernel.select(dtypes, attrs)
    if dtypes == loop.inputs and results == loop.outputs:
        return [Task("map", made.op, attrs, dims, inputs, outputs, loop)]
    wide = [_in_dtype(ref, dims, dtype) for ref, dtype in zip(inputs, loop.inputs)]
    made_wide = [_in_dtype(ref, dims, dtype) for ref, dtype in zip(outputs, loop.outputs)]
    return [
        *[_cast(dims, a, b) for a, b in zip(inputs, wide) if a is not b],
        Task("map", made.op, attrs, dims, wide, made_wide, loop),
        *[_cast(dims, a, b) for a, b in zip(made_wide, outputs) if a is not b],
    ]


def _tasks(made: Operation, orders: dict[frozenset[int], Ints]) -> list[Task]:
    """Maps over the same axes list them in the same order, which is what lets them fuse."""
    kind: Any = made.kind
    if kind == "call":
        values = (*made.inputs, *made.outputs)
        operands, count = list(map(_operand, values, made.shapes)), len(made.inputs)
        return [call_task(made.op, made.attrs, operands[:count], operands[count:], made.cuts)]
    axes = made.axes
    if kind == "reduce":
        axes = tuple(dict.fromkeys(made.inputs[0].order + axes))
    elif kind == "map":
        axes = orders.setdefault(frozenset(axes), axes)
    dims = tuple(map(size_of, axes))
    inputs, outputs = [_ref(x, axes) for x in made.inputs], [_ref(y, axes) for y in made.outputs]
    if kind in ("reduce", "contract"):
        return [Task(kind, made.op, made.attrs or {}, dims, inputs, outputs)]
    tasks = _map(made, dims, inputs, outputs)
    if kind == "window":
        task = tasks[-1]
        task.window, task.disjoint = True, made.disjoint
        task.base = None if made.base is None else made.base.buffer
    return tasks


def _link(task: Task, tasks: list[Task]) -> None:
    task.position = len(tasks)
    tasks.append(task)
    for ref in task.inputs:
        ref.buffer.readers.append(task)
    if task.base is not None:
        task.base.readers.append(task)
    for ref in task.outputs:
        ref.buffer.writer = task


def _copy_base(task: Task, base: Buffer) -> Task:
    task.base = Buffer(base.dtype, base.size)
    if task.inputs[0].buffer is base and not task.disjoint and len(task.inputs) == 2:
        task.inputs[0] = task.inputs[0]._replace(buffer=task.base)
    return _cast((base.size,), Ref(base, 0, (1,)), Ref(task.base, 0, (1,)))


def _linked(tasks: list[Task], outputs: list[Operand]) -> list[Task]:
    """Fills in the buffers' writers and readers, and adds a copy before each unsafe update."""
    last: dict[Buffer, Task | None] = {}
    for task in tasks:
        for ref in task.inputs:
            last[ref.buffer] = task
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
                _link(_copy_base(task, base), result)
            assert task.base is not None
            task.after = tuple(task.base.readers)
            task.outputs[0].buffer.updates = task.base.storage
        _link(task, result)
    return result


def lower(
    order: Sequence[Operation], outputs: Sequence[tuple[Value, Ints]]
) -> tuple[list[Task], list[Operand]]:
    """The tasks for these operations, and where the outputs end up."""
    results = [_operand(value, shape) for value, shape in outputs]
    orders: dict[frozenset[int], Ints] = {}
    return _linked([task for made in order for task in _tasks(made, orders)], results), results
