"""The core's steps for a group of tasks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from ...core.layout import make_layout, nest
from ...core.routines import RoutineStep
from ..tasks import Buffer, Ints, picked
from .fusion import Group
from .stretches import stretch_maker


class Address(NamedTuple):
    """Where an operand starts: in bytes from a buffer's start, and further by block and by lane."""

    buffer: Buffer
    offset: int
    per_block: int = 0
    per_lane: int = 0


class Located(NamedTuple):
    address: Address
    strides: Ints


class Launch(NamedTuple):
    """A step and its operands. A region's step is made once its buffers have addresses."""

    step: Any
    operands: list[Address]
    label: str


def describe(group: Group) -> str:
    """The group's ops, for a profile."""
    counts = Counter([task.op.name for task in group.tasks])
    task = group.tasks[0]
    if task.kind == "contract":
        counts[task.op.name] = len(task.inputs) // 2
    names = [name if count == 1 else f"{count} {name}" for name, count in counts.items()]
    return ", ".join(names) + f" over {task.dims}" * (bool(task.dims) and task.kind != "call")


def launcher(
    group: Group, operands: list[Located], accumulate: bool = False
) -> Callable[[Ints], list[Launch]]:
    """A function from the group's sizes, which vary with the block, to its launches."""
    task, label = group.tasks[0], describe(group)
    addresses, strides = [x.address for x in operands], [x.strides for x in operands]
    dtype = task.outputs[0].buffer.dtype

    if task.kind == "map":
        stretch = stretch_maker(group, strides, [x.buffer.nbytes for x in addresses])
        return lambda dims: [Launch(stretch(dims), addresses, label)]

    def reduction(dims: Ints) -> list[Launch]:
        axes = nest(dims, strides, [dtype.itemsize] * 2)
        return [
            Launch(task.op.kernel.step(task.op.name, dtype, axes, accumulate), addresses, label)
        ]

    def contractions(dims: Ints) -> list[Launch]:
        alike: dict[tuple[Ints, Ints], list[Address]] = {}
        for i in range(0, len(operands) - 1, 2):
            alike.setdefault((strides[i], strides[i + 1]), []).extend(addresses[i : i + 2])
        launches: list[Launch] = []
        for pair, terms in alike.items():
            axes = nest(dims, [*pair, strides[-1]], [dtype.itemsize] * 3)
            adds = accumulate or bool(launches)
            step = task.op.kernel.step(task.op.name, dtype, axes, len(terms) // 2, adds)
            launches.append(Launch(step, [*terms, addresses[-1]], label))
        return launches

    def routine(dims: Ints) -> list[Launch]:
        layouts = [
            make_layout(ref.buffer.dtype, picked(dims, axes), picked(steps, axes))
            for ref, steps, axes in zip(task.inputs + task.outputs, strides, task.axes)
        ]
        return [Launch(RoutineStep(task.op, task.attrs, layouts, accumulate), addresses, label)]

    return {"reduce": reduction, "contract": contractions, "call": routine}[task.kind]
