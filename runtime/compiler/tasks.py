"""Loop nests over buffers: the form in which a program is scheduled, for any device.

A view is only an offset and strides here, so fusing through slices, broadcasts and transposes
needs no knowledge of ops. Offsets and strides count elements.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from ..core.dtypes import DType

Ints = tuple[int, ...]


class Buffer:
    """Dense memory that one task writes, or that holds an input (by position) or a constant.

    An update writes a new version of a buffer in place; `storage` is the first version.
    """

    __slots__ = ("dtype", "is_output", "readers", "size", "source", "updates", "writer")

    def __init__(self, dtype: DType, size: int, source: Any = None) -> None:
        self.dtype, self.size, self.source = dtype, size, source
        self.writer: Task | None = None
        self.readers: list[Task] = []
        self.updates: Buffer | None = None
        self.is_output = False

    @property
    def storage(self) -> Buffer:
        return self.updates or self

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class Ref(NamedTuple):
    """How a task walks a buffer: one stride per dimension of the task."""

    buffer: Buffer
    offset: int
    strides: Ints


class Operand(NamedTuple):
    """A whole tensor in a buffer."""

    ref: Ref
    shape: Ints


class Task:
    """One nest over `dims`.

    map: `loop` on each element. With `window`, the output is only part of its buffer, and the
        rest comes from `base`, the version before, if there is one. A `disjoint` window
        overlaps none of those before it.
    reduce: the op's combiner, along the dimensions in which the output has stride 0.
    contract: the same for the sum of the products of `inputs`, taken two by two.
    call: the op's own kernel. `axes` has the dimensions of each operand, inputs first. Only the
        first `cuttable` dimensions may be cut into blocks.
    `after` lists the tasks that must have read `base` before it is overwritten.
    """

    __slots__ = (
        "after", "attrs", "axes", "base", "cuttable", "dims", "disjoint", "inputs", "kind", "level",
        "loop", "op", "outputs", "position", "region", "row", "stage", "window",
    )  # fmt: skip

    def __init__(
        self,
        kind: Literal["map", "reduce", "contract", "call"],
        op: Any,
        attrs: dict[str, Any],
        dims: Ints,
        inputs: list[Ref],
        outputs: list[Ref],
        loop: Any = None,
    ) -> None:
        self.kind, self.op, self.attrs, self.dims, self.loop = kind, op, attrs, dims, loop
        self.inputs, self.outputs = inputs, outputs
        self.window = self.disjoint = False
        self.base: Buffer | None = None
        self.after: tuple[Task, ...] = ()
        self.axes: list[Ints] = []
        self.cuttable = len(dims)
        self.position = self.stage = self.level = 0
        self.region: int | None = None
        self.row = -1  # the dimension that is cut into blocks

    @property
    def volume(self) -> int:
        """The number of steps; for a call, the size of the largest operand that all cuts divide."""
        if self.kind != "call":
            return math.prod(self.dims)
        divided = [axes for axes in self.axes if set(axes) >= set(range(self.cuttable))]
        return max([math.prod(picked(self.dims, axes)) for axes in divided], default=0)

    def arguments(self) -> list[Operand]:
        """The inputs of a call, as tensors."""
        return [
            Operand(ref._replace(strides=picked(ref.strides, axes)), picked(self.dims, axes))
            for ref, axes in zip(self.inputs, self.axes)
        ]

    def predecessors(self) -> list[tuple[Task, Ref | None]]:
        """The tasks that must come first, each with the read that says so, if it is one."""
        found: list[tuple[Task, Ref | None]] = [
            (ref.buffer.writer, ref) for ref in self.inputs if ref.buffer.writer is not None
        ]
        if self.base is not None and self.base.writer is not None:
            found.append((self.base.writer, None))
            found.extend([(task, None) for task in self.after])
        return found


def picked(values: Ints, axes: Ints) -> Ints:
    return tuple([values[axis] for axis in axes])


def call_task(
    op: Any,
    attrs: dict[str, Any],
    inputs: list[Operand],
    outputs: list[Operand],
    independent: Sequence[tuple[int | None, ...]] = (),
) -> Task:
    """Each of the `independent` axes is one dimension; any other is its operand's alone."""
    operands, dims, axes = inputs + outputs, [0] * len(independent), []
    for position, (_, shape) in enumerate(operands):
        shared = {each[position]: dim for dim, each in enumerate(independent)}
        own = []
        for axis, size in enumerate(shape):
            own.append(shared.get(axis, len(dims)))
            dims[own[-1] : own[-1] + 1] = [size]
        axes.append(tuple(own))
    refs = []
    for (ref, _), walked in zip(operands, axes):
        steps = dict(zip(walked, ref.strides))
        refs.append(ref._replace(strides=tuple([steps.get(dim, 0) for dim in range(len(dims))])))
    task = Task("call", op, attrs, tuple(dims), refs[: len(inputs)], refs[len(inputs) :])
    task.axes, task.cuttable = axes, len(independent)
    return task


def cloned(task: Task, beside: Task) -> Task:
    """The same work into new buffers, in the region and the stage of another task."""
    clone = copy.copy(task)
    clone.region, clone.stage, clone.inputs = beside.region, beside.stage, list(task.inputs)
    clone.outputs = [x._replace(buffer=Buffer(x.buffer.dtype, x.buffer.size)) for x in task.outputs]
    for ref in clone.inputs:
        ref.buffer.readers.append(clone)
    for ref in clone.outputs:
        ref.buffer.writer = clone
    return clone


def redirect(task: Task, old: Ref, new: Ref) -> None:
    """Make one read of a task another."""
    task.inputs[task.inputs.index(old)] = new
    old.buffer.readers.remove(task)
    new.buffer.readers.append(task)


def drop_if_dead(task: Task) -> bool:
    """Unlink a task whose results nobody reads, and tell whether it was one."""
    if task.window or any(ref.buffer.readers or ref.buffer.is_output for ref in task.outputs):
        return False
    for ref in task.outputs:
        ref.buffer.writer = None
    for ref in task.inputs:
        ref.buffer.readers.remove(task)
    return True


def unlink(tasks: list[Task]) -> None:
    """Break the cycles between tasks and buffers, so that they go without the cycle collector."""
    for task in tasks:
        for ref in task.inputs + task.outputs:
            ref.buffer.writer, ref.buffer.readers = None, []
