# cython: wraparound=False
"""An argsort of evenly spread words, in linear time."""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free

cdef enum:
    DECLINED = 1
    # Random words all but never fill a bucket like this. Others would make the insertion quadratic.
    FULLEST_BUCKET = 64


cdef inline uint64_t bucket_of(int64_t word, int64_t count) noexcept nogil:
    return <uint64_t>((word >> 32) + 0x80000000LL) * <uint64_t>count >> 32


cdef api int order(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    """`sizes` holds the number of words, which is below 2**32. The first part does all the work."""
    cdef const int64_t* words = <int64_t*>data[0]
    cdef int64_t* result = <int64_t*>data[1]
    cdef int64_t i, j, moved, count = sizes[0]
    cdef uint32_t* starts
    if part:
        return 0
    starts = <uint32_t*>calloc(count + 1, sizeof(uint32_t))
    if starts == NULL:
        return DECLINED
    for i in range(count):
        starts[bucket_of(words[i], count) + 1] += 1
    for i in range(count):
        if starts[i + 1] > FULLEST_BUCKET:
            free(starts)
            return DECLINED
        starts[i + 1] += starts[i]
    for i in range(count):
        j = bucket_of(words[i], count)
        result[starts[j]] = i
        starts[j] += 1
    free(starts)
    for i in range(1, count):
        moved, j = result[i], i
        while j and words[result[j - 1]] > words[moved]:
            result[j] = result[j - 1]
            j -= 1
        result[j] = moved
    return 0
