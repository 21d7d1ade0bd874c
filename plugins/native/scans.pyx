# cython: wraparound=False
"""Routines that walk along lines, carrying a state from each element to the next.

A step must wait for the one before it, so several lines are walked together: a strip of neighbours
in vectors, or else a few that overlap in the processor. Each is still computed in order.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

include "variants.pxi"

cdef extern from "runtime/scalar.h" nogil:
    """VARIANTS(scan) VARIANTS(running_log_sum)"""
    void* scan_variants[3]
    void* running_log_sum_variants[3]
    double rt_decay(double)
    double rt_log1p(double)

cdef enum:
    WIDEST = 1024
    TOGETHER = 4
    BATCH = 256

cdef enum Kind:
    SUM, PRODUCT, LAST_PRODUCT, OTHERS, RECURRENCE, BEST, LATEST_BEST, FIRST_BEST

ctypedef fused Number:
    float
    double
    int32_t
    int64_t

# The operands are (outer, size, inner), of the type with the letter `letter`. The last axis of each is
# contiguous; `blocks` and `steps` hold the strides of the inputs' other two. The best is the smallest
# if `flip` is -1.
cdef struct Scan:
    int64_t kind, letter, flip, outer, size, inner
    int64_t blocks[2]
    int64_t steps[2]


cdef inline Number turned(Number value, int64_t flip) noexcept nogil:
    """With `flip` -1, what reverses the order of numbers, and is its own inverse."""
    if Number is float or Number is double:
        return value * <Number>(1 + 2 * flip)
    else:
        return value ^ <Number>flip


cdef inline void walk(
    Kind kind, const Number* x, const Number* y, char* result, Scan* n, int64_t width, bint neighbours
) noexcept nogil:
    """`width` lines from `x`, and for a recurrence `y`."""
    cdef double totals[WIDEST]
    cdef Number states[WIDEST]
    cdef int64_t leaders[WIDEST]
    cdef Number value, best
    cdef int64_t i, j, at, leader, flip = n.flip, size = n.size, inner = n.inner
    cdef int64_t x_step = n.steps[0], x_gap = 1 if neighbours else n.blocks[0]
    cdef int64_t y_step = n.steps[1], y_gap = 1 if neighbours else n.blocks[1]
    for j in range(width):
        totals[j], states[j], leaders[j] = -0.0, PRODUCT <= kind <= OTHERS, 0
    for i in range(size):
        for j in range(width):
            value, at = x[i * x_step + j * x_gap], i * inner + j if neighbours else i + j * size
            if kind >= BEST:
                value = turned(value, flip)
                # NaN beats all. gcc vectorises these choices only when they are made one by one.
                if kind == FIRST_BEST:
                    leader = leaders[j] if value <= states[j] else i
                    leaders[j] = leader if states[j] == states[j] else leaders[j]
                else:
                    leaders[j] = i if (value >= states[j]) | (value != value) else leaders[j]
                best = value if value > states[j] else states[j]
                states[j] = (value if value != value else best) if i else value
            elif kind == SUM and Number is float:
                totals[j] += value
                states[j] = <Number>totals[j]
            elif kind == SUM:
                states[j] = states[j] + value if i else value
            elif kind == RECURRENCE:
                states[j] = value * states[j] + y[i * y_step + j * y_gap] if i else y[j * y_gap]
            else:
                if kind == OTHERS:
                    (<Number*>result)[at] = states[j]
                states[j] *= value
            if kind == LATEST_BEST:
                (<int64_t*>result)[at] = leaders[j]
            elif kind != FIRST_BEST and kind != LAST_PRODUCT and kind != OTHERS:
                (<Number*>result)[at] = turned(states[j], flip) if kind == BEST else states[j]
    for j in range(width):
        if kind == FIRST_BEST:
            (<int64_t*>result)[j] = leaders[j]
        elif kind == LAST_PRODUCT:
            (<Number*>result)[j] = states[j]
        states[j] = 1
    # The product of the others is that of those before, times that of those after.
    for i in range(size - 1 if kind == OTHERS else -1, -1, -1):
        for j in range(width):
            (<Number*>result)[i * inner + j if neighbours else i + j * size] *= states[j]
            states[j] *= x[i * x_step + j * x_gap]


cdef inline int walk_short_lines(
    Kind kind, const Number* x, const Number* y, char* result, Scan n, int64_t count, int64_t size
) noexcept nogil:
    """Contiguous lines of a constant size unroll, and the loop over them vectorises."""
    cdef int64_t line
    n.size, n.inner, n.steps[0], n.steps[1] = size, 1, 1, 1
    for line in range(count):
        walk(kind, x + line * size, y + line * size, result + line * line_bytes(kind, x, size), &n, 1, True)
    return 0


cdef inline int64_t line_bytes(Kind kind, const Number* x, int64_t size) noexcept nogil:
    """Of the result for one line."""
    cdef int64_t itemsize = 8 if kind == LATEST_BEST or kind == FIRST_BEST else sizeof(Number)
    return itemsize * (1 if kind == FIRST_BEST or kind == LAST_PRODUCT else size)


cdef inline int walk_lines(
    Kind kind, const Number* x, char** data, Scan n, int64_t part, int64_t parts
) noexcept nogil:
    cdef const Number* y = <Number*>data[kind == RECURRENCE]
    cdef int64_t strips = max((n.inner + WIDEST - 1) // WIDEST, min(n.inner // 64, parts // n.outer))
    cdef int64_t strip = n.outer * strips * part // parts, last = n.outer * strips * (part + 1) // parts
    cdef int64_t block, start = 0, width = n.inner
    cdef bint packed = n.inner == n.steps[0] == n.steps[1] == 1 and n.blocks[0] == n.blocks[1] == n.size
    cdef const Number* xs
    cdef const Number* ys
    cdef char* result
    while strip < last:
        block = strip
        if strips > 1:
            block, start = strip // strips, strip % strips * n.inner // strips
            width = (strip % strips + 1) * n.inner // strips - start
        xs, ys = x + block * n.blocks[0] + start, y + block * n.blocks[1] + start
        result = data[1 + (kind == RECURRENCE)] + block * n.inner * line_bytes(kind, x, n.size)
        result += start * line_bytes(kind, x, 1)
        if packed and n.size == 2:
            return walk_short_lines(kind, xs, ys, result, n, last - strip, 2)
        if packed and n.size == 3:
            return walk_short_lines(kind, xs, ys, result, n, last - strip, 3)
        if packed and n.size == 4:
            return walk_short_lines(kind, xs, ys, result, n, last - strip, 4)
        strip += 1
        if n.inner == 1 and strip + TOGETHER - 1 <= last:
            walk(kind, xs, ys, result, &n, TOGETHER, False)
            strip += TOGETHER - 1
        # At a constant width, the state stays in registers.
        elif width == 1:
            walk(kind, xs, ys, result, &n, 1, True)
        elif width == 2:
            walk(kind, xs, ys, result, &n, 2, True)
        elif width == 3:
            walk(kind, xs, ys, result, &n, 3, True)
        elif width == 4:
            walk(kind, xs, ys, result, &n, 4, True)
        else:
            walk(kind, xs, ys, result, &n, width, True)
    return 0


cdef inline void scan_numbers(
    const Number* x, char** data, Scan n, int64_t part, int64_t parts
) noexcept nogil:
    if n.kind == SUM:
        walk_lines(SUM, x, data, n, part, parts)
    elif n.kind == BEST:
        walk_lines(BEST, x, data, n, part, parts)
    elif n.kind == LATEST_BEST:
        walk_lines(LATEST_BEST, x, data, n, part, parts)
    elif n.kind == FIRST_BEST:
        walk_lines(FIRST_BEST, x, data, n, part, parts)
    elif Number is float or Number is double:
        if n.kind == PRODUCT:
            walk_lines(PRODUCT, x, data, n, part, parts)
        elif n.kind == LAST_PRODUCT:
            walk_lines(LAST_PRODUCT, x, data, n, part, parts)
        elif n.kind == OTHERS:
            walk_lines(OTHERS, x, data, n, part, parts)
        else:
            walk_lines(RECURRENCE, x, data, n, part, parts)


cdef int scan "scan"(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    cdef Scan n = (<Scan*>sizes)[0]
    if n.letter == c"f":
        scan_numbers(<float*>data[0], data, n, part, parts)
    elif n.letter == c"d":
        scan_numbers(<double*>data[0], data, n, part, parts)
    elif n.letter == c"i":
        scan_numbers(<int32_t*>data[0], data, n, part, parts)
    else:
        scan_numbers(<int64_t*>data[0], data, n, part, parts)
    return 0


cdef inline void log_sums(const Number* x, Number* result, int64_t count, int64_t size) noexcept nogil:
    """A total is its largest term times 1 + `rest`. Only those two are carried along a line."""
    cdef double peaks[BATCH]
    cdef double factors[BATCH]
    cdef double rests[BATCH]
    cdef double value, peak = 0, rest = 0
    cdef int64_t i, length, place, offset = 0
    while count:
        length, place = min(count, BATCH), offset
        for i in range(length):
            value, peak = x[i], peak if place else -INFINITY
            factors[i], peak = peak, value if value > peak else peak
            peaks[i], place = peak, place + 1 if place + 1 < size else 0
        for i in range(length):
            value = rt_decay(0 if x[i] == factors[i] else x[i] - factors[i])
            rests[i], factors[i] = value, value if x[i] > factors[i] else 1
        for i in range(length):
            rests[i] = rest = factors[i] * (rest if offset else 0) + rests[i]
            offset = offset + 1 if offset + 1 < size else 0
        for i in range(length):
            result[i] = <Number>(peaks[i] + rt_log1p(rests[i]))
        x, result, count = x + length, result + length, count - length


cdef int running_log_sum "running_log_sum"(
    char** data, const int64_t* sizes, int64_t part, int64_t parts
) noexcept nogil:
    """`sizes` holds the letter of the type, and the number and the length of contiguous lines."""
    cdef int64_t first = sizes[1] * part // parts * sizes[2], last = sizes[1] * (part + 1) // parts * sizes[2]
    if sizes[0] == c"f":
        log_sums(<float*>data[0] + first, <float*>data[1] + first, last - first, sizes[2])
    else:
        log_sums(<double*>data[0] + first, <double*>data[1] + first, last - first, sizes[2])
    return 0


KINDS = {
    "sum": SUM, "product": PRODUCT, "last_product": LAST_PRODUCT, "others": OTHERS,
    "recurrence": RECURRENCE, "best": BEST, "latest_best": LATEST_BEST, "first_best": FIRST_BEST,
}
ROUTINES = {"scan": widest(scan_variants), "running_log_sum": widest(running_log_sum_variants)}
