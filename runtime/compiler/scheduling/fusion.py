"""Grouping elementwise tasks into stretches, whose intermediates never reach a buffer.

A task's level counts the edges before it that cannot be fused. Maps of one level and shape form a
stretch, which puts the streams of a network's derivatives side by side, layer by layer.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..tasks import Buffer, Ref, Task

MOST_TASKS = 160
MOST_OPERANDS = 56


class Group(NamedTuple):
    """A stretch of maps, or any other task alone, with what it reads from and writes to buffers."""

    tasks: list[Task]
    inputs: list[Ref]
    outputs: list[Ref]


def _fusable(before: Task, ref: Ref | None, task: Task) -> bool:
    if not task.kind == "map" == before.kind or (before.dims, before.row) != (task.dims, task.row):
        return False
    if ref is None:
        return task.disjoint and before.disjoint and not task.after
    return not before.window and ref in before.outputs and ref.buffer is not task.base


def _assign_levels(tasks: list[Task]) -> None:
    users: dict[Task, list[tuple[Task, bool]]] = {task: [] for task in tasks}
    for task in tasks:
        level = 0
        for before, ref in task.predecessors():
            if before in users:
                fusable = _fusable(before, ref, task)
                users[before].append((task, fusable))
                level = max(level, before.level + (not fusable))
        task.level = level
    # A map waits for its first user if it can join that one's stretch.
    for task in reversed(tasks):
        joinable = [user.level for user, fusable in users[task] if fusable]
        if joinable and min(joinable) > task.level:
            latest = min([user.level - (not fusable) for user, fusable in users[task]])
            task.level = latest if latest in joinable else task.level


def group_of(tasks: list[Task]) -> Group:
    if tasks[0].kind != "map":
        return Group(tasks, tasks[0].inputs, tasks[0].outputs)
    members = set(tasks)
    inputs = {
        ref: None for task in tasks for ref in task.inputs if ref.buffer.writer not in members
    }
    outputs = [
        ref
        for task in tasks
        for ref in task.outputs
        if task.window or ref.buffer.is_output or not members.issuperset(ref.buffer.readers)
    ]
    return Group(tasks, list(inputs), outputs or tasks[-1].outputs)


def _bounded(tasks: list[Task]) -> Iterator[Group]:
    for start in range(0, len(tasks), MOST_TASKS):
        part = tasks[start : start + MOST_TASKS]
        group = group_of(part)
        if len(part) == 1 or len(group.inputs) + len(group.outputs) <= MOST_OPERANDS:
            yield group
        else:
            yield from _bounded(part[: len(part) // 2])
            yield from _bounded(part[len(part) // 2 :])


def fuse(tasks: list[Task]) -> list[Group]:
    """The tasks in groups, as near to the program's own order as their dependencies allow."""
    _assign_levels(tasks)
    found: dict[Any, list[Task]] = {}
    for task in tasks:
        key = (task.level, task.dims, task.row) if task.kind == "map" else task
        found.setdefault(key, []).append(task)
    groups = [group for members in found.values() for group in _bounded(members)]
    groups.sort(key=lambda group: group.tasks[-1].position)
    index_of = {task: index for index, group in enumerate(groups) for task in group.tasks}

    order, done = [], [False] * len(groups)
    stack = [(index, False) for index in reversed(range(len(groups)))]
    while stack:
        index, ready = stack.pop()
        if ready:
            order.append(groups[index])
        elif not done[index]:
            done[index] = True
            stack.append((index, True))
            earlier = {
                index_of.get(b) for task in groups[index].tasks for b, _ in task.predecessors()
            }
            waiting = sorted([i for i in earlier if i is not None and not done[i]], reverse=True)
            stack.extend([(i, False) for i in waiting])
    return order


def buffers_of(group: Group) -> list[Buffer]:
    """The storage of everything that a group reads or writes."""
    return [ref.buffer.storage for ref in group.inputs + group.outputs]
