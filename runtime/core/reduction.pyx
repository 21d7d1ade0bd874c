"""Reductions by an associative binary loop, pairwise along every axis.

The reduced elements of an output are cut into tiles. A few tiles are combined in sequence, and
those results in a balanced tree. A long reduced inner axis is folded run by run into one total;
otherwise a tile spans neighbouring outputs, and the loop adds whole tiles.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from .abi cimport RT_NO_MEMORY
from .array cimport Array
from .layout cimport MAX_RANK
from .loop cimport Loop
from .packing cimport Axis, copy_tile
from .step cimport Step, merge_axes
from .threads cimport interruption, parallel

cdef enum:
    RUN = 4096
    BOOL_RUN = 1 << 19  # nothing rounds, and the loop may stop at the first element that decides
    SHORTEST_RUN = 20
    TILE_BYTES = 8192
    IN_SEQUENCE = 16
    PARTS = 32
    LONG_WALK = 1024  # tiles, from which on Ctrl-C is looked for

cdef struct Job:
    void* reduction
    char** data
    char* partials
    int64_t splits
    int64_t groups_per_part


@cython.final
cdef class Reduction(Step):
    """Reduces the input over the axes along which the output has stride 0.

    `identity` is the result for no elements. With `accumulate`, the output's contents take part.
    """

    cdef Loop loop
    cdef Array identity
    cdef bint accumulate, by_runs, single_runs
    cdef Axis kept[MAX_RANK + 1]  # innermost first; `target` is the output's stride
    cdef Axis reduced[MAX_RANK + 1]
    cdef int kept_count, reduced_count
    cdef int64_t itemsize, width, height, tiles, groups, tile_bytes

    def __init__(self, str name, Loop loop, Array identity, list axes, bint accumulate=False):
        self.name, self.loop, self.identity, self.accumulate = name, loop, identity, accumulate
        self.itemsize = identity.layout.dtype.itemsize
        axes = [entry[1] for entry in sorted([(-(abs(axis[1]) or 2 ** 62), axis) for axis in axes])]
        self.kept_count = store(self.kept, [axis for axis in axes if axis[2]])
        self.reduced_count = store(self.reduced, [axis for axis in axes if not axis[2]])
        cdef bint tiny_tiles = self.kept[0].count * self.reduced[0].count < SHORTEST_RUN
        if tiny_tiles and self.kept_count > 1 and self.kept[1].count >= SHORTEST_RUN:
            self.kept[0], self.kept[1] = self.kept[1], self.kept[0]
        cdef Axis along = self.reduced[0], across = self.kept[0]
        self.by_runs = across.count == 1 or (
            along.count >= SHORTEST_RUN and 0 < abs(along.source) and
            (abs(along.source) < abs(across.source) or across.source == 0)
        )
        self.width = 1 if self.by_runs else max(1, min(across.count, TILE_BYTES // self.itemsize))
        if self.by_runs:
            self.height = BOOL_RUN if identity.layout.dtype.kind == "b" and along.source == 1 else RUN
        elif self.width >= 128:
            self.height = 1
        else:
            self.height = max(1, min(along.count // 4, TILE_BYTES // 4 // self.itemsize // self.width))
        self.tiles = ceiling(along.count, self.height) * volume(self.reduced + 1, self.reduced_count - 1)
        self.single_runs = self.by_runs and self.tiles == 1 and along.source == self.itemsize
        self.groups = ceiling(across.count, self.width) * volume(self.kept + 1, self.kept_count - 1)
        cdef int64_t buffered = min(self.height, RUN, max(along.count, 1)) * self.width
        self.tile_bytes = ceiling(buffered * self.itemsize, 64) * 64
        # One buffer for packing, and one per level of the tree.
        self.workspace = self.tile_bytes * (2 + int(self.tiles // IN_SEQUENCE).bit_length() + 1)
        self.work = (
            volume(self.kept, self.kept_count) * volume(self.reduced, self.reduced_count)
            * loop.cost * max(self.itemsize, 4) // 4
        )

    cdef int run(self, char** data, char* workspace) noexcept nogil:
        cdef Job job = Job(<void*>self, data, NULL, 1, self.groups)
        return run_groups(&job, 0, workspace)

    cdef int run_threaded(self, char** data) noexcept nogil:
        # The split depends on the shape alone, so any number of threads gives the same bits.
        cdef int64_t parts = PARTS + self.work // 50_000_000
        cdef int64_t splits = min(parts // max(self.groups, 1), min(self.tiles // 4, self.work // 32768))
        while splits & (splits - 1):
            splits &= splits - 1  # a power of two, which the usual thread counts share equally
        cdef Job job = Job(<void*>self, data, NULL, splits, max(1, self.groups // parts))
        if splits <= 1:
            return parallel(run_groups, &job, ceiling(self.groups, job.groups_per_part), self.workspace)
        job.partials = <char*>malloc(self.groups * splits * self.width * self.itemsize)
        if job.partials == NULL:
            return RT_NO_MEMORY
        cdef int status = parallel(run_split, &job, self.groups * splits, self.workspace)
        cdef int64_t group, width
        cdef char* source
        cdef char* target
        cdef char* totals
        for group in range(self.groups):
            width = self.locate(data, group, &source, &target)
            totals = job.partials + group * splits * self.width * self.itemsize
            status = status or self.fold(totals, splits, width) or self.write(target, totals, width)
        free(job.partials)
        return status

    cdef inline int64_t locate(self, char** data, int64_t group, char** source, char** target) noexcept nogil:
        """Find a group of neighbouring outputs and its input; return how many outputs it has."""
        cdef int64_t across = ceiling(self.kept[0].count, self.width), position = group
        cdef int axis
        if self.kept_count > 1:
            position, group = group % across, group // across
        cdef int64_t start = position * self.width
        source[0] = data[0] + start * self.kept[0].source
        target[0] = data[1] + start * self.kept[0].target
        for axis in range(1, self.kept_count):
            position, group = group % self.kept[axis].count, group // self.kept[axis].count
            source[0] += position * self.kept[axis].source
            target[0] += position * self.kept[axis].target
        return min(self.width, self.kept[0].count - start)

    cdef inline int combine(self, char* total, int64_t step, char* other, int64_t count) noexcept nogil:
        cdef char* data[3]
        cdef int64_t strides[3]
        data[0], data[1], data[2] = total, other, total
        strides[0], strides[1], strides[2] = step, self.itemsize, step
        return self.loop.function(data, count, strides, self.loop.context)

    cdef inline int add_tile(
        self, char* total, char* source, int64_t tile, int64_t width, char* buffer
    ) noexcept nogil:
        cdef Axis along = self.reduced[0]
        cdef int64_t down, position = tile, size = self.itemsize
        cdef int axis
        if self.reduced_count > 1:
            down = ceiling(along.count, self.height)
            position, tile = tile % down, tile // down
            for axis in range(1, self.reduced_count):
                source += tile % self.reduced[axis].count * self.reduced[axis].source
                tile //= self.reduced[axis].count
        source += position * self.height * along.source
        cdef int64_t height = min(self.height, along.count - position * self.height)
        if (width > 1 and self.kept[0].source != size) or (height > 1 and along.source != width * size):
            copy_tile(
                buffer, source, Axis(height, width * size, along.source),
                Axis(width, size, self.kept[0].source), size,
            )
            source = buffer
        return self.combine(total, 0 if self.by_runs else size, source, height * width)

    cdef int add_tiles(
        self, char* total, char* source, int64_t first, int64_t last, int64_t width, char* buffer
    ) noexcept nogil:
        """Reduce a range of tiles into `total`; the buffers behind it serve the deeper levels."""
        cdef int64_t tile, middle = (first + last) // 2, length = 1 if self.by_runs else self.height * width
        cdef char* other = total + self.tile_bytes
        cdef int status = 0
        if last - first > IN_SEQUENCE:
            return (
                (last - first > LONG_WALK and interruption())
                or self.add_tiles(total, source, first, middle, width, buffer)
                or self.add_tiles(other, source, middle, last, width, buffer)
                or self.combine(total, self.itemsize, other, length)
            )
        if length == 1:
            memcpy(total, self.identity.data, 16)  # a 0-d array has room for any item
        else:
            copy_tile(total, self.identity.data, Axis(1, 0, 0), Axis(length, self.itemsize, 0), self.itemsize)
        for tile in range(first, last):
            status = status or self.add_tile(total, source, tile, width, buffer)
        return status

    cdef int fold(self, char* rows, int64_t count, int64_t width) noexcept nogil:
        """Combine contiguous rows into the first, by halves."""
        cdef int64_t half
        cdef int status = 0
        while count > 1 and not status:
            half = count // 2
            count -= half
            status = self.combine(rows, self.itemsize, rows + count * width * self.itemsize, half * width)
        return status

    cdef inline int total(
        self, char* source, int64_t first, int64_t last, int64_t width, char* workspace
    ) noexcept nogil:
        """Leave the totals of a group's tiles in the second buffer of the workspace."""
        cdef char* total = workspace + self.tile_bytes
        cdef int status = self.add_tiles(total, source, first, last, width, workspace)
        return status if self.by_runs else status or self.fold(total, self.height, width)

    cdef int fold_runs(self, char** data, int64_t first, int64_t last) noexcept nogil:
        """Outputs that have one contiguous run each need neither a tree nor a buffer."""
        cdef Axis across = self.kept[0]
        cdef int64_t count, _
        cdef char* source
        cdef char* target
        cdef int status = 0
        while first < last and not status:
            self.locate(data, first, &source, &target)
            count = min(last - first, across.count - first % across.count)
            first += count
            if not self.accumulate:
                copy_tile(
                    target, self.identity.data, Axis(1, 0, 0), Axis(count, across.target, 0), self.itemsize
                )
            for _ in range(count):
                status = status or self.combine(target, 0, source, self.reduced[0].count)
                source, target = source + across.source, target + across.target
        return status

    cdef inline int write(self, char* target, char* totals, int64_t width) noexcept nogil:
        cdef int64_t size = self.itemsize, step = self.kept[0].target if width > 1 else size
        if self.accumulate:
            return self.combine(target, step, totals, width)
        copy_tile(target, totals, Axis(1, 0, 0), Axis(width, step, size), size)
        return 0


