"""From tasks to something that the CPU's machine runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...core.dtypes import uint8
from ...core.functions import Routine
from ...core.layout import make_layout
from ..running.machine import Blocks, EagerCall, Executable, Steps
from ..tasks import Operand, Ref, Task, unlink
from .block_shapes import wants_rows_innermost
from .blocks import Blocking, Region
from .checkpoints import place_checkpoints
from .fusion import Group, fuse
from .placement import last_uses
from .recomputing import recomputed
from .regions import row_buffers, sections
from .slots import Slots
from .steps import Address, Launch, Located, describe, launcher
from .transposing import fused_between_copies

SMALL_ROUTINE = 4096  # elements of its largest operand


def _located(ref: Ref) -> Located:
    return Located(Address(ref.buffer.storage, ref.offset * ref.buffer.dtype.itemsize), ref.strides)


def _is_small_routine(task: Task) -> bool:
    """As a step it needs no dispatch, but it runs on one thread."""
    if not isinstance(task.op.kernel, Routine):
        return False
    layouts = [make_layout(ref.buffer.dtype, shape) for ref, shape in task.arguments()]
    sizes = [x.size for x in layouts] + [task.outputs[0].buffer.size]
    is_small = min(sizes) > 0 and max(sizes) <= SMALL_ROUTINE
    return is_small and task.op.kernel.choose(*layouts, **task.attrs) is not None


def _whole(group: Group) -> list[Launch]:
    task, operands = group.tasks[0], [_located(ref) for ref in group.inputs + group.outputs]
    if task.kind == "call" and not _is_small_routine(task):
        return [Launch(task, [x.address for x in operands], describe(group))]
    return launcher(group, operands)(task.dims)


def _summary(heading: str, groups: list[Group]) -> list[str]:
    """What a section consists of, and then its different steps."""
    kinds: Counter[str] = Counter([group.tasks[0].kind for group in groups])
    fused = sum([len(group.tasks) for group in groups if group.tasks[0].kind == "map"])
    names = {
        "map": f"fused stretch(es) of {fused} op(s)",
        "contract": "product(s)",
        "reduce": "reduction(s)",
        "call": "call(s)",
    }
    totals = ", ".join([f"{kinds[kind]} {name}" for kind, name in names.items() if kinds[kind]])
    steps = Counter(map(describe, groups))
    return [f"{heading}: {totals}", *[f"{count:5} x {step}" for step, count in steps.items()]]


def _runnable(launch: Launch, memory: Slots) -> tuple[Any, list[Any], str]:
    step = launch.step
    if type(step) is Region:
        start, full, last = (Steps(memory.resolved(x)) for x in (step.start, step.full, step.last))
        blocks = Blocks(start, full, last, step.rows, step.height, step.lanes, step.scratch)
        return blocks, [], launch.label
    if type(step) is Task:
        views = [memory.view(*argument) for argument in step.arguments()]
        results = [ref.buffer for ref in step.outputs]
        memory.made.update(results)
        return (
            EagerCall(step.op, step.attrs, views, [memory.slots[b] for b in results]),
            [],
            launch.label,
        )
    return memory.resolved([launch])[0]


def _launches(tasks: list[Task]) -> tuple[list[Launch], list[str]]:
    """What runs the tasks, and the lines of a summary."""
    found = sections(tasks)
    place_checkpoints(found)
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
            lines += _summary("whole tensors", groups) if groups else []
            continue
        if region not in transposed or region not in blockings:
            stages = [groups]
            if region in transposed:
                stages = [each for s, each in zip(found, grouped) if s.region == region and each]
            blockings[region] = Blocking(stages, rows, region in transposed)
        launches += (stage := blockings[region].launches(groups))
        height, scratch = stage[0].step.height, stage[0].step.scratch
        lines += _summary(f"{rows} rows in blocks of {height}, {scratch // 1024} KiB each", groups)
    unlink([task for groups in grouped for group in groups for task in group.tasks])
    return launches, lines


def schedule(tasks: list[Task], outputs: Sequence[Operand], inputs: int) -> Executable:
    launches, lines = _launches(tasks)
    memory = Slots(launches, outputs, inputs)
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
