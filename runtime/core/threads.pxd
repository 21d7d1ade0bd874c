from libc.stdint cimport int64_t

ctypedef int (*part_function)(void* context, int64_t part, char* workspace) noexcept nogil

cdef int start_workers() except -1
cdef int thread_count() noexcept nogil
cdef int parallel(part_function function, void* context, int64_t parts, int64_t workspace) noexcept nogil
cdef int interruption() noexcept nogil
cdef int park_exception(object error) noexcept
cdef int park_pending_exception() noexcept nogil
cdef object exception_for(int status, str name)
cdef int64_t now() noexcept nogil
