"""From tasks to something that the CPU's machine runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..core.array import Array
from ..core.dtypes import uint8
from ..core.layout import make_layout
from .block_shapes import wants_rows_innermost
from .blocks import SCRATCH, Blocking, Region
from .fusion import Group, fuse
from .machine import Blocks, EagerCall, Executable, Steps
from .placement import last_uses, padded, place
from .recomputing import recomputed
from .regions import row_buffers, sections
from .steps import Address, Launch, Located, describe, launcher
from .tasks import Buffer, Operand, Ref, Task, unlink
from .transposing import fused_between_copies

LARGEST_IN_ARENA = 1 << 20


def _located(ref: Ref) -> Located:
    return Located(Address(ref.buffer.storage, ref.offset * ref.buffer.dtype.itemsize), ref.strides)


def _whole(group: Group) -> list[Launch]:
    task, operands = group.tasks[0], [_located(ref) for ref in group.inputs + group.outputs]
    if task.kind == "call":
        return [Launch(task, [x.address for x in operands], describe(group))]
    return launcher(group, operands)(task.dims)


def _summary(groups: list[Group]) -> str:
    counts = dict.fromkeys(("map", "contract", "reduce", "call"), 0)
    for group in groups:
        counts[group.tasks[0].kind] += 1
    fused = sum([len(group.tasks) for group in groups if group.tasks[0].kind == "map"])
    names = (f"fused stretch(es) of {fused} op(s)", "product(s)", "reduction(s)", "eager call(s)")
    return ", ".join([f"{count} {name}" for count, name in zip(counts.values(), names) if count])


class _Memory:
    """Gives each buffer a slot, whose pointer the machine knows at run time, and an offset from it.

    Small temporaries share one arena. Large ones, results, and what eager calls see are arrays of
    their own, which live from their first use to their last.
    """

    def __init__(self, launches: list[Launch], outputs: Sequence[Operand], inputs: int) -> None:
        self.used = [list(dict.fromkeys([x.buffer for x in each.operands])) for each in launches]
        self.used.append([x.ref.buffer.storage for x in outputs])
        own = set(self.used[-1])
        own.update(
            [x.buffer for each in launches if type(each.step) is Task for x in each.operands]
        )
        buffers = dict.fromkeys([buffer for used in self.used for buffer in used])
        sizes = {b: b.size * b.dtype.itemsize for b in buffers if b.source is None and b not in own}
        small = {buffer: padded(size) for buffer, size in sizes.items() if size <= LARGEST_IN_ARENA}
        self.offsets, self.arena = place(self.used, small)
        self.slots: dict[Buffer, int] = dict.fromkeys(small, inputs) | {SCRATCH: -1}
        self.initial: list[Array | None] = [None] * (inputs + 1)
        for buffer in buffers:
            if type(buffer.source) is int:
                self.slots[buffer] = buffer.source
            elif buffer not in small:
                self.slots[buffer] = len(self.initial)
                self.initial.append(buffer.source)
        self.made: set[Buffer] = set()

    def is_own(self, buffer: Buffer) -> bool:
        return buffer.source is None and buffer not in self.offsets

    def new(self, buffers: list[Buffer]) -> list[tuple[int, Any]]:
        """The arrays to allocate before these buffers are used."""
        fresh = [b for b in dict.fromkeys(buffers) if self.is_own(b) and b not in self.made]
        self.made.update(fresh)
        return [(self.slots[buffer], make_layout(buffer.dtype, (buffer.size,))) for buffer in fresh]

    def resolved(self, launches: list[Launch]) -> list[tuple[Any, list[Any], str]]:
        slots, offsets = self.slots, self.offsets
        return [
            (
                step,
                [
                    (slots[b], offsets.get(b, 0) + at, block, lane)
                    for b, at, block, lane in operands
                ],
                label,
            )
            for step, operands, label in launches
        ]

    def view(self, ref: Ref, shape: tuple[int, ...]) -> tuple[int, int, Any]:
        layout = make_layout(ref.buffer.dtype, shape, ref.strides)
        return self.slots[ref.buffer.storage], ref.offset, layout


def _runnable(launch: Launch, memory: _Memory) -> tuple[Any, list[Any], str]:
    step = launch.step
    if type(step) is Region:
        parts = [Steps(memory.resolved(part)) for part in (step.start, step.full, step.last)]
        return Blocks(*parts, step.rows, step.height, step.lanes, step.scratch), [], launch.label
    if type(step) is Task:
        views = [memory.view(ref, shape) for ref, shape in zip(step.inputs, step.shapes)]
        results = [ref.buffer for ref in step.outputs]
        memory.made.update(results)
        return (
            EagerCall(step.op, step.attrs, views, [memory.slots[b] for b in results]),
            [],
            launch.label,
        )
    return memory.resolved([launch])[0]


def _launches(tasks: list[Task]) -> tuple[list[Launch], list[str]]:
    """What runs the tasks, and a line of summary for each section."""
    found = sections(tasks)
    regions: dict[int | None, list[Task]] = {}
    for section in found:
        regions.setdefault(section.region, []).extend(section.tasks)
    transposed = {
        region: own
        for region, members in regions.items()
        if region is not None and wants_rows_innermost(members, own := row_buffers(members))
    }
    grouped = recomputed(
        [
            fused_between_copies(each, transposed[region]) if region in transposed else fuse(each)
            for each, _, region in found
        ]
    )
    launches: list[Launch] = []
    blockings: dict[int | None, Blocking] = {}
    lines = []
    for (_, rows, region), groups in zip(found, grouped):
        if not rows or len(groups) <= (0 if region in transposed else 1):
            launches += [launch for group in groups for launch in _whole(group)]
            lines += [f"whole tensors: {_summary(groups)}"] * bool(groups)
            continue
        if region not in transposed or region not in blockings:
            stages = [groups]
            if region in transposed:
                stages = [each for s, each in zip(found, grouped) if s.region == region and each]
            blockings[region] = Blocking(stages, rows, region in transposed)
        launches += (stage := blockings[region].launches(groups))
        blocks = f"{rows} rows in blocks of {stage[0].step.height}"
        lines.append(f"{blocks}, {stage[0].step.scratch // 1024} KiB each: {_summary(groups)}")
    unlink([task for groups in grouped for group in groups for task in group.tasks])
    return launches, lines


def schedule(tasks: list[Task], outputs: Sequence[Operand], inputs: int) -> Executable:
    launches, lines = _launches(tasks)
    memory = _Memory(launches, outputs, inputs)
    steps, allocations, releases = [], [], []
    for launch, used, ending in zip(launches, memory.used, last_uses(memory.used)):
        steps.append(_runnable(launch, memory))
        allocations.append(memory.new(used))
        releases.append([memory.slots[buffer] for buffer in ending if memory.is_own(buffer)])
    allocations.append(memory.new(memory.used[-1]))  # empty results, which no task writes
    return Executable(
        Steps(steps),
        allocations,
        releases,
        memory.initial,
        make_layout(uint8, (memory.arena,)),
        [memory.view(*output) for output in outputs],
        "\n".join(lines),
    )
