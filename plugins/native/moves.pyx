# cython: wraparound=False
"""Routines that gather, scatter and scan. Each splits its work so that the parts share no output."""

from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

cdef enum:
    FAILED = 1
    # With this many terms to a target on average, float32 is summed in float64.
    MANY_TERMS = 64

cdef enum Mode:
    SET, ADD, MAX, MIN

ctypedef fused Word:
    uint8_t
    uint32_t
    uint64_t

ctypedef fused Real:
    float
    double

ctypedef fused Number:
    float
    double
    int64_t

# The table is (batch, outer, size, inner), the index (batch, count) and the rows (batch, outer,
# count, inner). `inner` counts items of the type with the letter `kind`.
cdef struct Lookup:
    int64_t kind, batch, outer, size, count, inner, mode

# The operands are (outer, size, inner).
cdef struct Scan:
    int64_t kind, outer, size, inner


cdef inline int64_t wrapped(int64_t index, int64_t size) noexcept nogil:
    return index + size if index < 0 else index


cdef inline int gather_rows(
    Word* table, const int64_t* index, Word* rows, int64_t count, int64_t size, int64_t inner
) noexcept nogil:
    cdef int64_t i, j, row
    for i in range(count):
        row = wrapped(index[i], size)
        if <uint64_t>row >= <uint64_t>size:
            return FAILED
        if inner > 4:
            memcpy(rows + i * inner, table + row * inner, inner * sizeof(Word))
        else:
            for j in range(inner):
                rows[i * inner + j] = table[row * inner + j]
    return 0


cdef int gather_words(
    Word* table, const int64_t* index, Word* rows, Lookup n, int64_t first, int64_t last
) noexcept nogil:
    cdef int64_t count, start = first % n.count, block = first // n.count
    cdef int64_t batch = block // n.outer, outer = block % n.outer
    cdef int status = 0
    cdef Word* source
    cdef const int64_t* chosen
    while first < last and not status:
        count = min(n.count - start, last - first)
        source, chosen = table + block * n.size * n.inner, index + batch * n.count + start
        # A constant width lets the compiler unroll the commonest rows: numbers and points in space.
        if n.inner == 1:
            status = gather_rows(source, chosen, rows + first, count, n.size, 1)
        elif n.inner == 3:
            status = gather_rows(source, chosen, rows + first * 3, count, n.size, 3)
        else:
            status = gather_rows(source, chosen, rows + first * n.inner, count, n.size, n.inner)
        first, start, block, outer = first + count, 0, block + 1, outer + 1
        if outer == n.outer:
            batch, outer = batch + 1, 0
    return status


