"""The instructions of a stretch: its loops, with runs of arithmetic merged into one loop each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ...core.dtypes import float32, float64
from ...core.layout import nest
from ...core.stretch import Stretch
from ..running.chain import merge_arithmetic
from ..tasks import Ints, Ref, Task
from .fusion import Group, group_of

MOST_CHAIN_OPERANDS = 64
_SIGNS = ("+", "-", "*", "/", "neg")


class Call(NamedTuple):
    loop: Any
    inputs: list[Ref]
    outputs: list[Ref]


class Code(NamedTuple):
    """What a `Stretch` runs, if it gives the loops the slots in `scalars` with stride 0."""

    itemsizes: list[int]
    instructions: list[tuple[Any, list[int]]]
    scalars: set[int]


def _chained_dtype(task: Task) -> Any:
    dtype = task.outputs[0].buffer.dtype
    # A chain's outputs may not overlap its inputs, as an update's do.
    arithmetic = task.op.arithmetic in _SIGNS and (task.disjoint or not task.window)
    return dtype if arithmetic and (dtype is float32 or dtype is float64) else None


def _chain(tasks: list[Task], scalars: set[Ref]) -> Iterator[Call]:
    if len(tasks) == 1:
        yield Call(tasks[0].loop, tasks[0].inputs, tasks[0].outputs)
        return
    _, inputs, outputs = group_of(tasks)
    made = [task.outputs[0] for task in tasks]
    if len(inputs) + len(outputs) > MOST_CHAIN_OPERANDS:
        yield from _chain(tasks[: len(tasks) // 2], scalars)
        yield from _chain(tasks[len(tasks) // 2 :], scalars)
        return
    number = {ref: index for index, ref in enumerate(inputs + made)}
    operations: Any = [(task.op.arithmetic, *[number[r] for r in task.inputs]) for task in tasks]
    flags, wanted = [ref in scalars for ref in inputs], [number[ref] for ref in outputs]
    yield Call(merge_arithmetic(made[0].buffer.dtype, flags, operations, wanted), inputs, outputs)


def _calls(tasks: list[Task], scalars: set[Ref]) -> list[Call]:
    """Arithmetic is put off as long as possible, so that its runs are few and long."""
    dtypes = {task: _chained_dtype(task) for task in tasks}
    depth: dict[Task, int] = {}
    for task in reversed(tasks):
        dtype, deepest = dtypes[task], 0
        for ref in task.outputs:
            for reader in ref.buffer.readers:
                if reader in depth:
                    deepest = max(deepest, depth[reader] + (dtypes[reader] is not dtype))
        depth[task] = deepest
    runs: dict[tuple[int, Any], list[Task]] = {}
    for task in tasks:
        runs.setdefault((depth[task], dtypes[task]), []).append(task)
    calls: list[Call] = []
    for (_, dtype), run in sorted(runs.items(), key=lambda item: -item[0][0]):
        if dtype is None:
            calls.extend([Call(task.loop, task.inputs, task.outputs) for task in run])
        else:
            calls.extend(_chain(run, scalars))
    return calls


def _code(group: Group, scalars: set[int]) -> Code:
    operands = group.inputs + group.outputs
    calls = _calls(group.tasks, {operands[slot] for slot in scalars})
    slots = {ref: slot for slot, ref in enumerate(operands)}
    itemsizes = [ref.buffer.dtype.itemsize for ref in operands]
    last_use = {ref: i for i, call in enumerate(calls) for ref in call.inputs + call.outputs}
    free: dict[int, list[int]] = {}
    instructions = []
    for index, call in enumerate(calls):
        for ref in call.outputs:
            if ref not in slots:
                spare = free.get(ref.buffer.dtype.itemsize)
                slots[ref] = spare.pop() if spare else len(itemsizes)
                if slots[ref] == len(itemsizes):
                    itemsizes.append(ref.buffer.dtype.itemsize)
        refs = call.inputs + call.outputs
        instructions.append((call.loop, [slots[ref] for ref in refs]))
        for ref in dict.fromkeys(refs):
            if last_use[ref] == index and slots[ref] >= len(operands):
                free.setdefault(itemsizes[slots[ref]], []).append(slots[ref])
    return Code(itemsizes, instructions, scalars)


def stretch_maker(
    group: Group, strides: list[Ints], footprints: list[int]
) -> Callable[[Ints], Stretch]:
    """A function from the group's sizes to its step, for operands with these strides."""
    # Errors name the ops that can fail, and plain arithmetic cannot.
    names = [task.op.name for task in group.tasks if task.op.arithmetic is None]
    name = " or ".join(dict.fromkeys(names)) or group.tasks[0].op.name
    inputs = len(group.inputs)
    code = _code(group, {slot for slot in range(inputs) if not any(strides[slot])})

    def stretch(dims: Ints) -> Stretch:
        nonlocal code
        walk = name, nest(dims, strides, code.itemsizes), inputs, len(strides)
        step = Stretch(*walk, code.itemsizes, code.instructions, footprints)
        if step.scalars != code.scalars:  # an input may be constant along each piece alone
            code = _code(group, step.scalars)
            step = Stretch(*walk, code.itemsizes, code.instructions, footprints)
        return step

    return stretch
