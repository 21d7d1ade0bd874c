"""Copying strided tiles, so that inner loops only ever see contiguous runs."""

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy

from .abi cimport RT_AVX512, rt_loop
from .vector cimport (
    itemsize, lanes, load, load_first, rt_f32x4, rt_f32x8, rt_f32x16, rt_f64x2, rt_f64x4, rt_f64x8, splat,
    store, store_first, unzip, vector,
)

from .loop import INSTRUCTION_SET, INSTRUCTION_SETS

cdef extern from * nogil:
    """
    RT_VECTOR_LOOPS(move)
    static const rt_loop movers[3][2] = {
        {movert_f32x4, movert_f64x2}, {movert_f32x8, movert_f64x4}, {movert_f32x16, movert_f64x8}};
    """
    rt_loop movers[3][2]  # by instruction set, for items of 4 and of 8 bytes

cdef int instruction_set = INSTRUCTION_SETS.index(INSTRUCTION_SET)

cdef enum:
    MOST_LANES = 16
    WIDEST_RECORD = 4
    LONG_RUN = 1024  # bytes, from which on memcpy is as quick

cdef struct pair:
    uint64_t first
    uint64_t second

ctypedef fused item:
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    pair


cdef inline void copy_run(
    item* target, int64_t target_step, const char* source, int64_t source_step, int64_t count
) noexcept nogil:
    cdef int64_t i
    cdef item value
    if target_step != <int64_t>sizeof(item):
        for i in range(count):
            (<item*>(<char*>target + i * target_step))[0] = (<const item*>(source + i * source_step))[0]
    elif source_step == <int64_t>sizeof(item):
        memcpy(target, source, count * sizeof(item))
    elif source_step == 0:
        value = (<const item*>source)[0]
        for i in range(count):
            target[i] = value
    else:
        for i in range(count):
            target[i] = (<const item*>(source + i * source_step))[0]


cdef void copy_rows(item* target, const char* source, Axis rows, Axis columns) noexcept nogil:
    cdef int64_t row
    for row in range(rows.count):
        copy_run(
            <item*>(<char*>target + row * rows.target), columns.target,
            source + row * rows.source, columns.source, columns.count,
        )


cdef inline void fill_rows(
    vector* tag, char* target, char* source, Axis rows, int64_t count, bint repeats
) noexcept nogil:
    """Each contiguous row from another, or if it `repeats` from one item. The last vector backs up."""
    cdef vector v
    cdef int64_t _, at, last = (count - lanes(tag)) * itemsize(tag)
    for _ in range(rows.count):
        if repeats:
            splat(&v, source)
        if last < 0:
            if not repeats:
                load_first(&v, source, count)
            store_first(&v, target, count)
        at = 0
        while at < last + <int64_t>sizeof(vector) and last >= 0:
            if not repeats:
                load(&v, source + min(at, last))
            store(&v, target + min(at, last))
            at += sizeof(vector)
        target, source = target + rows.target, source + rows.source


