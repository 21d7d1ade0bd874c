"""NumPy's own loops around LAPACK, called without its Python, which would widen float32."""

cimport numpy as cnp
from libc.math cimport isfinite
from libc.stdint cimport int64_t

from runtime.plugin.abi cimport RT_BAD_VALUE
from runtime.plugin.stacks cimport Stack

cdef extern from "<fenv.h>" nogil:
    int FE_INVALID
    int feclearexcept(int)
    int fetestexcept(int)

cnp.import_array()
cnp.import_ufunc()

ctypedef void (*gufunc_loop)(char**, const int64_t*, const int64_t*, void*) noexcept nogil

ctypedef fused real:
    float
    double

cdef struct Arguments:
    gufunc_loop loop
    void* data
    int64_t operands
    int64_t item, parts  # a complex number is two parts of `item` bytes
    int64_t rows, columns  # of the first operand
    int64_t width  # of the last input


def entry(cnp.ufunc gufunc, str letter):
    """The addresses of the loop for inputs of that type, and of its data; or None."""
    cdef Py_ssize_t i = "".join([types[0] for types in (<object>gufunc).types]).find(letter)
    if i < 0:
        return None
    return <int64_t><void*>gufunc.functions[i], <int64_t>gufunc.data[i] if gufunc.data != NULL else 0


cdef bint all_finite(real* a, int64_t rows, int64_t columns, const int64_t* steps) noexcept nogil:
    cdef int64_t i, j
    for i in range(rows):
        for j in range(columns):
            if not isfinite((<real*>(<char*>a + i * steps[0] + j * steps[1]))[0]):
                return False
    return True


cdef api int for_each(char** data, int64_t count, const int64_t* strides, void* context) noexcept nogil:
    """Gives up on what LAPACK cannot take, and when it does not converge."""
    cdef const Arguments* arguments = <Arguments*>(<Stack*>context).arguments
    cdef int64_t i, m = arguments.rows, n = arguments.columns
    cdef const int64_t* steps = strides + arguments.operands
    cdef bint narrow = arguments.item == sizeof(float)
    cdef char* a
    for i in range(count * arguments.parts):
        a = data[0] + i % count * strides[0] + i // count * arguments.item
        if not (all_finite(<float*>a, m, n, steps) if narrow else all_finite(<double*>a, m, n, steps)):
            return RT_BAD_VALUE
    cdef int64_t sizes[4]
    sizes[:] = [count, m, arguments.width, min(m, n)]
    feclearexcept(FE_INVALID)  # which is how the loops report a failure
    arguments.loop(data, sizes, strides, arguments.data)
    return RT_BAD_VALUE if fetestexcept(FE_INVALID) else 0
