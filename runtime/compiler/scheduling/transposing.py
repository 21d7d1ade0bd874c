"""Copies at the border of a region whose blocks have their rows innermost.

Each is a step of its own, which turns a whole block at once and so uses every line that it loads.
"""

from __future__ import annotations

import math
from collections.abc import Container
from typing import Any

from ...core.layout import contiguous_strides
from ...core.plans import CASTS
from ...plugin.registry import ops
from ..tasks import Buffer, Ref, Task, redirect
from .fusion import Group, fuse, group_of


def _copy(task: Task, ref: Ref) -> tuple[Task, Ref]:
    """A copy of what `task` sees of a buffer, and how `task` would see that copy."""
    axes = [axis for axis, step in enumerate(ref.strides) if step]
    axes.sort(key=lambda axis: -abs(ref.strides[axis]))
    dims, steps = (tuple([each[axis] for axis in axes]) for each in (task.dims, ref.strides))
    dtype = ref.buffer.dtype
    inner = Ref(Buffer(dtype, math.prod(dims)), 0, contiguous_strides(dims))
    copy = Task(
        "map", ops.copy, {}, dims, [ref._replace(strides=steps)], [inner], CASTS[dtype, dtype]
    )
    copy.row, copy.position = axes.index(task.row), task.position
    copy.region, copy.stage = task.region, task.stage
    strides = dict(zip(axes, inner.strides))
    return copy, inner._replace(strides=tuple([strides.get(i, 0) for i in range(len(task.dims))]))


def _on_entry(tasks: list[Task], own: Container[Buffer]) -> list[Task]:
    members = set(tasks)
    copies: dict[Any, Task] = {}
    for task in tasks:
        for ref in list(task.inputs) if task.kind != "call" else ():  # a call packs its own
            buffer = ref.buffer
            inside = buffer.writer in members or buffer.storage in own
            if inside or ref.strides[task.row] in (0, 1) or buffer is task.base:
                continue
            copy, seen = _copy(task, ref)
            first = copies.setdefault((copy.inputs[0], copy.dims, copy.row), copy)
            if first is copy:
                seen.buffer.writer = copy
                buffer.readers.append(copy)
            redirect(task, ref, seen._replace(buffer=first.outputs[0].buffer))
    return list(copies.values())


def _on_exit(tasks: list[Task], own: Container[Buffer]) -> list[Task]:
    """A result is made in a twin of its buffer, which the readers in these tasks then use."""
    members, copies = set(tasks), []
    for task in tasks:
        for position, ref in enumerate(task.outputs):
            buffer = ref.buffer
            updated = task.window or any(reader.base is buffer for reader in buffer.readers)
            if updated or buffer in own or ref.strides[task.row] in (0, 1):
                continue
            copy, _ = _copy(task, ref)
            twin = copy.outputs[0].buffer
            copy.outputs, copy.inputs = copy.inputs, [copy.inputs[0]._replace(buffer=twin)]
            task.outputs[position], twin.writer, buffer.writer = (
                ref._replace(buffer=twin),
                task,
                copy,
            )
            twin.readers = [copy, *[reader for reader in buffer.readers if reader in members]]
            buffer.readers = [reader for reader in buffer.readers if reader not in members]
            for reader in twin.readers:
                reader.inputs = [
                    x._replace(buffer=twin) if x.buffer is buffer else x for x in reader.inputs
                ]
            copies.append(copy)
    return copies


def fused_between_copies(tasks: list[Task], own: Container[Buffer]) -> list[Group]:
    """The tasks in groups that touch no buffer with its rows apart, unless it is their `own`."""
    before, after = _on_entry(tasks, own), _on_exit(tasks, own)
    first, last = ([group_of([copy]) for copy in copies] for copies in (before, after))
    return first + fuse(tasks) + last
