from .operators cimport Operation


cdef class Record(Operation):
    cdef readonly str name
    cdef readonly str kind
    cdef readonly object kernel
    cdef readonly object function
    cdef readonly object shape_rule
    cdef readonly object promote
    cdef readonly object otherwise
    cdef readonly object rules
    cdef readonly object checks
    cdef readonly object arithmetic
    cdef readonly object arity
    cdef readonly dict defaults
    cdef readonly tuple dtypes
    cdef readonly dict devices
    cdef readonly bint differentiable
    cdef public str plugin
    cdef tuple reads
    cdef dict promotions
    cdef dict __dict__

    cpdef tuple input_dtypes(self, tuple given, tuple weak=*)
    cdef object infer(self, tuple specs, dict attrs)
    cdef unsigned long long reads_for(self, Py_ssize_t position) except? 1


cpdef tuple as_tuple(object results)
cpdef object one_or_tuple(object results)
