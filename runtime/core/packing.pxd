from libc.stdint cimport int64_t

cdef struct Axis:
    int64_t count
    int64_t target  # strides in bytes
    int64_t source

cdef void copy_tile(char* target, const char* source, Axis rows, Axis columns, int64_t size) noexcept nogil
