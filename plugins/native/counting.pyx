"""Counting the elements that are not 0, from their bits."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

include "variants.pxi"

cdef extern from * nogil:
    """VARIANTS(count)"""
    void* count_variants[3]

ctypedef fused Bits:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef inline int64_t count_bits(const Bits* x, int64_t size, bint floating) noexcept nogil:
    """Counters as narrow as the elements keep all lanes busy, so they are emptied before they wrap."""
    cdef Bits found, mask = <Bits>-1 >> floating  # -0.0 is 0 too
    cdef int64_t i, total = 0, start = 0, block = 192 if Bits is uint8_t else 1 << 15
    while start < size:
        found = 0
        for i in range(start, min(start + block, size)):
            found += x[i] & mask != 0
        total, start = total + found, start + block
    return total


cdef int count "count"(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    """`sizes` holds the number of elements, their bytes, and whether they are floats. It takes one part."""
    cdef int64_t* total = <int64_t*>data[1]
    if sizes[1] == 1:
        total[0] = count_bits(<uint8_t*>data[0], sizes[0], False)
    elif sizes[1] == 2:
        total[0] = count_bits(<uint16_t*>data[0], sizes[0], sizes[2])
    elif sizes[1] == 4:
        total[0] = count_bits(<uint32_t*>data[0], sizes[0], sizes[2])
    else:
        total[0] = count_bits(<uint64_t*>data[0], sizes[0], sizes[2])
    return 0


ROUTINE = widest(count_variants)