cdef int run_groups(void* context, int64_t part, char* workspace) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int64_t group, width, first = part * job.groups_per_part
    cdef char* source
    cdef char* target
    cdef int64_t last = min(first + job.groups_per_part, (<Reduction>job.reduction).groups)
    cdef int status = 0
    if (<Reduction>job.reduction).single_runs:
        return (<Reduction>job.reduction).fold_runs(job.data, first, last)
    for group in range(first, last):
        width = (<Reduction>job.reduction).locate(job.data, group, &source, &target)
        status = (<Reduction>job.reduction).total(
            source, 0, (<Reduction>job.reduction).tiles, width, workspace
        ) or (<Reduction>job.reduction).write(
            target, workspace + (<Reduction>job.reduction).tile_bytes, width
        )
        if status:
            break
    return status


cdef int run_split(void* context, int64_t part, char* workspace) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int64_t group = part // job.splits, split = part % job.splits
    cdef int64_t tiles = (<Reduction>job.reduction).tiles, size = (<Reduction>job.reduction).itemsize
    cdef char* source
    cdef char* target
    cdef int64_t width = (<Reduction>job.reduction).locate(job.data, group, &source, &target)
    cdef int status = (<Reduction>job.reduction).total(
        source, tiles * split // job.splits, tiles * (split + 1) // job.splits, width, workspace
    )
    memcpy(
        job.partials + (group * job.splits * (<Reduction>job.reduction).width + split * width) * size,
        workspace + (<Reduction>job.reduction).tile_bytes, width * size,
    )
    return status


cdef int store(Axis* stored, list axes) except -1:
    cdef int count = 0
    for size, source, target in reversed(merge_axes(axes) or [(1, 0, 0)]):
        stored[count] = Axis(size, target, source)
        count += 1
    return count


cdef int64_t volume(Axis* axes, int count) noexcept:
    cdef int64_t result = 1
    for axis in range(count):
        result *= axes[axis].count
    return result


cdef inline int64_t ceiling(int64_t amount, int64_t unit) noexcept nogil:
    return (amount + unit - 1) // unit
