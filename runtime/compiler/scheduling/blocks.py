"""Running a region block by block.

Buffers that only the region sees exist for one block at a time. Sums over the rows go to a number
of lanes that depends on the shapes alone, so the bits do not depend on the thread count.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ...core.array import from_scalar
from ...core.dtypes import uint8
from ...core.layout import nest
from ...core.plans import copy_step
from ...plugin.registry import ops
from ..tasks import Buffer, Ref, Task
from .block_shapes import block_height
from .fusion import Group, buffers_of
from .placement import padded, place
from .regions import row_buffers
from .steps import Address, Launch, Located, launcher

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


def _sums_rows(group: Group) -> bool:
    return not group.outputs[0].strides[group.tasks[0].row]


def _lanes(blocks: int, groups: list[Group]) -> int:
    """As many as clearing and adding them up allows, and enough to keep each one's sum short.

    A scatter has few terms to an entry, and a table so large that its lanes are never free.
    """
    totals = [group.tasks[0] for group in groups if _sums_rows(group)]
    if not totals:
        return min(blocks, max(64, blocks // 256))
    lane_bytes = sum([task.outputs[0].buffer.nbytes for task in totals])
    work = sum([group.tasks[0].volume * (len(group.tasks) + len(group.inputs)) for group in groups])
    kinds = {task.kind for task in totals}
    affordable = work // ((50 if "call" in kinds else 2000) * lane_bytes)
    accurate = 1 if kinds == {"call"} else math.isqrt(blocks)
    wanted = max(min(affordable, blocks // 2, 64), 4, accurate)
    return 1 << max(min(wanted, blocks, LANE_BYTES // lane_bytes), min(blocks, 2)).bit_length() - 1


def _in_lanes(task: Task, lanes: int) -> tuple[Located, Launch, Launch]:
    """Where a lane adds up its share of the task's result, what clears it, and what joins them."""
    (total,), name = task.outputs, task.op.name
    dtype, size = total.buffer.dtype, total.buffer.size
    kernel = task.op.kernel if task.kind == "reduce" else ops.sum.kernel
    pitch = padded(size * dtype.itemsize) // dtype.itemsize
    shares = Buffer(dtype, lanes * pitch)
    identity = Address(Buffer(dtype, 1, from_scalar(kernel.identity(dtype), dtype)), 0)
    share = Address(shares, 0, 0, pitch * dtype.itemsize)
    start = Launch(copy_step(name, dtype, (size,), (0,), (1,)), [identity, share], "lanes")
    axes = nest((lanes, size), [(pitch, 1), (0, 1)], [dtype.itemsize] * 2)
    operands = [Address(shares, 0), Address(total.buffer.storage, 0)]
    return (
        Located(share, total.strides),
        start,
        Launch(kernel.step(name, dtype, axes), operands, "lanes"),
    )


def _fitting_height(groups: list[Group], innermost: bool) -> int:
    tasks = [group.tasks[0] for group in groups]
    rows = tasks[0].dims[tasks[0].row]
    own = row_buffers([task for group in groups for task in group.tasks])
    row_bytes = {buffer: buffer.nbytes // rows for buffer in own}
    _, live = place([buffers_of(group) for group in groups], row_bytes)
    return block_height(tasks, live, innermost)


class Blocking:
    """The stages of one region. What passes between them is stored block after block."""

    def __init__(self, stages: list[list[Group]], rows: int, innermost: bool) -> None:
        self.rows, self.innermost = rows, innermost
        self.height = min([_fitting_height(groups, innermost) for groups in stages])
        self.blocks = -(-rows // self.height)
        self.own = row_buffers([t for groups in stages for group in groups for t in group.tasks])
        self.stored: dict[Buffer, Buffer] = {}

    def block_bytes(self, buffer: Buffer) -> int:
        return padded(buffer.nbytes // self.rows * self.height)

    def locate(self, ref: Ref, row: int, offsets: dict[Buffer, int]) -> Located:
        """`offsets` has the buffers that lie in scratch memory."""
        buffer, itemsize = ref.buffer.storage, ref.buffer.dtype.itemsize
        if buffer not in (self.own if self.innermost else offsets):
            per_block = ref.strides[row] * self.height * itemsize
            return Located(Address(buffer, ref.offset * itemsize, per_block), ref.strides)
        # The buffer is (before, rows, after) with `after` elements to a row.
        after, height = self.own[buffer], self.height
        plane, unit = after * self.rows, height if self.innermost else 1
        strides = [s // plane * after * height if s % plane == 0 else s * unit for s in ref.strides]
        strides[row] = 1 if self.innermost else after
        offset = (ref.offset // plane * after * height + ref.offset % plane * unit) * itemsize
        if buffer in offsets:
            return Located(Address(SCRATCH, offsets[buffer] + offset), tuple(strides))
        pitch = self.block_bytes(buffer)
        stored = self.stored.setdefault(buffer, Buffer(uint8, self.blocks * pitch))
        return Located(Address(stored, offset, pitch), tuple(strides))

    def launches(self, groups: list[Group]) -> list[Launch]:
        """A stage as one launch, and after it those that add up its lanes."""
        private = row_buffers([task for group in groups for task in group.tasks])
        sizes = {buffer: self.block_bytes(buffer) for buffer in private}
        offsets, scratch = place([buffers_of(group) for group in groups], sizes)
        lanes = _lanes(self.blocks, groups)
        region, after = Region(self.rows, self.height, lanes, scratch, [], [], []), []
        for group in groups:
            task = group.tasks[0]
            operands = [self.locate(ref, task.row, offsets) for ref in group.inputs + group.outputs]
            in_lanes = _sums_rows(group) and self.blocks > 1
            if in_lanes:
                operands[-1], start, end = _in_lanes(task, lanes)
                region.start.append(start)
                after.append(end)
            launch = launcher(group, operands, in_lanes)
            before, behind = task.dims[: task.row], task.dims[task.row + 1 :]
            region.full.extend(launch((*before, self.height, *behind)))
            if self.rows % self.height:
                region.last.extend(launch((*before, self.rows % self.height, *behind)))
        operands_used = [x for each in region.start + region.full for x in each.operands]
        whole = [x for x in operands_used if x.buffer is not SCRATCH]
        return [Launch(region, whole, "blocks"), *after]
