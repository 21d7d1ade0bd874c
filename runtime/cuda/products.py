"""Contractions: by cuBLAS where they are large, in tiles where they are matrices, else as sums."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from ..compiler.tasks import Buffer, Ref, Task
from ..core.array import Array
from ..core.layout import contiguous_strides, make_layout
from ..plugin.registry import ops
from .axes import Axis, ceiling, merged
from .expressions import c_type
from .launches import (
    ENOUGH_BLOCKS,
    MOST_REDUCTIONS,
    THREADS,
    Failure,
    Launch,
    LibraryCall,
    Word,
    address_of,
    make_kernel,
)
from .nests import Nest, launch_for, reduced_dimensions

MOST_OPERANDS = 80  # at six words each, they fit the 4 KiB that a launch may carry
WIDEST_TILE = 64
LEAST_LIBRARY_WORK = 2**30
UNIT = Axis(1, -1)


class Matrices(NamedTuple):
    """A contraction as a batch of products, m x k by k x n, that are also summed along j."""

    m: Axis
    n: Axis
    k: Axis
    j: Axis
    outer: Axis
    inner: Axis

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple([axis.size for axis in self])


def as_matrices(task: Task, on_host: Container[Buffer]) -> Matrices | None:
    """None for what is too thin to gain from tiles, or has more axes than they take."""
    (out,), lefts, rights = task.outputs, task.inputs[::2], task.inputs[1::2]
    refs, summed = [out, *task.inputs], reduced_dimensions(task)
    kept = merged(task.dims, [d for d in range(len(task.dims)) if d not in summed], refs)
    depths = sorted(merged(task.dims, summed, refs))
    rows = [axis for axis in kept if not any(x.strides[axis.dimension] for x in rights)]
    columns = [axis for axis in kept if not any(x.strides[axis.dimension] for x in lefts)]
    columns = [axis for axis in columns if axis not in rows]
    if not (rows and columns and task.volume and 0 < len(depths) <= 2 and len(kept) <= 4):
        return None
    m, n = max(rows), max(columns)
    if min(m.size, n.size) < 4 or m.size * n.size < 64 or any(x.buffer in on_host for x in refs):
        return None
    batch = [UNIT, UNIT, *[axis for axis in kept if axis not in (m, n)]]
    return Matrices(m, n, depths[-1], [UNIT, *depths][-2], *batch[-2:])


def _strides(ref: Ref, *axes: Axis) -> list[int]:
    return [0 if axis is UNIT else ref.strides[axis.dimension] for axis in axes]


def suits_library(task: Task, matrices: Matrices) -> bool:
    m, n, k, j, *_ = matrices.sizes
    large = min(m, n, k) > WIDEST_TILE or task.volume >= LEAST_LIBRARY_WORK
    return large and j == 1 and task.outputs[0].buffer.dtype.kind in "fc"


def by_library(task: Task, matrices: Matrices) -> LibraryCall:
    m, n, k, _, *batch = matrices
    refs = list(task.inputs)
    if abs(task.outputs[0].strides[m.dimension]) < abs(task.outputs[0].strides[n.dimension]):
        m, n, refs = n, m, refs[::-1]  # CuPy writes rows in place, and copies anything else
    refs.insert(0, task.outputs[0])
    layouts = []
    for ref, own in zip(refs, [(m, n), *[(m, k), (k, n)] * len(refs)]):
        axes = [*[axis for axis in batch if axis is not UNIT], *own]
        shape = tuple([axis.size for axis in axes])
        layouts.append(make_layout(ref.buffer.dtype, shape, tuple(_strides(ref, *axes)), "cuda"))

    def multiply(gpu: Any, *addresses: int) -> None:
        out, *factors = [Array.wrap(x, address, None) for x, address in zip(layouts, addresses)]
        gpu.multiply(out, factors)

    return LibraryCall(multiply, [address_of(ref) for ref in refs], f"{task.op.name} (cuBLAS)")


def by_summing(task: Task, on_host: Container[Buffer]) -> Launch:
    """The products as maps, whose values go straight into a reduction."""
    (out,), maps = task.outputs, []
    dtype = out.buffer.dtype

    def apply(op: Any, *operands: Ref) -> Ref:
        result = Ref(Buffer(dtype, 0), 0, contiguous_strides(task.dims))
        loop = op.kernel.select((dtype, dtype), {})[1]
        maps.append(Task("map", op, {}, task.dims, list(operands), [result], loop))
        return result

    total, *terms = [
        apply(ops.multiply, *pair) for pair in zip(task.inputs[::2], task.inputs[1::2])
    ]
    for term in terms:
        total = apply(ops.add, total, term)
    if not reduced_dimensions(task):
        maps[-1].outputs, maps[-1].window = [out], True
        return launch_for(Nest(maps), on_host, task.op.name)
    reduction = Task("reduce", ops.sum, {}, task.dims, [total], [out])
    return launch_for(Nest(maps, [reduction]), on_host, task.op.name)


def has_room(batch: Sequence[Any], task: Task) -> bool:
    """Whether one launch can make another product like those of `batch`."""
    count = len(batch) + 1
    return count <= MOST_REDUCTIONS and count * (len(task.inputs) + 1) <= MOST_OPERANDS


def in_tiles(batch: Sequence[tuple[Task, Matrices]]) -> list[Launch]:
    """Products of one shape in one launch. If they are few and deep, a second sums their shares."""
    first, matrices = batch[0]
    m, n, k, j, outer, inner = matrices.sizes
    dtype, terms = first.outputs[0].buffer.dtype, len(first.inputs) // 2
    tile = WIDEST_TILE if min(m, n) > WIDEST_TILE // 2 else WIDEST_TILE // 2
    tiles = ceiling(m, tile) * ceiling(n, tile) * outer * inner
    steps = ceiling(k, 4 * THREADS // tile) * j * terms
    per_block = max(8, ceiling(steps, max(1, ENOUGH_BLOCKS // 2 // (tiles * len(batch)))))
    shares = ceiling(steps, per_block)

    words: list[int | Word | Failure] = [m, n, k, j, inner, terms, per_block]
    sums = []
    for task, axes in batch:
        (out,) = task.outputs
        strides = _strides(out, axes.m, axes.n, UNIT, axes.outer, axes.inner)
        if shares > 1:
            dims = (m, n, shares, outer, inner)
            share, *rest = contiguous_strides((shares, outer, inner, m, n))
            parts = Ref(Buffer(dtype, math.prod(dims)), 0, (*rest[2:], share, *rest[:2]))
            total = out._replace(strides=tuple(strides))
            sums.append(Task("reduce", ops.sum, {}, dims, [parts], [total]))
            out, strides = parts, list(parts.strides)
        words += [address_of(out), *strides]
        for ref, own in zip(task.inputs, [axes.m, axes.n] * terms):
            words += [address_of(ref), *_strides(ref, own, axes.k, axes.j, axes.outer, axes.inner)]
    call = f"rt_products::multiply<{c_type(dtype)}, {tile // 16}>(p);"
    label = f"{len(batch)} {first.op.name}" if len(batch) > 1 else first.op.name
    kernel = make_kernel("product", len(words), [call])
    launch = Launch(kernel, (tiles, shares, len(batch)), words, label)
    return [launch, launch_for(Nest([], sums), (), label)] if sums else [launch]
