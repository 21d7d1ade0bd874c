"""Computing a value again where that is cheaper than keeping it in memory.

A backward pass reads many values of the forward pass, and often one is a product of two others.
"""

from __future__ import annotations

from ..tasks import Ref, Task, cloned, drop_if_dead, redirect
from .fusion import Group, group_of

MOST_STEPS = 3  # of arithmetic, that cost less than a store and a load
SMALLEST = 4096  # elements; smaller buffers stay in L1
_CHEAP = ("+", "-", "*", "neg")


def _recipe(ref: Ref, like: Task, at_hand: set[Ref], steps: list[Task]) -> bool:
    """Whether `ref` follows from what is at hand; `steps` gets the tasks that it takes."""
    task = ref.buffer.writer
    if task is None or task.op.arithmetic not in _CHEAP or task.kind != "map" or task.window:
        return False
    if (task.dims, task.row, task.outputs[0]) != (like.dims, like.row, ref):
        return False
    steps.append(task)
    return len(steps) <= MOST_STEPS and all(
        x in at_hand or _is_constant(x) or _recipe(x, like, at_hand, steps) for x in task.inputs
    )


def _is_constant(ref: Ref) -> bool:
    return ref.buffer.writer is None and not any(ref.strides)


def _with_clones(group: Group) -> list[Task]:
    like, at_hand = group.tasks[0], set(group.inputs)
    written = [(ref.buffer.writer.position, ref) for ref in group.inputs if ref.buffer.writer]
    clones: dict[Ref, Ref] = {}
    added = []
    for _, ref in sorted(written, key=lambda entry: entry[0]):
        steps: list[Task] = []
        if ref.buffer.size >= SMALLEST and _recipe(ref, like, at_hand, steps):
            for task in sorted(steps, key=lambda task: task.position):
                if task.outputs[0] not in clones:
                    added.append(cloned(task, like))
                    clones[task.outputs[0]] = added[-1].outputs[0]
    for task in added + group.tasks if clones else ():
        for ref in [ref for ref in task.inputs if ref in clones]:
            redirect(task, ref, clones[ref])
    return added + group.tasks


def recomputed(sections: list[list[Group]]) -> list[list[Group]]:
    """The same groups, with values recomputed, and without the tasks that nobody needs then."""
    tasks = [
        [_with_clones(group) if group.tasks[0].kind == "map" else group.tasks for group in groups]
        for groups in sections
    ]
    for members in [members for groups in tasks for members in groups][::-1]:
        for task in [task for task in reversed(members) if task.op.arithmetic in _CHEAP]:
            if drop_if_dead(task):
                members.remove(task)
    return [[group_of(members) for members in groups if members] for groups in tasks]
