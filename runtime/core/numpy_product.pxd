from libc.stdint cimport int64_t

from .abi cimport rt_product
from .dtypes cimport DType

ctypedef void (*ufunc_function)(char**, const int64_t*, const int64_t*, void*) noexcept nogil

cdef struct Entry:
    ufunc_function function
    void* data

cdef struct NumpyLoops:
    Entry matmul
    Entry add
    int64_t itemsize
    bint has_blas

cdef struct ProductContext:
    # Any product loop can read this as an rt_product; only `numpy_product` reads further.
    rt_product product
    const NumpyLoops* numpy


cdef const NumpyLoops* numpy_loops(DType dtype) except NULL
cdef int64_t numpy_workspace(const ProductContext* context) noexcept nogil
cdef int numpy_product(char** data, int64_t count, const int64_t* strides, void* context) noexcept nogil
cdef void deposit(
    const NumpyLoops* numpy, char* target, int64_t target_stride, char* source, int64_t source_stride,
    int64_t count, bint add,
) noexcept nogil