cdef inline void unzip_all(vector* result, vector* v) noexcept nogil:
    cdef int i
    for i in range(lanes(v) // 2):
        unzip(&result[i], &result[i + lanes(v) // 2], &v[2 * i], &v[2 * i + 1])


cdef inline void transpose_square(
    vector* tag, char* target, int64_t row_step, char* source, int64_t column_step, int rows, int columns
) noexcept nogil:
    """Unzipping all neighbours, once per bit of a lane's number, exchanges rows and columns."""
    cdef vector a[MOST_LANES]
    cdef vector b[MOST_LANES]
    cdef vector* result = &b[0] if lanes(tag) in (2, 8) else &a[0]
    cdef int i
    for i in range(lanes(tag)):
        load_first(&a[i], source + min(i, columns - 1) * column_step, rows)
    unzip_all(&b[0], &a[0])
    if lanes(tag) > 2:
        unzip_all(&a[0], &b[0])
    if lanes(tag) > 4:
        unzip_all(&b[0], &a[0])
    if lanes(tag) > 8:
        unzip_all(&a[0], &b[0])
    for i in range(lanes(tag)):
        if i < rows:
            store_first(&result[i], target + i * row_step, columns)


cdef inline void weave(item* target, const item* source, Axis rows, Axis columns, int width) noexcept nogil:
    """Between records of `width` items and a run for each field. It vectorises at a constant width."""
    cdef int64_t i, pitch
    cdef int field
    if columns.count == width and rows.target == width * <int64_t>sizeof(item):
        pitch = columns.source // <int64_t>sizeof(item)
        for i in range(rows.count):
            for field in range(width):
                target[i * width + field] = source[field * pitch + i]
    elif rows.count == 1:
        for i in range(columns.count):
            target[i] = source[i * width]
    else:
        pitch = rows.target // <int64_t>sizeof(item)
        for i in range(columns.count):
            for field in range(width):
                target[field * pitch + i] = source[i * width + field]


cdef inline void weave_any(
    item* target, const item* source, Axis rows, Axis columns, int width
) noexcept nogil:
    if width == 2:
        weave(target, source, rows, columns, 2)
    elif width == 3:
        weave(target, source, rows, columns, 3)
    else:
        weave(target, source, rows, columns, 4)


cdef inline int record_width(Axis rows, Axis columns, int64_t size) noexcept nogil:
    """How many items the records have, if one side of a tile is a long run of short ones; else 0."""
    cdef int width
    for width in range(2, WIDEST_RECORD + 1):
        if columns.source == width * size and columns.count >= MOST_LANES:
            return width if rows.count == 1 or (rows.count == width and rows.source == size) else 0
        if columns.count == width and rows.target == width * size and rows.count >= MOST_LANES:
            return width if rows.source == size else 0
    return 0


cdef int move "move"(
    vector* tag, char** data, int64_t width, const int64_t* strides, void* context
) noexcept nogil:
    """Copy a tile whose target rows are contiguous. `width` is that of its records, if it has any."""
    cdef Axis rows = (<Axis*>context)[0], columns = (<Axis*>context)[1]
    cdef int64_t row, column = 0
    if width and itemsize(tag) == 4:
        weave_any(<uint32_t*>data[1], <uint32_t*>data[0], rows, columns, width)
    elif width:
        weave_any(<uint64_t*>data[1], <uint64_t*>data[0], rows, columns, width)
    elif columns.source == 0:
        fill_rows(tag, data[1], data[0], rows, columns.count, True)
    elif columns.source == itemsize(tag):
        fill_rows(tag, data[1], data[0], rows, columns.count, False)
    else:
        while column < columns.count:
            row = 0
            while row < rows.count:
                transpose_square(
                    tag, data[1] + row * rows.target + column * itemsize(tag), rows.target,
                    data[0] + row * itemsize(tag) + column * columns.source, columns.source,
                    min(lanes(tag), rows.count - row), min(lanes(tag), columns.count - column),
                )
                row += lanes(tag)
            column += lanes(tag)
    return 0


cdef inline void specialise() noexcept:
    """Cython emits only the specialisations that it sees in use, and these are called from C."""
    <void>move[rt_f32x4]
    <void>move[rt_f64x2]
    <void>move[rt_f32x8]
    <void>move[rt_f64x4]
    <void>move[rt_f32x16]
    <void>move[rt_f64x8]


cdef inline bint copy_in_vectors(
    char* target, const char* source, Axis rows, Axis columns, int64_t size
) noexcept nogil:
    cdef int level = instruction_set
    cdef int64_t fitting = columns.count * size  # the widest vector that is worth using
    cdef char* data[2]
    cdef Axis tile[2]
    if columns.target != size:
        return False
    cdef int width = record_width(rows, columns, size)
    if width:
        fitting = 64
    elif columns.count < 3 or (columns.source == size and fitting >= LONG_RUN):
        return False
    elif columns.source != 0 and columns.source != size:
        if rows.source != size or min(rows.count, columns.count) < 4:
            return False
        fitting = 2 * size * min(rows.count, columns.count)
    elif level == RT_AVX512 and fitting != 16 and fitting != 32:
        fitting = 64  # its masks cost little
    while level and 16 << level > fitting:
        level -= 1
    data[0], data[1], tile[0], tile[1] = <char*>source, target, rows, columns
    movers[level][size == 8](data, width, NULL, tile)
    return True


cdef void copy_tile(char* target, const char* source, Axis rows, Axis columns, int64_t size) noexcept nogil:
    """Copy rows x columns items of `size` bytes."""
    if (size == 4 or size == 8) and (
        copy_in_vectors(target, source, rows, columns, size)
        or copy_in_vectors(target, source, columns, rows, size)
    ):
        return
    cdef bint transposed = (
        rows.count >= 8
        and llabs(columns.source) + llabs(columns.target) > llabs(rows.source) + llabs(rows.target)
    )
    if transposed or (columns.count < 6 and rows.count > columns.count):
        rows, columns = columns, rows
    if size == 4:
        copy_rows(<uint32_t*>target, source, rows, columns)
    elif size == 8:
        copy_rows(<uint64_t*>target, source, rows, columns)
    elif size == 1:
        copy_rows(<uint8_t*>target, source, rows, columns)
    elif size == 2:
        copy_rows(<uint16_t*>target, source, rows, columns)
    else:
        copy_rows(<pair*>target, source, rows, columns)
