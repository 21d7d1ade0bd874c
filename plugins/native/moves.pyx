# cython: wraparound=False
"""Routines that gather and scatter rows. Each splits its work so that the parts share no output.

Arguments such as `width` and `mode` are constants wherever a function is inlined, so that each of
the commonest rows gets a loop of its own.
"""

from libc.stdint cimport int64_t, uint64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

include "variants.pxi"

cdef extern from * nogil:
    """VARIANTS(scatter) VARIANTS(flat_index) VARIANTS(iota)"""
    void* scatter_variants[3]
    void* flat_index_variants[3]
    void* iota_variants[3]
    void prefetch "__builtin_prefetch"(const void*)

cdef enum:
    FAILED = 1
    BATCH = 1024  # of indices, from which a part picks its own
    AHEAD = 32
    NARROW = 4
    LINE_BYTES = 64
    CACHED_BYTES = 1 << 20
    MOST_LINES = 8
    # float32 is summed in float64 if the rows of the table get this many terms on average,
    MANY_TERMS = 64
    # or if one of them gets this many of the indices that are sampled.
    MANY_SAMPLES = 16
    SAMPLING_STEP = 4093
    BUCKETS = 1021

cdef enum Mode:
    SET, ADD, MAX, MIN

ctypedef fused Number:
    float
    double
    int64_t

ctypedef fused Total:
    float
    double
    int64_t
    char

# The table is (batch, outer, size, inner), the index (batch, count) and the rows (batch, outer, count,
# inner), in items of `width` bytes. Of table and rows, the one that is read has the strides `per_...`,
# in bytes. A table that is read may have `size` as two axes, of which the second has `minor` rows.
cdef struct Lookup:
    int64_t kind, mode, width, batch, outer, size, count, inner
    int64_t per_batch, per_outer, per_row, per_item, minor, per_minor


cdef inline int64_t wrapped(int64_t index, int64_t size) noexcept nogil:
    return index + size if index < 0 else index


cdef inline int gather_rows(
    char** data, Lookup n, int64_t first, int64_t last, int64_t width, bint plain
) noexcept nogil:
    """`plain` says that `inner` and `minor` are 1."""
    cdef int64_t i, j, row, stop, start = first % n.count, outer = first // n.count % n.outer
    cdef int64_t batch = first // n.count // n.outer, left = last - first
    cdef const int64_t* index = <int64_t*>data[1] + batch * n.count
    cdef const char* tables = data[0] + batch * n.per_batch
    cdef const char* table
    cdef const char* source
    cdef char* target = data[2] + first * n.inner * width
    cdef bint far = n.size * n.per_row > CACHED_BYTES
    while left:
        table, stop = tables + outer * n.per_outer, min(n.count, start + left)
        for i in range(start, stop):
            row = wrapped(index[i], n.size)
            if <uint64_t>row >= <uint64_t>n.size:
                return FAILED
            if plain and far:
                prefetch(table + wrapped(index[min(i + AHEAD, stop - 1)], n.size) * n.per_row)
            if plain or n.minor == 1:
                source = table + row * n.per_row
            else:
                source = table + row // n.minor * n.per_row + row % n.minor * n.per_minor
            for j in range(1 if plain else n.inner):
                memcpy(target, source + j * n.per_item, width)
                target += width
        left, start, outer = left - (stop - start), 0, outer + 1
        if outer == n.outer:
            tables, index, outer = tables + n.per_batch, index + n.count, 0
    return 0


