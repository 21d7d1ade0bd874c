"""Running a region block by block.

Buffers that only the region sees exist for one block at a time. Sums over the rows go to a number
of lanes that depends on the shapes alone, so the bits do not depend on the thread count.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ..core.array import from_scalar
from ..core.dtypes import uint8
from ..core.layout import nest
from ..core.plans import copy_step
from ..plugin.registry import ops
from .block_shapes import block_height
from .fusion import Group, buffers_of
from .placement import padded, place
from .steps import Address, Launch, Located, launcher
from .tasks import Buffer, Ref, Task

SCRATCH = Buffer(uint8, 0)

LANE_BYTES = 16 * 1024 * 1024


class Region(NamedTuple):
    rows: int
    height: int  # of a block
    lanes: int
    scratch: int
    start: list[Launch]  # once per lane
    full: list[Launch]
    last: list[Launch]  # for a last block with fewer rows


def _private(groups: list[Group]) -> dict[Buffer, int]:
    """The buffers that nothing outside these groups touches, with the stride of their rows."""
    members = {task for group in groups for task in group.tasks}
    found, shared = {}, set()
    for group in groups:
        for ref in group.outputs:
            buffer, stride = ref.buffer, ref.strides[group.tasks[0].row]
            found[buffer.storage] = stride
            inside = members.issuperset(buffer.readers) and buffer.storage.writer in members
            if buffer.is_output or not inside or not stride:
                shared.add(buffer.storage)
    return {buffer: stride for buffer, stride in found.items() if buffer not in shared}


def _lanes(blocks: int, lane_bytes: int, work: int) -> int:
    """As many as clearing and adding them up allows, and enough to keep each one's sum short."""
    if not lane_bytes:
        return min(blocks, max(64, blocks // 256))
    wanted = max(min(work // (700 * lane_bytes), blocks // 2, 64), 4, math.isqrt(blocks))
    return 1 << max(min(wanted, blocks, LANE_BYTES // lane_bytes), min(blocks, 2)).bit_length() - 1


class Blocking:
    def __init__(self, groups: list[Group], rows: int, innermost: bool) -> None:
        self.groups, self.rows, self.innermost = groups, rows, innermost
        self.private = _private(groups)
        used = [buffers_of(group) for group in groups]
        _, live = place(used, {b: b.size // rows * b.dtype.itemsize for b in self.private})
        self.height = block_height([group.tasks[0] for group in groups], live, innermost)
        sizes = {b: padded(b.size // rows * self.height * b.dtype.itemsize) for b in self.private}
        self.offsets, self.scratch = place(used, sizes)
        totals = [g.outputs[0].buffer for g in groups if not g.outputs[0].strides[g.tasks[0].row]]
        lane_bytes = sum(total.size * total.dtype.itemsize for total in totals)
        work = sum([group.tasks[0].volume * (len(group.tasks) + len(group.inputs)) for group in groups])
        self.lanes = _lanes(-(-rows // self.height), lane_bytes, work // 3)
        self.start: list[Launch] = []
        self.after: list[Launch] = []

    def locate(self, ref: Ref, row: int) -> Located:
        buffer, itemsize = ref.buffer.storage, ref.buffer.dtype.itemsize
        if buffer not in self.private:
            per_block = ref.strides[row] * self.height * itemsize
            return Located(Address(buffer, ref.offset * itemsize, per_block), ref.strides)
        # The buffer is (before, rows, after) with `after` elements to a row.
        after, height = self.private[buffer], self.height
        plane, unit = after * self.rows, height if self.innermost else 1
        strides = [s // plane * after * height if s % plane == 0 else s * unit for s in ref.strides]
        strides[row] = 1 if self.innermost else after
        offset = ref.offset // plane * after * height + ref.offset % plane * unit
        return Located(Address(SCRATCH, self.offsets[buffer] + offset * itemsize), tuple(strides))

    def in_lanes(self, task: Task, label: str) -> Located:
        """Where a lane adds up its share of the task's result; sets up the start and the end."""
        (total,) = task.outputs
        dtype, size = total.buffer.dtype, total.buffer.size
        kernel = task.op.kernel if task.kind == "reduce" else ops.sum.kernel
        pitch = padded(size * dtype.itemsize) // dtype.itemsize
        lanes = Buffer(dtype, self.lanes * pitch)
        identity = Buffer(dtype, 1, from_scalar(kernel.identity(dtype), dtype))
        lane = Address(lanes, 0, 0, pitch * dtype.itemsize)
        fill = copy_step(task.op.name, dtype, (size,), (0,), (1,))
        self.start.append(Launch(fill, [Address(identity, 0), lane], label))
        axes = nest((self.lanes, size), [(pitch, 1), (0, 1)], [dtype.itemsize] * 2)
        operands = [Address(lanes, 0), Address(total.buffer.storage, 0)]
        self.after.append(Launch(kernel.step(task.op.name, dtype, axes), operands, label))
        return Located(lane, total.strides)

    def launches(self) -> list[Launch]:
        full: list[Launch] = []
        last: list[Launch] = []
        for group in self.groups:
            task = group.tasks[0]
            operands = [self.locate(ref, task.row) for ref in group.inputs + group.outputs]
            over_rows = not group.outputs[0].strides[task.row] and self.height < self.rows
            if over_rows:
                operands[-1] = self.in_lanes(task, "lanes")
            launch = launcher(group, operands, over_rows)
            for height, launches in ((self.height, full), (self.rows % self.height, last)):
                if height:
                    launches += launch((*task.dims[: task.row], height, *task.dims[task.row + 1 :]))
        region = Region(self.rows, self.height, self.lanes, self.scratch, self.start, full, last)
        operands = [
            x for each in self.start + full for x in each.operands if x.buffer is not SCRATCH
        ]
        return [Launch(region, operands, "blocks"), *self.after]
