"""A compiled program that uses the GPU, as a plan or as source."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from ..compiler.recorded import Recorded
from ..compiler.scheduling import schedule as cpu
from ..compiler.scheduling.placement import last_uses
from ..compiler.tasks import Buffer, Ints, Operand, Ref, Task
from ..core.array import Array
from ..core.devices import common_device
from ..core.kernels import Transfer
from ..core.layout import Layout, make_layout
from ..core.op import as_tuple
from ..core.plans import Plan, copied
from ..core.tensor import contents, from_contents
from .driver import connect
from .grouping import launches_for
from .launches import Launch, translation_unit
from .linking import link
from .stages import DeviceChoice, Kind, Stage, buffers_read


class _Program:
    """The stages of a graph for inputs with these layouts."""

    def __init__(self, graph: Recorded, layouts: Sequence[Layout]) -> None:
        relocated = any(x.device != node.device for x, node in zip(layouts, graph.inputs))
        if relocated and (graph.device != "cpu" or common_device(layouts) == "cpu"):
            raise ValueError(
                "this program was traced with tensors on other devices than those of this call; "
                "move them with .to_device(), or use rt.jit, which adapts"
            )
        self.choice = choice = DeviceChoice(layouts, relocated)
        tasks, outputs = graph.tasks(layouts)
        for task in tasks:
            choice.add(task)
        self.devices = ["cuda" if relocated else node.device for node in graph.outputs]
        pairs = zip(outputs, self.devices)
        self.outputs = [Operand(choice.bring(ref, device), shape) for (ref, shape), device in pairs]
        self.stages = choice.stages(self.outputs)
        buffers = {x.storage for stage in self.stages for x in _used(stage)}
        self.on_host = {buffer for buffer in buffers if choice.device_of(buffer) == "cpu"}


def _used(stage: Stage) -> list[Buffer]:
    return [buffer.storage for task in stage.tasks for buffer in buffers_read(task)]


class _View:
    """A tensor in one of a call's arrays, or in a constant."""

    def __init__(self, ref: Ref, shape: Ints, device: str) -> None:
        self.source, self.offset = ref.buffer.storage.source, ref.offset
        self.layout = make_layout(ref.buffer.dtype, shape, ref.strides, device)

    def __call__(self, arrays: Sequence[Any]) -> Array:
        whole = arrays[self.source] if type(self.source) is int else self.source
        return whole.view(self.offset, self.layout)


class _EagerCall(Plan):
    """An op that runs eagerly. A constant crosses to another device only once."""

    def __init__(self, task: Task, choice: DeviceChoice) -> None:
        self.op, self.attrs, self.summary = task.op, task.attrs, f"eager call: {task.op.name}"
        moves = isinstance(task.op.kernel, Transfer)
        self.views = [
            _View(ref, shape, choice.device_of(ref.buffer)) for ref, shape in task.arguments()
        ]
        self.is_constant = moves and isinstance(self.views[0].source, Array)
        self.kept: tuple[Array, ...] | None = None

    def run(self, arrays: tuple[Array, ...], attrs: Any) -> tuple[Array, ...]:
        if self.kept is not None:
            return self.kept
        results = self.op(*[from_contents(view(arrays), None) for view in self.views], **self.attrs)
        made = [contents(x)[0] for x in as_tuple(results)]
        dense = tuple([x if x.layout.contiguous else copied(x) for x in made])
        self.kept = dense if self.is_constant else None
        return dense

    def profile(self, arrays: tuple[Array, ...]) -> list[tuple[str, float]]:
        start = time.perf_counter()
        self.run(arrays, None)
        connect().synchronize()
        return [(self.op.name, time.perf_counter() - start)]


class _Stages(Plan):
    """Each stage gets all arrays so far, and adds those that it makes for later ones."""

    def __init__(self, program: _Program, inputs: int) -> None:
        stages = [
            part
            for stage in program.stages
            for part in (
                [Stage(stage.kind, [task]) for task in stage.tasks]
                if stage.kind is Kind.CALLS
                else [stage]
            )
        ]
        self.plans: list[Any] = []
        used = []
        for stage in stages:
            written = [ref.buffer for task in stage.tasks for ref in task.outputs]
            wanted = [x.storage for x in written if x.is_output or stage.kind is Kind.CALLS]
            made = [buffer for buffer in dict.fromkeys(wanted) if buffer.source is None]
            self.plans.append(self.plan_for(stage, program, made, inputs))
            for buffer in made:
                buffer.source, inputs = inputs, inputs + 1
            for buffer in written:
                buffer.writer = None
            used.append([x.source for x in _used(stage) + made if type(x.source) is int])
        self.views = [_View(*x, device) for x, device in zip(program.outputs, program.devices)]
        self.releases = last_uses([*used, [x.source for x in self.views if type(x.source) is int]])
        self.summary = "\n".join([plan.summary for plan in self.plans])

    @staticmethod
    def plan_for(stage: Stage, program: _Program, made: list[Buffer], inputs: int) -> Any:
        if stage.kind is Kind.CALLS:
            return _EagerCall(stage.tasks[0], program.choice)
        outputs = [Operand(Ref(buffer, 0, (1,)), (buffer.size,)) for buffer in made]
        if stage.kind is Kind.CPU:
            return cpu.schedule(stage.tasks, outputs, inputs)
        return link(launches_for(stage.tasks, program.on_host), outputs, inputs)

    def run(self, arrays: tuple[Array, ...], attrs: Any, timings: Any = None) -> tuple[Array, ...]:
        live: list[Any] = list(arrays)
        for plan, releases in zip(self.plans, self.releases):
            if timings is not None:
                timings += plan.profile(tuple(live))
            live += plan.run(tuple(live), None)
            for slot in releases:
                live[slot] = None
        return tuple([view(live) for view in self.views])

    def profile(self, arrays: tuple[Array, ...]) -> list[tuple[str, float]]:
        timings: list[tuple[str, float]] = []
        self.run(arrays, None, timings)
        return timings


def schedule(graph: Recorded, layouts: Sequence[Layout]) -> Plan:
    """A program that stays on the GPU is one list of launches; any other runs stage by stage."""
    program = _Program(graph, layouts)
    if [stage.kind for stage in program.stages] == [Kind.GPU] and "cpu" not in program.devices:
        launches = launches_for(program.stages[0].tasks, program.on_host)
        return link(launches, program.outputs, len(layouts))
    return _Stages(program, len(layouts))


def source(graph: Recorded, layouts: Sequence[Layout]) -> str:
    """The program's kernels. If it was traced for the CPU, as if its tensors were on the GPU."""
    if graph.device == "cpu" and all(x.device == "cpu" for x in layouts):
        layouts = [
            x if node.weak else make_layout(x.dtype, x.shape, x.strides, "cuda")
            for x, node in zip(layouts, graph.inputs)
        ]
    program = _Program(graph, layouts)
    on_gpu = [stage.tasks for stage in program.stages if stage.kind is Kind.GPU]
    steps = [step for tasks in on_gpu for step in launches_for(tasks, program.on_host)]
    return translation_unit([step for step in steps if isinstance(step, Launch)])
