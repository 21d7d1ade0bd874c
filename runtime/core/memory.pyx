"""Memory for tensors, aligned to 64 bytes. The GIL guards the cache.

Fresh pages cost more than a pass over them, so large buffers that were freed wait in a bounded
cache. The newest is reused first, because it is the likeliest to be in the CPU's caches too.
"""

from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memmove

cdef extern from * nogil:
    """
    #include <sys/mman.h>
    #ifdef MADV_HUGEPAGE
    #define advise_huge_pages(start, length) madvise(start, length, MADV_HUGEPAGE)
    #else
    #define advise_huge_pages(start, length)
    #endif
    """
    void advise_huge_pages(void* start, size_t length)

cdef enum:
    SMALLEST_CACHED = 32 * 1024
    MOST_BUFFERS = 512
    MOST_BYTES = 256 * 1024 * 1024
    HUGE = 4 * 1024 * 1024
    PAGE = 4096

cdef struct Buffer:
    void* memory
    int64_t capacity

cdef Buffer cache[MOST_BUFFERS]
cdef int count = 0
cdef int64_t held = 0


cdef void* aligned_malloc(int64_t nbytes) noexcept:
    # Several times quicker than posix_memalign. The byte before the result holds the shift.
    cdef unsigned char* start = <unsigned char*>malloc(nbytes + 64)
    if start == NULL:
        return NULL
    cdef int shift = 64 - (<uintptr_t>start & 63)
    start[shift - 1] = shift
    return start + shift


cdef void aligned_free(void* memory) noexcept:
    free(<unsigned char*>memory - (<unsigned char*>memory - 1)[0])


cdef void* take(int index) noexcept:
    global count, held
    cdef void* memory = cache[index].memory
    held -= cache[index].capacity
    count -= 1
    memmove(&cache[index], &cache[index + 1], (count - index) * sizeof(Buffer))
    return memory


cdef void* allocate(int64_t nbytes, int64_t* capacity) except NULL:
    cdef int64_t grain = PAGE
    cdef int index
    capacity[0] = nbytes
    if SMALLEST_CACHED <= nbytes <= MOST_BYTES:
        while grain * 16 < nbytes:
            grain *= 2
        capacity[0] = (nbytes + grain - 1) // grain * grain
        for index in range(count - 1, -1, -1):
            if cache[index].capacity == capacity[0]:
                return take(index)
    cdef char* memory = <char*>aligned_malloc(capacity[0])
    if memory == NULL:
        empty_cache()
        memory = <char*>aligned_malloc(capacity[0])
    if memory == NULL:
        raise MemoryError(f"cannot allocate {nbytes:,} bytes")
    if nbytes >= HUGE:
        advise_huge_pages(memory + (-<uintptr_t>memory & (PAGE - 1)), capacity[0] - PAGE)
    return memory


cdef void release(void* memory, int64_t capacity) noexcept:
    global count, held
    if not SMALLEST_CACHED <= capacity <= MOST_BYTES:
        aligned_free(memory)
        return
    while count == MOST_BUFFERS or held + capacity > MOST_BYTES:
        aligned_free(take(0))
    cache[count] = Buffer(memory, capacity)
    count += 1
    held += capacity


def empty_cache():
    """Give the buffers that wait for reuse, 256 MiB at most, back to the system."""
    while count:
        aligned_free(take(count - 1))


def cached_bytes():
    """How much memory waits for reuse."""
    return held
