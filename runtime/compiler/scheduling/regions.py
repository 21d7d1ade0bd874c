"""Finding the parts of a program that can run on a block of rows at a time.

From a large task and one of its dimensions, a region spreads to each neighbour that walks the same
rows of a shared buffer. Any other edge out of a region is a barrier: its reader belongs to a later
stage, and sees the whole buffer. So a wrong guess costs time, never correctness.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

from ...core.layout import contiguous_strides
from ..tasks import Buffer, Ints, Ref, Task

SMALLEST_MAP = 2048
SMALLEST_PRODUCT = 32768
FEWEST_PRODUCT_ROWS = 96
LARGEST_ROW = 1 << 24  # of work; a block runs on one thread, and Ctrl-C waits for its end
LARGEST_SHARED = 1 << 18  # weights beyond this do not stay in cache from block to block


class Section(NamedTuple):
    """Tasks that run together: on `rows` rows block by block, or if that is 0 on whole buffers."""

    tasks: list[Task]
    rows: int
    region: int | None


def row_stride(ref: Ref, dims: Ints, row: int) -> int:
    """The stride of the buffer's rows, if step i along `row` touches only its row i; else 0."""
    stride = ref.strides[row]
    if stride <= 0 or ref.buffer.size % (plane := stride * dims[row]):
        return 0
    low = high = ref.offset % plane
    for axis, step in enumerate(ref.strides):
        if axis != row and step % plane:
            reach = step * (dims[axis] - 1)
            low, high = min(low, low + reach), max(high, high + reach)
    return stride if low >= 0 and high < stride else 0


def free_rows(task: Task, row: int) -> int:
    """How many rows, along this and other dimensions, a product's shared weights meet."""
    shared = [ref for ref in task.inputs + task.outputs if not ref.strides[row]]
    if task.kind != "contract" or not shared:
        return task.volume
    return math.prod([size for size, step in zip(task.dims, shared[0].strides) if not step])


def _can_block(task: Task, row: int) -> bool:
    if row >= task.cuttable or task.volume // task.dims[row] > LARGEST_ROW:
        return False
    if task.kind == "call":  # an operand that all blocks share would be packed for each
        shared = [x for x, axes in zip(task.arguments(), task.axes) if row not in axes]
        return all(
            ref.strides == contiguous_strides(shape)
            for ref, shape in shared[task.op.kernel.updates :]
        )
    if task.kind == "map":
        return not task.window or row_stride(task.outputs[0], task.dims, row) > 0
    largest = min(LARGEST_SHARED, 8 * math.isqrt(task.volume))  # and each must meet enough rows
    return all(ref.strides[row] or ref.buffer.size <= largest for ref in task.inputs + task.outputs)


def _row_of(task: Task, ref: Ref, rows: int, stride: int) -> int:
    """The dimension along which `task` walks these rows of a buffer, or -1."""
    if stride in ref.strides:
        for row, step in enumerate(ref.strides):
            if step == stride and task.dims[row] == rows and row_stride(ref, task.dims, row):
                return row
    return -1


def _neighbours(task: Task, row: int) -> Iterator[tuple[Task, Ref, int]]:
    """Each task that shares a buffer with this one, its way through it, and the rows' stride."""
    for ref in task.inputs:
        writer = ref.buffer.writer
        if writer is not None and (stride := row_stride(ref, task.dims, row)):
            yield writer, _written(writer, ref), stride
    for ref in task.outputs:
        stride = ref.strides[row]
        if task.base is not None and task.base.writer is not None:
            yield (
                task.base.writer,
                _written(task.base.writer, ref._replace(buffer=task.base)),
                stride,
            )
        for reader in ref.buffer.readers if stride else ():
            if reader.base is ref.buffer:
                yield reader, reader.outputs[0], stride
            for read in reader.inputs:
                if read.buffer is ref.buffer:
                    yield reader, read, stride


def _written(writer: Task, ref: Ref) -> Ref:
    outputs = writer.outputs
    return outputs[0] if len(outputs) == 1 else next(r for r in outputs if r.buffer is ref.buffer)


