# cython: wraparound=False
"""The roots of sums of squares. Only where a sum left the range is its vector read again."""

from libc.math cimport INFINITY, ldexp, sqrt
from libc.stdint cimport int64_t

ctypedef fused real:
    float
    double

cdef enum:
    RUN = 128  # sums that are checked together, and terms that are added in order

cdef struct Axis:
    int64_t size, stride

# The kept axes of the vectors follow, and then the summed ones.
cdef struct Sizes:
    int64_t itemsize, least, shift, count, kept, summed


cdef double scaled_squares(real* x, Axis axis, const Axis* rest, int64_t rank, double scale) noexcept nogil:
    """The sum along `axis` and `rank` further axes."""
    cdef int64_t i, half = axis.size // 2
    cdef double term, total = 0
    if axis.size > RUN:
        total = scaled_squares(x, Axis(half, axis.stride), rest, rank, scale)
        axis.size -= half
        return total + scaled_squares(x + half * axis.stride, axis, rest, rank, scale)
    for i in range(axis.size):
        if rank:
            total += scaled_squares(x + i * axis.stride, rest[0], rest + 1, rank - 1, scale)
        else:
            term = x[i * axis.stride] * scale
            total += term * term
    return total


cdef double scaled_length(real* x, const Sizes* n, int64_t index, double scale) noexcept nogil:
    cdef const Axis* axes = <const Axis*>(n + 1)
    cdef int64_t i
    for i in range(n.kept - 1, -1, -1):
        x += index % axes[i].size * axes[i].stride
        index //= axes[i].size
    return sqrt(scaled_squares(x, Axis(1, 0), axes + n.kept, n.summed, scale)) / scale


cdef void take_roots(real* x, char** data, const Sizes* n, int64_t first, int64_t last) noexcept nogil:
    cdef real* squares = <real*>data[1]
    cdef real* out = <real*>data[2]
    cdef real least = <real>ldexp(1, -n.least), most = <real>INFINITY
    cdef double up = ldexp(1, n.shift)
    cdef int64_t i, stop
    cdef real outside
    while first < last:
        stop, outside = min(first + RUN, last), 0
        for i in range(first, stop):
            out[i] = <real>sqrt(squares[i])
            outside = <real>1 if (squares[i] < least) | (squares[i] == most) else outside
        for i in range(first, stop if outside else first):
            if squares[i] < least or squares[i] == most:
                out[i] = <real>scaled_length(x, n, i, up if squares[i] < least else 1 / up)
        first = stop


cdef api int roots(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    cdef const Sizes* n = <const Sizes*>sizes
    cdef int64_t first = n.count * part // parts, last = n.count * (part + 1) // parts
    if n.itemsize == sizeof(float):
        take_roots(<float*>data[0], data, n, first, last)
    else:
        take_roots(<double*>data[0], data, n, first, last)
    return 0
