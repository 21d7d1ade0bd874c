from libc.stdint cimport int64_t

cdef enum:
    # Work is counted in float32 additions on data in cache, about 20 to the nanosecond.
    THREADED_WORK = 60_000


cdef class Step:
    cdef readonly str name
    cdef readonly int64_t work
    cdef readonly int64_t workspace
    cdef readonly bint uses_blas

    cdef int run(self, char** data, char* workspace) noexcept nogil
    cdef int run_threaded(self, char** data) noexcept nogil
    cdef int run_alone(self, char** data) noexcept nogil
    cdef int execute(self, char** data) except -1
    cdef int run_from_python(self, char** data) except -1


cpdef list merge_axes(list axes)
