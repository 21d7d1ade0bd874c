# cython: wraparound=False
"""Softmax, spread and the normalizations along contiguous rows, a batch of rows at a time, in L1.

They serve the usual case. For a row that is not finite or may overflow, they leave the call to the ops
that they stand in for.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from runtime.plugin.abi cimport RT_BAD_VALUE

include "variants.pxi"

cdef extern from "runtime/scalar.h" nogil:
    """VARIANTS(normalize)"""
    void* normalize_variants[3]
    float rt_decay_32(float)
    float rt_log1p_32(float)
    double rt_decay(double)
    double rt_log1p(double)
    double rt_sqrt(double)
    void __builtin_prefetch(const void*, int, int)

cdef enum:
    LANES = 16
    LONGEST = 4096  # elements of a row; more would not add up accurately in sequence
    BATCH = 1024
    CHUNK = 256

cdef enum Kind:
    SOFTMAX, LOG_SOFTMAX, LOG_SUM, SPREAD, STANDARDIZE, UNIT_SQUARES

ctypedef fused Real:
    float
    double

cdef struct Rows:
    int64_t kind, letter, count, size


cdef inline Real joined(Real a, Real b, bint largest) noexcept nogil:
    return (a if a > b else b) if largest else a + b


cdef inline Real folded(const Real* x, int64_t size, bint largest) noexcept nogil:
    """The sum or the largest element, in an order that depends on the size alone."""
    cdef Real lanes[LANES]
    cdef Real result = x[0]
    cdef int64_t i, j, whole = size // LANES * LANES
    if whole:
        memcpy(lanes, x, sizeof(lanes))
        for i in range(1, size // LANES):
            for j in range(LANES):
                lanes[j] = joined(lanes[j], x[i * LANES + j], largest)
        for j in range(LANES // 2):
            lanes[j] = joined(lanes[j], lanes[j + LANES // 2], largest)
        for j in range(LANES // 4):
            lanes[j] = joined(lanes[j], lanes[j + LANES // 4], largest)
        result = joined(joined(lanes[0], lanes[2], largest), joined(lanes[1], lanes[3], largest), largest)
    for i in range(max(whole, 1), size):
        result = joined(result, x[i], largest)
    return result


cdef inline void fetch(const Real* x, int64_t start, int64_t stop) noexcept nogil:
    """Keep memory busy during the arithmetic. An address outside an array does no harm."""
    while start < stop:
        __builtin_prefetch(x + start, 0, 2)
        start += 64 // sizeof(Real)


cdef inline void affine(Real* result, const Real* x, int64_t size, Real shift, Real scale) noexcept nogil:
    cdef int64_t i
    for i in range(size):
        result[i] = (x[i] - shift) * scale


cdef inline bint exponentiate(
    Kind kind, const Real* x, Real* result, int64_t count, int64_t size
) noexcept nogil:
    """Whether all went well. The exponentials of a whole batch make one run, however short its rows."""
    cdef Real terms[LONGEST]
    cdef Real peaks[BATCH]
    cdef Real totals[BATCH]
    cdef Real gap, term
    cdef int64_t row, i, stop, start = 0
    cdef int32_t ties
    cdef bint usual = True
    for row in range(count):
        peaks[row], ties = folded(x + row * size, size, True), -1
        for i in range(row * size, (row + 1) * size):
            terms[i] = gap = x[i] - peaks[row]
            ties += kind != SOFTMAX and gap == 0
        totals[row] = 0 if kind == SOFTMAX else ties
    while start < count * size:
        stop = min(start + CHUNK, count * size)
        fetch(x + count * size, start, stop)
        fetch(result, start, start if kind == LOG_SUM else stop)
        for i in range(start, stop):
            term = rt_decay_32(terms[i]) if Real is float else rt_decay(terms[i])
            # Without the 1 that would swamp them, the others keep their digits for log1p.
            terms[i] = 0 if kind != SOFTMAX and terms[i] == 0 else term
        start = stop
    for row in range(count):
        totals[row] += folded(&terms[row * size], size, False)
        usual &= totals[row] >= 0
    for row in range(count):
        if kind == SOFTMAX:
            totals[row] = 1 / totals[row]
        else:
            totals[row] = rt_log1p_32(totals[row]) if Real is float else rt_log1p(totals[row])
    for row in range(count):
        if kind == LOG_SUM:
            result[row] = peaks[row] + totals[row]
            continue
        for i in range(row * size, (row + 1) * size):
            result[i] = terms[i] * totals[row] if kind == SOFTMAX else x[i] - peaks[row] - totals[row]
    return usual


cdef inline bint rescale(Kind kind, const Real* x, Real* result, Real eps, int64_t size) noexcept nogil:
    """Whether all went well for one row."""
    cdef Real squares[LONGEST]
    cdef Real* shifted = &squares[0] if kind == SPREAD else result
    cdef Real mean = 0, total, scale, one = 1
    cdef int64_t i
    if kind != UNIT_SQUARES:
        affine(shifted, x, size, x[0], one)
        x, mean = shifted, folded(shifted, size, False) / size
    for i in range(size):
        squares[i] = (x[i] - mean) * (x[i] - mean)
    total = folded(&squares[0], size, False)
    if kind == SPREAD:
        result[0] = <Real>rt_sqrt(total)
        return 1e-24 < total < INFINITY  # or squares may have underflowed
    scale = <Real>(1 / rt_sqrt(total / size + eps))
    affine(result, x, size, mean, scale)
    return scale > 0


cdef inline bint run(Kind kind, const Real* x, char** data, Rows n, int64_t row, int64_t last) noexcept nogil:
    cdef Real* result = <Real*>data[1 + (kind >= STANDARDIZE)]
    cdef Real eps = (<Real*>data[1])[0] if kind >= STANDARDIZE else 0
    cdef int64_t count = max(1, BATCH // n.size) if kind < SPREAD else 1
    cdef int64_t width = 1 if kind == LOG_SUM or kind == SPREAD else n.size
    cdef bint usual = True
    while row < last and usual:
        if kind >= SPREAD:
            usual = rescale(kind, x + row * n.size, result + row * width, eps, n.size)
        else:
            usual = exponentiate(kind, x + row * n.size, result + row * width, min(count, last - row), n.size)
        row += count
    return usual


cdef inline bint run_kind(const Real* x, char** data, Rows n, int64_t first, int64_t last) noexcept nogil:
    if n.kind == SOFTMAX:
        return run(SOFTMAX, x, data, n, first, last)
    if n.kind == SPREAD:
        return run(SPREAD, x, data, n, first, last)
    if n.kind < SPREAD:
        return run(LOG_SUM if n.kind == LOG_SUM else LOG_SOFTMAX, x, data, n, first, last)
    return run(STANDARDIZE if n.kind == STANDARDIZE else UNIT_SQUARES, x, data, n, first, last)


cdef int normalize "normalize"(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    cdef Rows n = (<Rows*>sizes)[0]
    cdef int64_t first = n.count * part // parts, last = n.count * (part + 1) // parts
    if n.letter == c"f":
        return 0 if run_kind(<float*>data[0], data, n, first, last) else RT_BAD_VALUE
    return 0 if run_kind(<double*>data[0], data, n, first, last) else RT_BAD_VALUE


KINDS = {
    "softmax": SOFTMAX, "log_softmax": LOG_SOFTMAX, "log_sum": LOG_SUM, "spread": SPREAD,
    "standardize": STANDARDIZE, "unit_squares": UNIT_SQUARES,
}
LONGEST_ROW = LONGEST
ROUTINE = widest(normalize_variants)
