"""Copying strided tiles, so that inner loops only ever see contiguous runs."""

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy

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


cdef void copy_tile(char* target, const char* source, Axis rows, Axis columns, int64_t size) noexcept nogil:
    """Copy rows x columns items of `size` bytes."""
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
