from .array cimport Array
from .tensor cimport Tensor


cdef class Plan:
    cdef object op
    cdef tuple layouts
    cdef dict attrs
    cdef Py_hash_t hash
    cdef tuple dtypes
    cdef bint needs_casts
    cdef bint runnable
    cdef bint brief

    cpdef object run(self, tuple arrays, dict attrs)
    cdef object run_reusing(self, tuple arrays, dict attrs)


cdef inline Array array_of(object operand):
    return (<Tensor>operand).array if type(operand) is Tensor else <Array>operand


cdef Plan find_plan(object op, tuple layouts, dict attrs)
cdef int remember_plan(Plan plan, object op, tuple layouts, dict attrs) except -1
cpdef Array copied(Array array)
