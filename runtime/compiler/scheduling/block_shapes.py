"""How many rows a block has, and whether they run along or across its vectors.

With the rows innermost, whatever happens along the other axes (broadcasts, sums, products with
weights) is the same operation on whole vectors, however short those axes are.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container

from ...core.layout import contiguous_strides
from ..tasks import Buffer, Task
from .regions import free_rows

CACHE_BYTES = 900 * 1024  # what a block of products may fill of L2
PLAIN_BYTES = 384 * 1024  # blocks without products gain little from being large
VECTOR_ROWS = 64  # four of the widest vectors, which is what a tile of a product spans
WIDEST = 256  # elements to a row, up to which rows can be innermost
TRANSPOSITION = 32  # passes over data in cache that it takes to make up for one


def _is_flat(task: Task) -> bool:
    """Whether the task's axes make one long loop, however short the last is."""
    walks = {ref.strides for ref in task.inputs + task.outputs if any(ref.strides)}
    return task.kind != "call" and walks == {contiguous_strides(task.dims)}


def wants_rows_innermost(tasks: list[Task], own: Container[Buffer]) -> bool:
    """Rows make the long, vectorised axis, unless another axis already is one.

    A call's operands, and buffers that are not the region's `own`, are transposed in each stage,
    which must pay for itself.
    """
    rows = tasks[0].dims[tasks[0].row]
    shapes: Counter[tuple[int, int]] = Counter()
    foreign: set[tuple[Buffer, int]] = set()
    for task in tasks:
        for ref in task.inputs + task.outputs:
            if ref.strides[task.row] > 1 and (task.kind == "call" or ref.buffer.storage not in own):
                foreign.add((ref.buffer, task.stage))
            if ref.strides[task.row] and (task.kind != "contract" or ref in task.outputs):
                steps = [(abs(step), n) for step, n in zip(ref.strides, task.dims) if step]
                shapes[ref.buffer.size // rows, min(steps)[1]] += ref.buffer.size
    width, run = max(shapes, key=lambda shape: shapes[shape], default=(1, rows))
    if rows < VECTOR_ROWS or width > WIDEST or all(map(_is_flat, tasks)):
        return False
    if run >= 16 and sum([buffer.size for buffer, _ in foreign]) * TRANSPOSITION > shapes.total():
        return False
    if any(task.kind == "contract" for task in tasks):
        return width <= 128
    return run < 32 and rows >= 2 * VECTOR_ROWS


def _fewest_rows(task: Task) -> int:
    """A product with shared weights needs enough rows, of whichever axes, to fill its tiles."""
    return -(-VECTOR_ROWS * task.dims[task.row] // free_rows(task, task.row))


def block_height(tasks: list[Task], row_bytes: int, innermost: bool) -> int:
    """For a region with these steps, which keeps `row_bytes` of scratch memory live per row."""
    rows = tasks[0].dims[tasks[0].row]
    products = [task for task in tasks if task.kind == "contract"]
    fewest = VECTOR_ROWS if innermost else max(map(_fewest_rows, products), default=1)
    widest = max([task.volume // rows for task in tasks])
    room, enough = (CACHE_BYTES, 65536) if products else (PLAIN_BYTES, 32768)
    # Beyond `enough` work, the cost of starting a step no longer matters.
    height = min(room // max(row_bytes, 1), max(2 * fewest, enough // widest))
    # Threads need several blocks, unless there is too little work to share.
    height = max(fewest, min(height, max(-(-rows // 4), 4096 // widest)))
    grain = VECTOR_ROWS if innermost or height >= 2 * VECTOR_ROWS else 1
    return rows if height >= rows else height // grain * grain
