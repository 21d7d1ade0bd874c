from libc.stdint cimport int64_t

from .threads cimport part_function

ctypedef int (*share_function)(part_function, void* context, int64_t parts, int64_t workspace) noexcept nogil

# The context of the loop of a `Stacked` kernel.
cdef struct Stack:
    const int64_t* arguments
    char* workspace  # aligned to 64
    share_function parallel  # for a large problem: `threads.parallel`
