from libc.stdint cimport int64_t

cdef void* allocate(int64_t nbytes, int64_t* capacity) except NULL
cdef void release(void* memory, int64_t capacity) noexcept