cdef int gather(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    cdef Lookup n = (<Lookup*>sizes)[0]
    cdef int64_t total = n.batch * n.outer * n.count
    cdef int64_t first = total * part // parts, last = total * (part + 1) // parts
    if n.inner > 1 or n.minor > 1:
        if n.width == 4:
            return gather_rows(data, n, first, last, 4, False)
        if n.width == 8:
            return gather_rows(data, n, first, last, 8, False)
        return gather_rows(data, n, first, last, n.width, False)
    if n.width == 1:
        return gather_rows(data, n, first, last, 1, True)
    if n.width == 4:
        return gather_rows(data, n, first, last, 4, True)
    if n.width == 8:
        return gather_rows(data, n, first, last, 8, True)
    if n.width == 12:
        return gather_rows(data, n, first, last, 12, True)
    if n.width == 16:
        return gather_rows(data, n, first, last, 16, True)
    if n.width == 24:
        return gather_rows(data, n, first, last, 24, True)
    return gather_rows(data, n, first, last, n.width, True)


# The rows from `first` to `last` of one table, and all that is sent to that table.
cdef struct Share:
    const int64_t* index
    const char* rows
    int64_t first, last


cdef inline void combine(Total* target, const Number* source, Lookup* n) noexcept nogil:
    """One row into another. To `SET`, `Total` is char."""
    cdef int64_t j
    cdef Total old, new
    for j in range(n.inner):
        if Total is char:
            memcpy(target + j * n.width, <char*>source + j * n.per_item, n.width)
        elif n.mode == ADD:
            target[j] += <Total>source[j]
        else:
            old, new = target[j], <Total>source[j]
            old = (new if new > old else old) if n.mode == MAX else (new if new < old else old)
            target[j] = new if new != new else old


cdef inline bint has_runs(const int64_t* index, Lookup* n) noexcept nogil:
    cdef int64_t i, repeats = 0
    for i in range(AHEAD if n.count > AHEAD else 0):
        repeats += index[i] == index[i + 1]
    return 4 * repeats > 3 * AHEAD


cdef inline void add_runs(Total* table, const Number* tag, Share own, Lookup* n) noexcept nogil:
    """A row stays in registers while its index repeats, as sorted ones do."""
    cdef Total totals[NARROW]
    cdef int64_t j, index, i = 0
    cdef Total* row
    while i < n.count:
        index = own.index[i]
        row = table + wrapped(index, n.size) * n.inner
        for j in range(n.inner):
            totals[j] = row[j]
        while i < n.count and own.index[i] == index:
            for j in range(n.inner):
                totals[j] += <Total>(<Number*>(own.rows + i * n.per_row))[j]
            i += 1
        for j in range(n.inner):
            row[j] = totals[j]


cdef inline void combine_rows(Total* table, const Number* tag, Share own, Lookup* n) noexcept nogil:
    """`table` starts at the row `own.first`."""
    cdef int64_t targets[BATCH + AHEAD]
    cdef int64_t turns[BATCH + AHEAD]
    cdef int64_t i, j, row, found, start = 0, pitch = n.inner * (n.width if Total is char else 1)
    cdef int64_t lines = min((n.inner * n.width + LINE_BYTES - 1) // LINE_BYTES, MOST_LINES)
    if own.last - own.first == n.size and n.mode == ADD and n.inner <= NARROW and has_runs(own.index, n):
        add_runs(table, tag, own, n)
        return
    if own.last - own.first == n.size:
        for i in range(n.count):
            combine(table + wrapped(own.index[i], n.size) * pitch, <Number*>(own.rows + i * n.per_row), n)
        return
    while start < n.count:
        found = 0
        for i in range(start, min(start + BATCH, n.count)):
            row = wrapped(own.index[i], n.size) - own.first
            targets[found], turns[found] = row * pitch, i * n.per_row
            found += <uint64_t>row < <uint64_t>(own.last - own.first)
        memset(&targets[found], 0, AHEAD * sizeof(int64_t))
        memset(&turns[found], 0, AHEAD * sizeof(int64_t))
        for i in range(found):
            for j in range(lines):
                prefetch(<char*>(table + targets[i + AHEAD]) + j * LINE_BYTES)
                if lines > 1:  # the processor cannot foresee which rows are skipped
                    prefetch(own.rows + turns[i + AHEAD] + j * LINE_BYTES)
            combine(table + targets[i], <Number*>(own.rows + turns[i]), n)
        start += BATCH


cdef inline bint has_long_sums(const int64_t* index, Lookup* n) noexcept nogil:
    cdef uint8_t samples[BUCKETS]
    cdef int64_t i, bucket
    if n.count >= MANY_TERMS * n.size or n.count < MANY_SAMPLES * SAMPLING_STEP:
        return n.count >= MANY_TERMS * n.size
    memset(samples, 0, BUCKETS)
    for i in range(n.count // SAMPLING_STEP):
        bucket = wrapped(index[i * SAMPLING_STEP], n.size) % BUCKETS
        samples[bucket] += 1
        if samples[bucket] == MANY_SAMPLES:
            return True
    return False


cdef inline bint add_widely(float* table, Share own, Lookup* n) noexcept nogil:
    cdef int64_t i, count = (own.last - own.first) * n.inner
    cdef double* totals = <double*>malloc(count * sizeof(double))
    if totals == NULL:
        return False
    for i in range(count):
        totals[i] = table[i]
    combine_rows(totals, table, own, n)
    for i in range(count):
        table[i] = <float>totals[i]
    free(totals)
    return True


cdef inline void scatter_rows(
    Number* tag, char** data, Lookup n, int64_t first, int64_t last, Mode mode, int64_t inner, int64_t width
) noexcept nogil:
    """To the rows from `first` to `last`, counted through all tables."""
    cdef int64_t outer = first // n.size % n.outer, batch = first // n.size // n.outer
    cdef Share own = Share(NULL, NULL, first % n.size, 0)
    cdef char* table
    n.mode, n.inner, n.width = mode, inner, width
    while first < last:
        own.last, table = min(n.size, own.first + last - first), data[0] + first * inner * width
        own.index = <int64_t*>data[1] + batch * n.count
        own.rows = data[2] + batch * n.per_batch + outer * n.per_outer
        if mode == SET:
            combine_rows(table, tag, own, &n)
        elif not (Number is float and mode == ADD and has_long_sums(own.index, &n)
                  and add_widely(<float*>table, own, &n)):
            combine_rows(<Number*>table, tag, own, &n)
        first, own.first, outer = first + own.last - own.first, 0, outer + 1
        if outer == n.outer:
            batch, outer = batch + 1, 0


cdef inline void reduce_rows(Number* tag, char** data, Lookup n, int64_t first, int64_t last) noexcept nogil:
    if n.mode == ADD and n.inner == 1:
        scatter_rows(tag, data, n, first, last, ADD, 1, sizeof(Number))
    elif n.mode == ADD and n.inner == 3:
        scatter_rows(tag, data, n, first, last, ADD, 3, sizeof(Number))
    elif n.mode == ADD and n.inner == 4:
        scatter_rows(tag, data, n, first, last, ADD, 4, sizeof(Number))
    elif n.mode == ADD:
        scatter_rows(tag, data, n, first, last, ADD, n.inner, sizeof(Number))
    elif n.inner > 1:
        scatter_rows(tag, data, n, first, last, MAX if n.mode == MAX else MIN, n.inner, sizeof(Number))
    elif n.mode == MAX:
        scatter_rows(tag, data, n, first, last, MAX, 1, sizeof(Number))
    else:
        scatter_rows(tag, data, n, first, last, MIN, 1, sizeof(Number))


cdef inline void set_rows(int64_t* tag, char** data, Lookup n, int64_t first, int64_t last) noexcept nogil:
    if n.width == 4 and n.inner == 1:
        scatter_rows(tag, data, n, first, last, SET, 1, 4)
    elif n.width == 8 and n.inner == 1:
        scatter_rows(tag, data, n, first, last, SET, 1, 8)
    elif n.width == 4:
        scatter_rows(tag, data, n, first, last, SET, n.inner, 4)
    elif n.width == 8:
        scatter_rows(tag, data, n, first, last, SET, n.inner, 8)
    else:
        scatter_rows(tag, data, n, first, last, SET, n.inner, n.width)


cdef int scatter "scatter"(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    """Each part owns a range of the tables' rows, and writes what is sent there in order.

    Nothing is written to a batch unless all its indices are in range.
    """
    cdef Lookup n = (<Lookup*>sizes)[0]
    cdef int64_t i, span = n.outer * n.size, total = n.batch * span, outside = 0
    cdef int64_t first = total * part // parts, last = total * (part + 1) // parts
    cdef const int64_t* index = <int64_t*>data[1]
    for i in range(first // span * n.count, (last + span - 1) // span * n.count):
        # The sign bit is set by an index beyond either end.
        outside |= (index[i] + n.size) | (n.size - 1 - index[i])
    if outside < 0:
        return FAILED
    if n.mode == SET:
        set_rows(NULL, data, n, first, last)
    elif n.kind == c"f":
        reduce_rows(<float*>NULL, data, n, first, last)
    elif n.kind == c"d":
        reduce_rows(<double*>NULL, data, n, first, last)
    else:
        reduce_rows(<int64_t*>NULL, data, n, first, last)
    return 0


cdef int flat_index "flat_index"(
    char** data, const int64_t* sizes, int64_t part, int64_t parts
) noexcept nogil:
    """`sizes` holds the numbers of elements and axes, whether to wrap, and a size and stride for each."""
    cdef int64_t i, axis, size, step, turn, position, axes = sizes[1], outside = 0
    cdef int64_t* result = <int64_t*>data[axes]
    cdef const int64_t* index
    for axis in range(axes):
        index, size, step = <int64_t*>data[axis], sizes[3 + 2 * axis], sizes[4 + 2 * axis]
        turn = size * sizes[2]
        for i in range(sizes[0] * part // parts, sizes[0] * (part + 1) // parts):
            position = wrapped(index[i * step], turn)
            outside |= position | (size - 1 - position)
            result[i] = result[i] * size + position if axis else position
    return FAILED if outside < 0 else 0


cdef int iota "iota"(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    cdef int64_t* result = <int64_t*>data[0]
    cdef int64_t i
    for i in range(sizes[0] * part // parts, sizes[0] * (part + 1) // parts):
        result[i] = i
    return 0


ROUTINES = {
    "gather": PyCapsule_New(<void*>gather, NULL, NULL),
    "scatter": widest(scatter_variants),
    "flat_index": widest(flat_index_variants),
    "iota": widest(iota_variants),
}
