"""From tasks to launches. A launch costs microseconds, so each takes on as much as it can."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from ..compiler.scheduling.fusion import fuse
from ..compiler.tasks import Buffer, Task
from . import products
from .launches import MOST_REDUCTIONS, Launch, LibraryCall
from .nests import Nest, launch_for, reduced_dimensions


def _closes(task: Task, nest: Any) -> bool:
    """Whether a reduction can take its terms as this nest makes them."""
    (ref,) = task.inputs
    writer = ref.buffer.writer
    if not isinstance(nest, Nest) or writer is None or writer.kind != "map" or writer.window:
        return False
    alike = all(reduced_dimensions(task) == reduced_dimensions(x) for x in nest.reductions)
    fits = writer.dims == task.dims and ref in writer.outputs
    return alike and fits and len(nest.reductions) < MOST_REDUCTIONS


def launches_for(tasks: list[Task], on_host: Container[Buffer]) -> list[Launch | LibraryCall]:
    """A reduction joins the stretch that feeds it, and a product the last one of its shape."""
    steps: list[Any] = []  # nests, lists of products, and what is a launch already
    position: dict[Task | None, int] = {}
    latest: dict[Any, int] = {}
    for group in fuse(tasks):
        task, index = group.tasks[0], len(steps)
        ready = max([position.get(before, -1) for before, _ in task.predecessors()], default=-1)
        if task.kind == "map":
            steps.append(Nest(group.tasks))
        elif task.kind == "reduce" and ready >= 0 and _closes(task, steps[ready]):
            steps[index := ready].reductions.append(task)
        elif task.kind == "reduce":
            steps.append(Nest([], [task]))
        elif (matrices := products.as_matrices(task, on_host)) is None:
            steps.append(products.by_summing(task, on_host))
        elif products.suits_library(task, matrices):
            steps.append(products.by_library(task, matrices))
        else:
            key = (matrices.sizes, len(task.inputs), task.outputs[0].buffer.dtype)
            if latest.get(key, -1) <= ready or not products.has_room(steps[latest[key]], task):
                latest[key] = index
                steps.append([])
            steps[index := latest[key]].append((task, matrices))
        position.update(dict.fromkeys(group.tasks, index))

    launches: list[Launch | LibraryCall] = []
    for step in steps:
        if isinstance(step, Nest):
            launches.append(launch_for(step, on_host))
        else:
            launches += products.in_tiles(step) if isinstance(step, list) else [step]
    return launches
