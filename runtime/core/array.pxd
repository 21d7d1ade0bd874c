cimport cython
from libc.stdint cimport int64_t

from .dtypes cimport DType
from .layout cimport Layout


@cython.final
cdef class Array:
    cdef readonly Layout layout
    cdef char* data
    cdef readonly object base
    cdef int64_t capacity
    cdef readonly bint shared
    cdef bint contested  # it is the copy that an update made because the original had other holders
    cdef double small[8]

    cpdef Array view(self, int64_t offset, Layout layout)
    cpdef object numpy(self)
    cpdef object item(self)
    cdef bint owns_buffer(self) noexcept


cpdef Array empty(Layout layout)
cpdef Array from_numpy(object array, bint shared)
cpdef Array from_scalar(object value, DType dtype)
