"""The broadcasting loop: one or more elementwise loops, run piece by piece over a nest.

A piece is a rectangle of the two innermost axes, small enough for its temporaries to stay in L1.
An operand that is not one contiguous run across the piece is packed into one, so short or
strided inner axes still reach the vectorised loops. With a transposed operand and long rows, a piece
is a band that fits L2: only that operand is packed, and the loops take the band row by row.

The processor fetches ahead only while an operand is being read, so memory would idle during the other
loops. Between loops, a share of what comes next of each large operand is asked for.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t, uintptr_t

from .abi cimport rt_loop
from .loop cimport Loop
from .packing cimport Axis, copy_tile
from .step cimport THREADED_WORK, Step, merge_axes
from .threads cimport parallel, thread_count

import math

from .loop import CASTS, PythonLoop

cdef enum:
    MOST_SLOTS = 384  # operands and temporaries
    MOST_ARGUMENTS = 64  # of one loop
    L1_BYTES = 24 * 1024
    PREFETCHED_BYTES = 4096  # of an operand's piece, so that few requests wait at a time
    FAR_BYTES = 2 << 20  # of an operand that no core's own caches hold
    LINE = 64
    BAND = -1
    REPEATED_BYTES = 6144  # of an operand that is the same in every piece, and so is packed once
    LONG_PIECE = 16384
    PART_WORK = 32768
    LONG_ROW = 256
    CALL_BYTES = 2048  # that can be packed in the time that calling a loop takes
    BAND_WIDTH = 2048
    BAND_HEIGHT = 32

cdef enum:
    DIRECT, SCALAR, PACKED, TEMPORARY

cdef extern from * nogil:
    void __builtin_prefetch(const void*, int, int)

cdef struct Slot:
    int mode
    int64_t itemsize
    int64_t row  # strides in bytes
    int64_t column
    int64_t place  # in the workspace
    int64_t pitch  # from one row of a piece to the next, as the loops see it
    int64_t span  # of a piece of a far operand, if that lies close together; BAND if it does not; else 0

cdef struct Instruction:
    rt_loop function
    void* context
    int64_t count
    int64_t* slots
    int64_t* strides

cdef struct Job:
    void* stretch
    char** data
    int64_t parts


@cython.final
cdef class Stretch(Step):
    """Runs `instructions`, each a loop and the slots that it reads and then writes, over `axes`.

    Slots number the `inputs` input operands, then the outputs, then temporaries; `itemsizes` covers
    them all. Loops see stride 0 for the inputs in `scalars`, and all else contiguous.
    `footprints` has the bytes of each operand's whole buffer, if the nest covers only a block of it.
    """

    cdef list loops
    cdef void* memory
    cdef Slot* slots
    cdef Instruction* instructions
    cdef int64_t* leading  # the axes outside a piece, innermost first: a size, then a stride per operand
    cdef int inputs, operands, slot_count, instruction_count, leading_count
    cdef int64_t rows, columns, height, width, pieces
    cdef bint single_call, by_rows, prefetches, only_packs

    def __init__(
        self, str name, list axes, int inputs, int operands, list itemsizes, list instructions,
        list footprints=None,
    ):
        if len(itemsizes) > MOST_SLOTS or any([len(slots) > MOST_ARGUMENTS for _, slots in instructions]):
            raise ValueError(f"{name}: an elementwise op has at most {MOST_ARGUMENTS} operands")
        self.name, self.inputs, self.operands = name, inputs, operands
        self.slot_count, self.instruction_count = len(itemsizes), len(instructions)
        self.loops = [loop for loop, _ in instructions]
        axes = arranged(axes, operands)
        if footprints is None:
            footprints = [max([axis[0] * axis[j + 1] for axis in axes]) for j in range(operands)]
        self.reserve(sum([len(slots) for _, slots in instructions]), len(axes) - 2)
        cdef tuple column_axis = axes.pop(), row_axis = axes.pop()
        self.rows, self.columns = row_axis[0], column_axis[0]
        cdef int i
        for i in range(self.slot_count):
            self.slots[i].itemsize = itemsizes[i]
            if i < operands:
                self.slots[i].row, self.slots[i].column = row_axis[i + 1], column_axis[i + 1]
        cdef int64_t repeats = self.store_leading(axes)
        self.choose_piece(repeats)
        self.choose_modes()
        if self.instruction_count > 1 or self.workspace:
            self.choose_prefetches(footprints)
        self.store_instructions(instructions)
        copies = len(itemsizes) == 2 and self.loops == [CASTS.get(self.loops[0].inputs * 2)]
        self.only_packs = copies and self.workspace and not self.by_rows
        self.pieces = repeats * ceiling(self.rows, self.height) * ceiling(self.columns, self.width)
        self.work = repeats * self.rows * self.columns * self.cost()
        self.single_call = self.pieces == 1 and self.instruction_count == 1 and not self.workspace and (
            not self.by_rows and list(instructions[0][1]) == list(range(operands))
        )

    @property
    def scalars(self):
        return {i for i in range(self.inputs) if self.slots[i].mode == SCALAR}

    def __dealloc__(self):
        PyMem_Free(self.memory)

    cdef int reserve(self, int arguments, int leading_count) except -1:
        self.leading_count = leading_count
        self.memory = PyMem_Calloc(
            1,
            self.slot_count * sizeof(Slot) + self.instruction_count * sizeof(Instruction)
            + (leading_count * (self.operands + 1) + 2 * arguments) * sizeof(int64_t),
        )
        if self.memory == NULL:
            raise MemoryError()
        self.slots = <Slot*>self.memory
        self.instructions = <Instruction*>(self.slots + self.slot_count)
        self.leading = <int64_t*>(self.instructions + self.instruction_count)
        return 0

    cdef int64_t store_leading(self, list axes) except -1:
        cdef int64_t* entry = self.leading
        cdef int64_t repeats = 1
        for axis in reversed(axes):
            repeats *= <int64_t>axis[0]
            for value in <tuple>axis:
                entry[0] = value
                entry += 1
        return repeats

    cdef int store_instructions(self, list instructions) except -1:
        cdef int64_t* free = self.leading + self.leading_count * (self.operands + 1)
        cdef Instruction* instruction = self.instructions
        cdef Loop loop
        cdef int64_t i, slot
        for loop, slots in instructions:
            instruction[0] = Instruction(loop.function, loop.context, len(slots), free, free + len(slots))
            for i, slot in enumerate(slots):
                instruction.slots[i] = slot
                instruction.strides[i] = 0 if self.slots[slot].mode == SCALAR else self.slots[slot].itemsize
            free += 2 * len(slots)
            instruction += 1
        return 0

    cdef int64_t cost(self) except -1:
        cdef int64_t cost = 0, widest = 4
        cdef int i
        for loop in self.loops:
            cost += (<Loop>loop).cost
        for i in range(self.operands):
            widest = max(widest, self.slots[i].itemsize)
            if self.slots[i].mode == PACKED and self.slots[i].column not in (0, self.slots[i].itemsize):
                cost += 4
        return cost * widest // 4

    cdef int64_t shared_equally(self, int64_t length) except -1:
        """Where there would be few pieces, a shorter length that gives each thread as much work."""
        cdef int64_t size = self.rows * self.columns, work = size * self.cost(), pieces = 2
        if work < THREADED_WORK or size > 8 * length:
            return length
        while pieces * length < size or (2 * pieces * PART_WORK <= work and size >= 512 * pieces):
            pieces *= 2
        cdef int64_t unit = self.columns if self.columns * pieces <= size else 64
        return min(length, ceiling(size, pieces * unit) * unit)

    cdef int choose_piece(self, int64_t repeats) except -1:
        cdef bint transposed = False, strided = False, varying = False
        cdef int64_t buffered = 0, in_rows = 0, widest = 1, length
        cdef Slot* slot
        cdef int i
        for i in range(self.slot_count):
            slot = &self.slots[i]
            widest = max(widest, slot.itemsize)
            if i >= self.operands:
                buffered += slot.itemsize
            elif not is_flat(slot, self.columns) and (slot.row or slot.column):
                buffered += slot.itemsize
                varying |= slot.row != 0
                in_rows += slot.itemsize if slot.row and slot.column == slot.itemsize else 0
                strided |= slot.column != 0 and slot.column != slot.itemsize
                transposed |= slot.row != 0 and abs(slot.row) < 64 <= abs(slot.column)
        if self.instruction_count > 1:
            buffered += 8  # a result that is written early is often read again
        if any([type(loop) is PythonLoop for loop in self.loops]):
            length = LONG_PIECE
        elif self.instruction_count == 1 and not strided and (not buffered or self.columns >= 2048):
            length = LONG_PIECE // 2
        elif self.instruction_count == 1 and not varying:
            length = min(4096, max(self.columns, REPEATED_BYTES // widest))
        else:
            length = max(256, min(4096, L1_BYTES // max(buffered, 1))) // 128 * 128
        if self.instruction_count > 1 and length < LONG_PIECE <= self.rows * self.columns and not transposed:
            length = min(length, PREFETCHED_BYTES // widest)
        length = self.shared_equally(length) if repeats == 1 else length
        self.by_rows = transposed and self.rows >= 8 and self.columns > LONG_ROW
        if self.by_rows:
            self.width = min(self.columns, length, BAND_WIDTH)
            self.height = min(self.rows, BAND_HEIGHT * (2 if 2 * self.width <= BAND_WIDTH else 1))
            return 0
        self.width = max(1, min(self.columns, length))
        self.height = max(1, min(self.rows, length // self.width))
        if transposed and self.height < self.rows:
            self.height = min(self.rows, max(16, self.height // 16 * 16))  # whole vectors
        # A call per row is cheaper than packing rows that are already long.
        cdef int64_t long_row = 64 if self.instruction_count == 1 and self.operands <= 4 else LONG_ROW
        cdef bint costly = in_rows * self.columns >= CALL_BYTES * self.instruction_count
        if varying and not transposed and (self.columns >= long_row or costly):
            self.height = 1
        return 0

    cdef int choose_modes(self) except -1:
        cdef int64_t size
        cdef Slot* slot
        cdef int i
        for i in range(self.slot_count):
            slot = &self.slots[i]
            if i >= self.operands:
                slot.mode = TEMPORARY
            elif i < self.inputs and self.is_scalar(slot):
                slot.mode = SCALAR
            elif (self.height == 1 or self.by_rows) and (self.width == 1 or slot.column == slot.itemsize):
                slot.mode = DIRECT
            else:
                slot.mode = DIRECT if is_flat(slot, self.width) else PACKED
            slot.pitch = slot.row
            if slot.mode >= PACKED:
                slot.place, size = self.workspace, self.height * self.width * slot.itemsize
                if self.by_rows:
                    size = ceiling(self.width * slot.itemsize, 64) * 64 + 64
                    slot.pitch = size if slot.mode == PACKED else 0
                    size += (self.height - 1) * slot.pitch
                # The extra line keeps buffers from sharing cache sets.
                self.workspace += ceiling(size, 64) * 64 + 64
        return 0

    cdef int choose_prefetches(self, list footprints) except -1:
        cdef Slot* slot
        cdef int64_t span
        cdef int i
        for i in range(self.operands):
            slot = &self.slots[i]
            if footprints[i] < FAR_BYTES or slot.mode == SCALAR or slot.row < 0 or slot.column <= 0:
                continue
            span = max(self.width * slot.column, self.height * slot.row if self.height > 1 else 0)
            if slot.mode == DIRECT:
                slot.span = self.width * slot.itemsize if self.by_rows else span
            elif span <= 4 * self.height * self.width * slot.itemsize:
                slot.span = span
            elif slot.row == slot.itemsize:
                slot.span = BAND
            self.prefetches |= slot.span != 0
        return 0

    cdef bint is_scalar(self, Slot* slot) noexcept:
        return not slot.column and (not slot.row or self.height == 1 or self.by_rows)

    cdef int run(self, char** data, char* workspace) noexcept nogil:
        if self.single_call:
            return self.instructions.function(
                data, self.rows * self.columns, self.instructions.strides, self.instructions.context
            )
        return self.run_pieces(data, workspace, 0, self.pieces)

    cdef int run_threaded(self, char** data) noexcept nogil:
        cdef int64_t parts = min(ceiling(self.work, PART_WORK), 64 + self.work // 50_000_000)
        if parts > thread_count():
            parts = ceiling(parts, thread_count()) * thread_count()  # an equal share for each thread
        cdef Job job = Job(<void*>self, data, min(parts, self.pieces))
        return parallel(run_part, &job, job.parts, self.workspace)

    cdef int run_pieces(self, char** data, char* workspace, int64_t first, int64_t last) noexcept nogil:
        cdef char* planes[MOST_SLOTS]
        cdef char* pointers[MOST_SLOTS]
        cdef char* packed_from[MOST_SLOTS]
        cdef int64_t across = ceiling(self.columns, self.width), down = ceiling(self.rows, self.height)
        cdef int64_t row = 0, column = 0, plane = 0, piece
        cdef int i, status
        if first:
            column, row = first % across * self.width, first // across % down * self.height
            plane = first // across // down
        for i in range(self.slot_count):
            pointers[i], packed_from[i] = workspace + self.slots[i].place, NULL
        for piece in range(first, last):
            if piece == first or (row == 0 and column == 0):
                self.find_plane(data, plane, planes)
                plane += 1
            status = self.run_piece(planes, pointers, packed_from, row, column)
            if status:
                return status
            column += self.width
            if column >= self.columns:
                column, row = 0, row + self.height
                if row >= self.rows:
                    row = 0
        return 0

    cdef inline void find_plane(self, char** data, int64_t plane, char** planes) noexcept nogil:
        cdef int64_t* axis = self.leading
        cdef int64_t position
        cdef int i, _
        for i in range(self.operands):
            planes[i] = data[i]
        for _ in range(self.leading_count):
            position, plane = plane % axis[0], plane // axis[0]
            for i in range(self.operands):
                planes[i] += position * axis[i + 1]
            axis += self.operands + 1

    cdef inline int run_piece(
        self, char** planes, char** pointers, char** packed_from, int64_t row, int64_t column
    ) noexcept nogil:
        cdef int64_t line, height = min(self.height, self.rows - row)
        cdef int64_t width = min(self.width, self.columns - column)
        cdef Slot* slot
        cdef char* start
        cdef int i, status
        if self.only_packs:  # then straight from one operand to the other
            slot = self.slots
            copy_tile(
                planes[1] + row * slot[1].row + column * slot[1].column,
                planes[0] + row * slot[0].row + column * slot[0].column,
                Axis(height, slot[1].row, slot[0].row), Axis(width, slot[1].column, slot[0].column),
                slot.itemsize,
            )
            return 0
        for i in range(self.operands):
            slot = &self.slots[i]
            start = planes[i] + row * slot.row + column * slot.column
            if slot.mode != PACKED:
                pointers[i] = start
            elif i < self.inputs and (start != packed_from[i] or (width != self.width and height > 1)):
                copy_tile(
                    pointers[i], start, Axis(height, self.pitch(slot, width), slot.row),
                    Axis(width, slot.itemsize, slot.column), slot.itemsize,
                )
                # A broadcast operand that starts at the same place is packed only once.
                packed_from[i] = start if height == self.height and width == self.width else NULL
        cdef int64_t count = width if self.by_rows else height * width
        for line in range(height if self.by_rows else 1):
            for i in range(self.instruction_count):
                if self.prefetches:
                    self.prefetch(planes, row, column, line, i)
                status = self.call(&self.instructions[i], pointers, line, count)
                if status:
                    return status
        for i in range(self.inputs, self.operands):
            slot = &self.slots[i]
            if slot.mode == PACKED:
                copy_tile(
                    planes[i] + row * slot.row + column * slot.column, pointers[i],
                    Axis(height, slot.row, self.pitch(slot, width)), Axis(width, slot.column, slot.itemsize),
                    slot.itemsize,
                )
        return 0

    cdef inline int64_t pitch(self, Slot* slot, int64_t width) noexcept nogil:
        return slot.pitch if self.by_rows else width * slot.itemsize

    cdef inline int call(
        self, Instruction* call, char** pointers, int64_t line, int64_t count
    ) noexcept nogil:
        cdef char* arguments[MOST_ARGUMENTS]
        cdef int i
        for i in range(call.count):
            arguments[i] = pointers[call.slots[i]] + line * self.slots[call.slots[i]].pitch
        return call.function(arguments, count, call.strides, call.context)

    cdef void prefetch(
        self, char** planes, int64_t row, int64_t column, int64_t line, int turn
    ) noexcept nogil:
        """The share that goes before one instruction on one line of the piece at `row` and `column`."""
        cdef int64_t turns = self.instruction_count, run
        cdef int64_t share = line * turns + turn, shares = turns * (self.height if self.by_rows else 1)
        cdef Slot* slot
        cdef char* start
        cdef int i
        for i in range(self.operands):
            slot = &self.slots[i]
            start = planes[i] + row * slot.row + column * slot.column
            if slot.span > 0 and self.by_rows and slot.mode == DIRECT:
                fetch(start + (line + 1) * slot.row, slot.span, turn, turns)
            elif slot.span > 0:
                # The first loop needs all of its piece at once, so the next one is too near.
                fetch(start + slot.span * (1 + (slot.mode == DIRECT)), slot.span, share, shares)
            elif slot.span == BAND:
                if i < self.inputs and column + self.width < self.columns:
                    start += self.width * slot.column
                elif i < self.inputs:
                    start += self.height * slot.row - column * slot.column
                for run in range(self.width * share // shares, self.width * (share + 1) // shares):
                    fetch(start + run * slot.column, self.height * slot.itemsize, 0, 1)


cdef inline void fetch(char* start, int64_t nbytes, int64_t share, int64_t shares) noexcept nogil:
    """Ask for one of `shares` equal parts of some bytes. An address outside an array does no harm."""
    cdef uintptr_t line = (<uintptr_t>start + nbytes * share // shares) // LINE * LINE
    while line < <uintptr_t>start + nbytes * (share + 1) // shares:
        __builtin_prefetch(<void*>line, 0, 2)
        line += LINE


cdef int run_part(void* context, int64_t part, char* workspace) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int64_t share = (<Stretch>job.stretch).pieces // job.parts
    cdef int64_t spare = (<Stretch>job.stretch).pieces % job.parts
    cdef int64_t first = part * share + part * spare // job.parts
    cdef int64_t last = (part + 1) * share + (part + 1) * spare // job.parts
    return (<Stretch>job.stretch).run_pieces(job.data, workspace, first, last)


cdef inline int64_t ceiling(int64_t amount, int64_t unit) noexcept nogil:
    return (amount + unit - 1) // unit


cdef inline bint is_flat(Slot* slot, int64_t width) noexcept:
    return slot.column == slot.itemsize and slot.row == width * slot.itemsize


cdef Py_ssize_t favourite(list axes, int operands) except -1:
    """The axis along which most data takes its shortest steps; in a tie, the last."""
    cdef list votes = [0] * len(axes)
    for operand in range(1, operands + 1):
        steps = [(abs(axis[operand]), i) for i, axis in enumerate(axes) if axis[operand]]
        if steps:
            votes[min(steps)[1]] += math.prod([axes[i][0] for _, i in steps])
    return max([(count, i) for i, count in enumerate(votes)])[1]


cdef list arranged(list axes, int operands):
    """Axes merged in the order of the last output's memory, with those of a piece at the end."""
    cdef tuple axis, inner
    cdef Py_ssize_t i, operand, best
    if len(axes) > 1:
        ranked = sorted([(-abs(axis[operands]), i, axis) for i, axis in enumerate(axes)])
        axes = [entry[2] for entry in ranked]
    axes = merge_axes(axes)
    if len(axes) > 1 and operands > 3:
        axes.append(axes.pop(favourite(axes, operands)))
    if not axes:
        axes = [(1,) + (0,) * operands]
    inner = axes[-1]
    if len(axes) == 1:
        return [(1,) + tuple([inner[0] * stride for stride in inner[1:]]), inner]
    best = len(axes) - 2
    if axes[best][0] * inner[0] < 256:
        best = max([(axes[i][0], i) for i in range(best + 1)])[1]
    for operand in range(1, operands + 1):
        for i in range(len(axes) - 1):
            if axes[i][0] >= 8 and 0 < abs(axes[i][operand]) <= 16 and abs(inner[operand]) >= 64:
                best = i
    axes.insert(len(axes) - 2, axes.pop(best))
    return axes
