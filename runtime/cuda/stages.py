"""Where each task of a program runs, and the stages that this cuts the program into.

Work on CPU values, such as the arithmetic of Python floats, stays on the CPU, and an op that the
compiler cannot see into is called eagerly. All other tasks share as few stages as possible.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import NamedTuple

from ..compiler.tasks import Buffer, Operand, Ref, Task, call_task
from ..core.array import Array
from ..core.kernels import Transfer
from ..core.layout import Layout
from ..plugin.registry import ops
from .moves import copy_task


class Kind(enum.IntEnum):
    CPU = 0
    CALLS = 1
    GPU = 2


class Stage(NamedTuple):
    kind: Kind
    tasks: list[Task]


class DeviceChoice:
    """Gives each task a device, and adds the moves that this takes.

    Constants and scalars lie on the CPU whichever device they were meant for. So a task stays there
    only if it is scalar work, or reads a tensor that is `meant` for the CPU. If the program was
    `relocated`, its trace knew of no GPU, and none is.
    """

    def __init__(self, layouts: Sequence[Layout], relocated: bool) -> None:
        self.layouts, self.relocated = layouts, relocated
        self.tasks: dict[Task, str] = {}
        self.devices: dict[Buffer, str] = {}
        self.moved: dict[tuple[Buffer, int | None], Buffer] = {}

    def device_of(self, buffer: Buffer) -> str:
        source = buffer.storage.source
        if source is None or buffer.storage in self.devices:
            return self.devices[buffer.storage]
        return (source.layout if isinstance(source, Array) else self.layouts[source]).device

    def is_meant_for_cpu(self, ref: Ref) -> bool:
        variable = any(ref.strides) and not isinstance(ref.buffer.source, Array)
        return variable and not self.relocated and self.device_of(ref.buffer) == "cpu"

    def append(self, task: Task, device: str) -> None:
        self.tasks[task] = device
        self.devices.update({ref.buffer.storage: device for ref in task.outputs})

    def bring(self, ref: Ref, device: str, by_value: bool = False) -> Ref:
        """`ref` on `device`. A kernel takes a scalar `by_value`, from the CPU."""
        buffer, single = ref.buffer, device == "cuda" and not any(ref.strides)
        if self.device_of(buffer) == device or (single and by_value):
            return ref
        key = (buffer, ref.offset if single else None)
        if key not in self.moved:
            shape = () if single else (buffer.size,)
            task, target = copy_task(Ref(buffer, key[1] or 0, (1,) * len(shape)), shape)
            if not single:
                ends = [Operand(Ref(buffer, 0, (1,)), shape)], [Operand(target, shape)]
                task = call_task(ops.to_device, {"device": device}, *ends)
            self.append(task, device)
            self.moved[key] = target.buffer
        return Ref(self.moved[key], 0 if single else ref.offset, ref.strides)

    def device_for(self, task: Task) -> str:
        refs = task.inputs + ([Ref(task.base, 0, (task.base.size - 1,))] if task.base else [])
        if any(map(self.is_meant_for_cpu, refs)):
            return "cpu"
        if any(self.device_of(ref.buffer) == "cuda" for ref in refs):
            return "cuda"
        if task.kind == "call":
            return "cuda" if refs and "cuda" in task.op.devices else "cpu"
        return "cuda" if task.dims or task.window else "cpu"

    def add(self, task: Task) -> None:
        if isinstance(task.op.kernel, Transfer):
            self.append(task, task.attrs["device"])
            return
        device = self.device_for(task)
        task.inputs = [self.bring(ref, device, task.kind != "call") for ref in task.inputs]
        if task.base is not None:
            if self.device_of(task.base) != device:
                task.base = self.bring(Ref(task.base, 0, (1,)), device).buffer
            task.outputs[0].buffer.updates = task.base.storage
        self.append(task, device)

    def stages(self, outputs: Sequence[Operand]) -> list[Stage]:
        """The tasks by stage, each stage linked as a program of its own."""
        numbers: dict[Task, int] = {}
        writers: dict[Buffer, Task] = {}
        readers: dict[Buffer, list[Task]] = {}
        for task, device in self.tasks.items():
            kind = Kind.CALLS if task.kind == "call" else Kind.GPU if device == "cuda" else Kind.CPU
            before = [writers[x] for x in buffers_read(task) if x in writers]
            before += readers.get(task.base, []) if task.base else []
            earliest = max([numbers[each] for each in before], default=0)
            numbers[task] = earliest + (kind - earliest) % len(Kind)
            writers.update({ref.buffer: task for ref in task.outputs})
            for buffer in buffers_read(task):
                readers.setdefault(buffer, []).append(task)

        results = {x.ref.buffer for x in outputs}
        for buffer in {*writers, *readers}:
            buffer.writer, buffer.readers = None, []
        stages: dict[int, list[Task]] = {}
        for task, number in sorted(numbers.items(), key=lambda item: item[1]):
            task.position = len(stages.setdefault(number, []))
            stages[number].append(task)
            earlier = readers.get(task.base, []) if task.base else []
            task.after = tuple([x for x in earlier if numbers[x] == number and x is not task])
            for ref in task.outputs:
                users = readers.get(ref.buffer, [])
                ref.buffer.writer = task
                ref.buffer.readers = [x for x in users if numbers[x] == number]
                ref.buffer.is_output = ref.buffer in results or ref.buffer.readers != users
        return [Stage(Kind(number % len(Kind)), tasks) for number, tasks in stages.items()]


def buffers_read(task: Task) -> list[Buffer]:
    return [ref.buffer for ref in task.inputs] + ([task.base] if task.base else [])