cdef api int gather(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    cdef Lookup n = (<Lookup*>sizes)[0]
    cdef int64_t total = n.batch * n.outer * n.count
    cdef int64_t first = total * part // parts, last = total * (part + 1) // parts
    cdef const int64_t* index = <int64_t*>data[1]
    if n.kind == c"L":
        return gather_words(<uint64_t*>data[0], index, <uint64_t*>data[2], n, first, last)
    if n.kind == c"I":
        return gather_words(<uint32_t*>data[0], index, <uint32_t*>data[2], n, first, last)
    return gather_words(<uint8_t*>data[0], index, <uint8_t*>data[2], n, first, last)


cdef inline void add_rows(
    Number* table, const int64_t* index, Number* rows, int64_t count, int64_t size, int64_t inner
) noexcept nogil:
    cdef int64_t i, j
    cdef Number* target
    for i in range(count):
        target = table + wrapped(index[i], size) * inner
        for j in range(inner):
            target[j] += rows[i * inner + j]


cdef bint add_widely(float* table, const int64_t* index, float* rows, Lookup n) noexcept nogil:
    cdef double* totals = <double*>malloc(n.size * n.inner * sizeof(double))
    cdef double* target
    cdef int64_t i, j
    if totals == NULL:
        return False
    for i in range(n.size * n.inner):
        totals[i] = table[i]
    for i in range(n.count):
        target = totals + wrapped(index[i], n.size) * n.inner
        if n.inner == 1:
            target[0] += rows[i]
        elif n.inner == 3:
            for j in range(3):
                target[j] += rows[i * 3 + j]
        else:
            for j in range(n.inner):
                target[j] += rows[i * n.inner + j]
    for i in range(n.size * n.inner):
        table[i] = <float>totals[i]
    free(totals)
    return True


cdef void combine_rows(Number* table, const int64_t* index, Number* rows, Lookup n) noexcept nogil:
    cdef int64_t i, j
    cdef Number* target
    cdef Number old, new
    if Number is float:
        if n.mode == ADD and n.count >= MANY_TERMS * min(n.size, 4096) and n.count >= n.size:
            if add_widely(table, index, rows, n):
                return
    if n.mode == ADD and n.inner == 1:
        add_rows(table, index, rows, n.count, n.size, 1)
    elif n.mode == ADD and n.inner == 3:
        add_rows(table, index, rows, n.count, n.size, 3)
    elif n.mode == ADD:
        add_rows(table, index, rows, n.count, n.size, n.inner)
    else:
        for i in range(n.count):
            target = table + wrapped(index[i], n.size) * n.inner
            for j in range(n.inner):
                old, new = target[j], rows[i * n.inner + j]
                target[j] = new if (new > old if n.mode == MAX else new < old) or new != new else old


cdef void set_rows(Word* table, const int64_t* index, Word* rows, Lookup n) noexcept nogil:
    cdef int64_t i
    if n.inner == 1:
        for i in range(n.count):
            table[wrapped(index[i], n.size)] = rows[i]
    else:
        for i in range(n.count):
            memcpy(table + wrapped(index[i], n.size) * n.inner, rows + i * n.inner, n.inner * sizeof(Word))


cdef api int scatter(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    """Rows are written in order, by one thread, and only if all indices are in range."""
    cdef Lookup n = (<Lookup*>sizes)[0]
    cdef int64_t i, table, rows
    cdef const int64_t* index = <int64_t*>data[1]
    cdef uint64_t outside = 0
    for i in range(n.batch * n.count):
        # The sign bit is set by an index beyond either end.
        outside |= <uint64_t>((index[i] + n.size) | (n.size - 1 - index[i]))
    if outside >> 63:
        return FAILED
    for i in range(n.batch * n.outer):
        if i and i % n.outer == 0:
            index += n.count
        table, rows = i * n.size * n.inner, i * n.count * n.inner
        if n.kind == c"f":
            combine_rows(<float*>data[0] + table, index, <float*>data[2] + rows, n)
        elif n.kind == c"d":
            combine_rows(<double*>data[0] + table, index, <double*>data[2] + rows, n)
        elif n.kind == c"l":
            combine_rows(<int64_t*>data[0] + table, index, <int64_t*>data[2] + rows, n)
        elif n.kind == c"L":
            set_rows(<uint64_t*>data[0] + table, index, <uint64_t*>data[2] + rows, n)
        elif n.kind == c"I":
            set_rows(<uint32_t*>data[0] + table, index, <uint32_t*>data[2] + rows, n)
        else:
            set_rows(<uint8_t*>data[0] + table, index, <uint8_t*>data[2] + rows, n)
    return 0


cdef api int flat_index(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    """`sizes` holds the number of elements and of axes, whether indices wrap, and each axis's size."""
    cdef int64_t i, axis, size, position, axes = sizes[1]
    cdef int64_t* result = <int64_t*>data[axes]
    cdef const int64_t* index
    cdef bint wrap = sizes[2]
    for axis in range(axes):
        index, size = <int64_t*>data[axis], sizes[3 + axis]
        for i in range(sizes[0] * part // parts, sizes[0] * (part + 1) // parts):
            position = wrapped(index[i], size) if wrap else index[i]
            if <uint64_t>position >= <uint64_t>size:
                return FAILED
            result[i] = result[i] * size + position if axis else position
    return 0


cdef api int iota(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    cdef int64_t* result = <int64_t*>data[0]
    cdef int64_t i
    for i in range(sizes[0] * part // parts, sizes[0] * (part + 1) // parts):
        result[i] = i
    return 0


cdef void running_sum(Number* terms, Number* result, Scan n) noexcept nogil:
    """Floats are summed in float64, a strip of columns at a time."""
    cdef double totals[512]
    cdef double total
    cdef int64_t i, j, width, start = 0
    if Number is int64_t:
        memcpy(result, terms, n.inner * sizeof(Number))
        if n.inner == 1:
            start = terms[0]
            for i in range(1, n.size):
                start += terms[i]
                result[i] = start
        else:
            for i in range(n.inner, n.size * n.inner):
                result[i] = result[i - n.inner] + terms[i]
    elif n.inner == 1:
        total = -0.0
        for i in range(n.size):
            total += terms[i]
            result[i] = <Number>total
    else:
        while start < n.inner:
            width = min(512, n.inner - start)
            for j in range(width):
                totals[j] = -0.0
            for i in range(n.size):
                for j in range(width):
                    totals[j] += terms[i * n.inner + start + j]
                    result[i * n.inner + start + j] = <Number>totals[j]
            start += width


cdef api int cumulative_sum(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    cdef Scan n = (<Scan*>sizes)[0]
    cdef int64_t block, start
    for block in range(n.outer * part // parts, n.outer * (part + 1) // parts):
        start = block * n.size * n.inner
        if n.kind == c"f":
            running_sum(<float*>data[0] + start, <float*>data[1] + start, n)
        elif n.kind == c"d":
            running_sum(<double*>data[0] + start, <double*>data[1] + start, n)
        else:
            running_sum(<int64_t*>data[0] + start, <int64_t*>data[1] + start, n)
    return 0


cdef void running_product(Real* factors, Real* result, Scan n) noexcept nogil:
    cdef int64_t i
    cdef Real product = 1
    if n.inner == 1:
        for i in range(n.size):
            product *= factors[i]
            result[i] = product
    else:
        memcpy(result, factors, n.inner * sizeof(Real))
        for i in range(n.inner, n.size * n.inner):
            result[i] = result[i - n.inner] * factors[i]


cdef api int cumulative_prod(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    cdef Scan n = (<Scan*>sizes)[0]
    cdef int64_t block, start
    for block in range(n.outer * part // parts, n.outer * (part + 1) // parts):
        start = block * n.size * n.inner
        if n.kind == c"f":
            running_product(<float*>data[0] + start, <float*>data[1] + start, n)
        else:
            running_product(<double*>data[0] + start, <double*>data[1] + start, n)
    return 0


cdef void whole_product(Real* factors, Real* result, Scan n) noexcept nogil:
    cdef int64_t i, j
    cdef Real product = 1
    if n.inner == 1:
        for i in range(n.size):
            product *= factors[i]
        result[0] = product
    else:
        for j in range(n.inner):
            result[j] = 1
        for i in range(n.size):
            for j in range(n.inner):
                result[j] *= factors[i * n.inner + j]


cdef api int prod(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    cdef Scan n = (<Scan*>sizes)[0]
    cdef int64_t block, at
    for block in range(n.outer * part // parts, n.outer * (part + 1) // parts):
        at = block * n.inner
        if n.kind == c"f":
            whole_product(<float*>data[0] + at * n.size, <float*>data[1] + at, n)
        else:
            whole_product(<double*>data[0] + at * n.size, <double*>data[1] + at, n)
    return 0


cdef void recur(Real* factors, Real* terms, Real* result, Scan n) noexcept nogil:
    cdef int64_t i
    cdef Real state = terms[0]
    memcpy(result, terms, n.inner * sizeof(Real))
    if n.inner == 1:
        for i in range(1, n.size):
            state = factors[i] * state + terms[i]
            result[i] = state
    else:
        for i in range(n.inner, n.size * n.inner):
            result[i] = factors[i] * result[i - n.inner] + terms[i]


cdef api int recurrence(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    cdef Scan n = (<Scan*>sizes)[0]
    cdef int64_t block, at
    for block in range(n.outer * part // parts, n.outer * (part + 1) // parts):
        at = block * n.size * n.inner
        if n.kind == c"f":
            recur(<float*>data[0] + at, <float*>data[1] + at, <float*>data[2] + at, n)
        else:
            recur(<double*>data[0] + at, <double*>data[1] + at, <double*>data[2] + at, n)
    return 0


cdef void best_places(Real* x, int64_t* places, Scan n, Real sign) noexcept nogil:
    """A tie goes to the later element, and NaN beats all."""
    cdef int64_t i, j, place = 0
    cdef Real value, best = sign * x[0]
    cdef bint leads
    for j in range(n.inner):
        places[j] = 0
    for i in range(1, n.size):
        for j in range(n.inner):
            if n.inner > 1:
                place = places[(i - 1) * n.inner + j]
                best = sign * x[place * n.inner + j]
            value = sign * x[i * n.inner + j]
            leads = not value < best and (best == best or value != value)
            place, best = i if leads else place, value if leads else best
            places[i * n.inner + j] = place


cdef api int running_best(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    cdef Scan n = (<Scan*>sizes)[0]
    cdef int64_t block, at, sign = sizes[4]
    for block in range(n.outer * part // parts, n.outer * (part + 1) // parts):
        at = block * n.size * n.inner
        if n.kind == c"f":
            best_places(<float*>data[0] + at, <int64_t*>data[1] + at, n, <float>sign)
        else:
            best_places(<double*>data[0] + at, <int64_t*>data[1] + at, n, <double>sign)
    return 0
