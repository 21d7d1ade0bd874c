# cython: wraparound=False
"""A stable argsort for long lines: a radix sort, least significant digit first."""

from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

cdef enum:
    FAILED = 1
    BITS = 11
    BUCKETS = 1 << BITS
    DIGITS = 6

ctypedef fused Number:
    float
    double
    int32_t
    int64_t

cdef struct Item:
    uint64_t key
    int64_t position

# The operands are (outer, size, inner), of the type with the letter `kind`.
cdef struct Lines:
    int64_t kind, outer, size, inner, descending


cdef inline uint64_t key_of(Number value) noexcept nogil:
    """Unsigned integers that order as the values do. Both zeros get one, and all NaNs the last."""
    cdef int64_t wide
    cdef int32_t narrow
    if Number is double:
        value += 0.0
        memcpy(&wide, &value, 8)
        return <uint64_t>((INT64_MAX if value != value else wide) ^ (INT64_MIN if not value < 0 else -1))
    elif Number is float:
        value += 0
        memcpy(&narrow, &value, 4)
        return <uint32_t>((INT32_MAX if value != value else narrow) ^ (INT32_MIN if not value < 0 else -1))
    else:
        return <uint64_t>(value ^ INT64_MIN)


cdef void sort_line(Number* values, int64_t* order, Lines n, Item* items, int64_t* counts) noexcept nogil:
    """`items` has room for two lines, and `counts` for each bucket of each digit."""
    cdef Item* spare = items + n.size
    cdef int64_t* starts
    cdef int64_t i, digit, total, bucket
    cdef uint64_t key = 0, previous
    cdef bint in_order = True
    memset(counts, 0, DIGITS * BUCKETS * sizeof(int64_t))
    for i in range(n.size):
        previous, key = key, key_of(values[i * n.inner]) ^ <uint64_t>-n.descending
        in_order &= previous <= key
        items[i] = Item(key, i)
        for digit in range(DIGITS):
            counts[digit * BUCKETS + (key >> digit * BITS) % BUCKETS] += 1
    for digit in range(DIGITS):
        starts, total = counts + digit * BUCKETS, 0
        if in_order or starts[(key >> digit * BITS) % BUCKETS] == n.size:
            continue  # this digit would move nothing
        for bucket in range(BUCKETS):
            starts[bucket], total = total, total + starts[bucket]
        for i in range(n.size):
            bucket = (items[i].key >> digit * BITS) % BUCKETS
            spare[starts[bucket]] = items[i]
            starts[bucket] += 1
        items, spare = spare, items
    for i in range(n.size):
        order[i * n.inner] = items[i].position


cdef api int argsort(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    cdef Lines n = (<Lines*>sizes)[0]
    cdef int64_t line, at, lines = n.outer * n.inner
    cdef int64_t first = lines * part // parts, last = lines * (part + 1) // parts
    if first == last:
        return 0
    cdef Item* items = <Item*>malloc(2 * n.size * sizeof(Item) + DIGITS * BUCKETS * sizeof(int64_t))
    if items == NULL:
        return FAILED
    cdef int64_t* counts = <int64_t*>(items + 2 * n.size)
    cdef int64_t* order = <int64_t*>data[1]
    for line in range(first, last):
        at = line // n.inner * n.size * n.inner + line % n.inner
        if n.kind == c"f":
            sort_line(<float*>data[0] + at, order + at, n, items, counts)
        elif n.kind == c"d":
            sort_line(<double*>data[0] + at, order + at, n, items, counts)
        elif n.kind == c"i":
            sort_line(<int32_t*>data[0] + at, order + at, n, items, counts)
        else:
            sort_line(<int64_t*>data[0] + at, order + at, n, items, counts)
    free(items)
    return 0
