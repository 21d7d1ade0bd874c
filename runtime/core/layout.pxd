from libc.stdint cimport int64_t

from .dtypes cimport DType

cdef enum:
    MAX_RANK = 64


cdef class Spec:
    cdef readonly tuple shape
    cdef readonly DType dtype


cdef class Layout(Spec):
    cdef readonly tuple strides
    cdef readonly str device
    cdef readonly int64_t size
    cdef readonly bint contiguous
    cdef readonly bint dense


cpdef Spec make_spec(tuple shape, DType dtype)
cpdef tuple contiguous_strides(tuple shape)
cpdef Layout make_layout(DType dtype, tuple shape, tuple strides=*, str device=*)
cpdef tuple broadcast_strides(tuple shape, tuple strides, tuple target)
cpdef list nest(tuple shape, list strides, list itemsizes)
