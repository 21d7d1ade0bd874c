from libc.stdint cimport int64_t

from .abi cimport rt_loop


cdef class Loop:
    cdef readonly tuple inputs
    cdef readonly tuple outputs
    cdef readonly object expression
    cdef readonly int64_t cost
    cdef rt_loop function
    cdef void* context
    cdef object owner

    cpdef Loop with_attributes(self, dict attrs)
    cpdef Loop with_context(self, bytes context)
