cdef enum:
    BOOL, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64
    FLOAT16, BFLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128

cdef enum:
    BOOLEAN, INTEGER, REAL, COMPLEX


cdef class DType:
    cdef readonly str name
    cdef readonly str char
    cdef readonly str kind
    cdef readonly int itemsize
    cdef readonly bint is_half
    cdef int code
    cdef int category
    cdef object _numpy


cpdef DType as_dtype(object value)
cpdef bint casts_safely(DType source, DType target) noexcept
cpdef DType promote_types(DType first, DType second)
cpdef DType promote_weak(DType strong, DType weak)
cpdef DType widened(DType dtype)
