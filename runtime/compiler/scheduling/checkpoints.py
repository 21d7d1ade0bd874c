"""What a later stage of a region loads from memory, and what it computes again.

A value costs the less of loading it and of making it from its inputs, each of whose costs is shared
among its readers. That is an estimate, so the choice that it gives is priced before it is taken.
"""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Container

from ..tasks import Buffer, Ref, Task, cloned, drop_if_dead, redirect
from .regions import Section, same_rows

STAGES_BACK = 3  # that a stage may repeat, which keeps compiling linear in the number of stages

# Costs count additions on data in cache, as the core's steps do.
CACHE_BYTES = (1 << 20, 16 << 20)
LOAD_COSTS = (0.15, 0.3, 2.0)  # of a byte, when all that a stage loads fits L2, L3 or neither
STORE_COST = 1.5  # in loads
STEP_COSTS = {"contract": 0.2, "reduce": 1.0, "call": 3.0}  # for each input


def _work(task: Task) -> float:
    each = task.loop.cost if task.kind == "map" else STEP_COSTS[task.kind] * len(task.inputs)
    return each * task.volume * max(task.outputs[0].buffer.dtype.itemsize / 4, 1)


def _meets_an_update(task: Task) -> bool:
    buffers = [ref.buffer for ref in task.inputs + task.outputs]
    return task.window or any(x.base is buffer for buffer in buffers for x in buffer.readers)


class _Stage:
    """The `members` of a stage, and the tasks of `earlier` ones that they might repeat."""

    def __init__(self, members: list[Task], earlier: list[Task]) -> None:
        self.members, self.earlier = members, earlier
        repeatable, own = {task for task in earlier if not _meets_an_update(task)}, set(members)
        # The reads that move with the block, each with its writer if that could be repeated.
        self.reads: dict[Task, list[tuple[Ref, Task | None]]] = {}
        for task in earlier + members:
            self.reads[task] = [
                (ref, writer if writer in repeatable and same_rows(writer, ref, task) else None)
                for ref in task.inputs
                if ref.strides[task.row] and (writer := ref.buffer.writer) not in own
            ]
        self.optional, self.running = self.fates()
        loaded = sum([buffer.nbytes for buffer in self.needs(())[0]])
        self.load_cost = LOAD_COSTS[bisect.bisect(CACHE_BYTES, loaded)]

    def fates(self) -> tuple[set[Buffer], set[Task]]:
        """The buffers that are stored for this stage alone, and the tasks that run without it."""
        readers = Counter([x.buffer for reads in self.reads.values() for x, by in reads if by])
        optional = {
            x for x, count in readers.items() if count == len(x.readers) and not x.is_output
        }
        running: set[Task] = set()
        for task in reversed(self.earlier):
            buffers = [ref.buffer for ref in task.outputs]
            if any(x not in optional or not running.isdisjoint(x.readers) for x in buffers):
                running.add(task)
        return optional, running

    def needs(self, repeated: Container[Buffer]) -> tuple[Counter[Buffer], list[Task]]:
        """How often the stage reads each buffer, and the tasks that make the `repeated` ones."""
        readers: Counter[Buffer] = Counter()
        stack, writers = list(self.members), set()
        while stack:
            for ref, writer in self.reads[stack.pop()]:
                readers[ref.buffer] += 1
                if writer and writer not in writers and ref.buffer in repeated:
                    writers.add(writer)
                    stack.append(writer)
        return readers, [task for task in self.earlier if task in writers]

    def loading(self, buffer: Buffer) -> float:
        return buffer.nbytes * self.load_cost * (1 + STORE_COST * (buffer in self.optional))

    def repeating(self, task: Task) -> float:
        """A task that only this stage needs just moves."""
        return _work(task) if task in self.running else 0

    def price(self, repeated: set[Buffer]) -> float:
        readers, writers = self.needs(repeated)
        loads = [self.loading(buffer) for buffer in readers if buffer not in repeated]
        return sum(loads) + sum(map(self.repeating, writers))

    def improved(self, repeated: set[Buffer]) -> set[Buffer]:
        """What to repeat, if costs are shared among the readers that an earlier choice has."""
        readers, _ = self.needs(repeated)
        costs: dict[Buffer, float] = {}
        for task in self.earlier:
            inputs = dict.fromkeys([ref.buffer for ref, _ in self.reads[task]])
            shares = [costs.get(x, self.loading(x)) / (readers[x] or 1) for x in inputs]
            cost = self.repeating(task) + sum(shares)
            costs.update([(y.buffer, cost) for y in task.outputs if cost <= self.loading(y.buffer)])
        return set(costs)

    def add_repeats(self) -> None:
        first = self.improved({ref.buffer for task in self.earlier for ref in task.outputs})
        _, writers = self.needs(min([set(), first, self.improved(first)], key=self.price))
        clones = {task: cloned(task, self.members[0]) for task in writers}
        for task in writers + self.members:
            for ref, writer in self.reads[task]:
                if writer in clones:
                    made = clones[writer].outputs[
                        [y.buffer for y in writer.outputs].index(ref.buffer)
                    ]
                    redirect(clones.get(task, task), ref, ref._replace(buffer=made.buffer))
        self.members[:0] = clones.values()


def place_checkpoints(sections: list[Section]) -> None:
    """Adds to each stage the tasks that it repeats, and drops those that nobody needs then."""
    regions: dict[int, list[list[Task]]] = {}
    for section in sections:
        if section.region is not None:
            regions.setdefault(section.region, []).append(section.tasks)
    for stages in regions.values():
        while len(stages) > 1:
            members, earlier = stages.pop(), stages[-STAGES_BACK:]
            if members:
                _Stage(members, [task for stage in earlier for task in stage]).add_repeats()
            for stage in reversed(earlier):
                stage[:] = [task for task in reversed(stage) if not drop_if_dead(task)][::-1]
