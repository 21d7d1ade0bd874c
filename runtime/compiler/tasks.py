"""Loop nests over buffers: the form in which a program is scheduled, for any device.

A view is only an offset and strides here, so fusing through slices, broadcasts and transposes
needs no knowledge of ops. Offsets and strides count elements.
"""

from __future__ import annotations

import math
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
    call: the op, run eagerly on whole tensors with the shapes `shapes`, inputs first.
    `after` lists the tasks that must have read `base` before it is overwritten.
    """

    __slots__ = (
        "after", "attrs", "base", "dims", "disjoint", "inputs", "kind", "level", "loop", "op",
        "outputs", "position", "region", "row", "shapes", "stage", "window",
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
        self.shapes: list[Ints] = []
        self.position = self.stage = self.level = 0
        self.region: int | None = None
        self.row = -1  # the dimension that is cut into blocks

    @property
    def volume(self) -> int:
        return math.prod(self.dims)

    def predecessors(self) -> list[tuple[Task, Ref | None]]:
        """The tasks that must come first, each with the read that says so, if it is one."""
        found: list[tuple[Task, Ref | None]] = [
            (ref.buffer.writer, ref) for ref in self.inputs if ref.buffer.writer is not None
        ]
        if self.base is not None and self.base.writer is not None:
            found.append((self.base.writer, None))
            found.extend([(task, None) for task in self.after])
        return found


def unlink(tasks: list[Task]) -> None:
    """Break the cycles between tasks and buffers, so that they go without the cycle collector."""
    for task in tasks:
        for ref in task.inputs + task.outputs:
            ref.buffer.writer, ref.buffer.readers = None, []