def _spread(seed: Task, row: int) -> dict[Task, int]:
    """Large buffers are followed first: in a square matrix, a vector may suggest either axis."""
    members: dict[Task, int] = {}
    rows, queue = seed.dims[row], [(0, seed.position, row, seed)]
    while queue:
        *_, row, task = heapq.heappop(queue)
        if task in members:
            continue
        members[task] = row
        for other, ref, stride in _neighbours(task, row):
            if other not in members and other.region is None:
                own = _row_of(other, ref, rows, stride)
                if own >= 0 and _can_block(other, own):
                    heapq.heappush(queue, (-ref.buffer.size, other.position, own, other))
    return members


def _merit(seed: Task, row: int, members: dict[Task, int]) -> float:
    """The work that a region takes in, less for few rows and for sums that it must wait for."""
    rows = seed.dims[row]
    merit: float = sum([task.volume for task in members]) * min(rows, 16) ** 0.25
    for task, own in members.items():
        result = task.outputs[0]
        if not result.strides[own] and any(x in members for x in result.buffer.readers):
            merit *= 0.8
            break
    if seed.kind == "contract":
        return merit * rows**0.01
    if not 0 < row == len(seed.dims) - 1:
        return merit
    # Of the contiguous axis a block would take short runs, and the shorter the more lies across it.
    return merit / max(seed.volume / rows / 64, 2 if rows < 1024 else 1)


def _best_region(seed: Task) -> dict[Task, int]:
    """The region along the best of the seed's dimensions; empty if one stretch would do as well."""
    options = [
        (row, _spread(seed, row))
        for row in range(len(seed.dims))
        if _can_block(seed, row) and free_rows(seed, row) >= FEWEST_PRODUCT_ROWS
    ]
    _, members = max(options, key=lambda option: _merit(seed, *option), default=(0, {}))
    largest = max(members, key=lambda task: task.volume, default=seed)
    large = {(task.kind, task.dims) for task in members if task.volume * 16 >= largest.volume}
    return members if len(members) > 1 and large != {("map", largest.dims)} else {}


def same_rows(before: Task, ref: Ref | None, task: Task) -> bool:
    """Whether each block of `task` needs only the same block of `before`."""
    if before.region is None or before.region != task.region:
        return False
    if ref is None:
        if task.base is None or task.base.writer is not before:
            return False
        ref = task.outputs[0]
    stride = before.outputs[0].strides[before.row]
    return stride > 0 and row_stride(ref, task.dims, task.row) == stride


def row_buffers(tasks: list[Task]) -> dict[Buffer, int]:
    """The buffers that only these tasks touch, and only row by row, with their rows' stride."""
    members, found, shared = set(tasks), {}, set()
    for task in tasks:
        for ref in task.outputs:
            buffer, storage = ref.buffer, ref.buffer.storage
            stride = found[storage] = ref.strides[task.row]
            if buffer.is_output or not stride or storage.writer not in members:
                shared.add(storage)
            for reader in buffer.readers:
                if reader not in members or (
                    reader.stage != task.stage and not _reads_same_rows(task, buffer, reader)
                ):
                    shared.add(storage)
    return {buffer: stride for buffer, stride in found.items() if buffer not in shared}


def _reads_same_rows(writer: Task, buffer: Buffer, reader: Task) -> bool:
    reads: list[Ref | None] = [ref for ref in reader.inputs if ref.buffer is buffer]
    return all(same_rows(writer, ref, reader) for ref in reads or [None])


def _assign_stages(tasks: list[Task]) -> None:
    for task in tasks:
        for before, ref in task.predecessors():
            barrier = before.region is not None and not same_rows(before, ref, task)
            task.stage = max(task.stage, before.stage + barrier)


def sections(tasks: list[Task]) -> list[Section]:
    """The tasks in sections, in an order in which those can run."""
    seeds = [
        task
        for task in tasks
        if task.kind != "call"
        and task.volume >= (SMALLEST_PRODUCT if task.kind == "contract" else SMALLEST_MAP)
    ]
    for seed in sorted(seeds, key=lambda task: -task.volume):
        members = _best_region(seed) if seed.region is None else {}
        for task, row in members.items():
            task.region, task.row = seed.position, row

    _assign_stages(tasks)
    found: dict[tuple[int, int], Section] = {}
    for task in tasks:
        key = (task.stage, -1 if task.region is None else task.region)
        if key not in found:
            found[key] = Section([], 0 if task.region is None else task.dims[task.row], task.region)
        found[key].tasks.append(task)
    return [found[key] for key in sorted(found)]
