"""Running a compiled routine in parts on the pool."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport int64_t

from .array cimport Array, empty
from .layout cimport MAX_RANK, Layout
from .plans cimport Plan, copied
from .threads cimport exception_for, parallel, start_workers, thread_count
from .windows cimport copied_for_update

ctypedef int (*routine)(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil

cdef struct Job:
    routine function
    char** data
    const int64_t* sizes
    int64_t parts


cdef int run_part(void* context, int64_t part, char* workspace) noexcept nogil:
    cdef Job* job = <Job*>context
    return job.function(job.data, job.sizes, part, job.parts)


@cython.final
cdef class RoutinePlan(Plan):
    """See `kernels.Routine`. `parts` is 0 for work too small to be worth releasing the GIL."""

    cdef routine function
    cdef int64_t sizes[2 * MAX_RANK]
    cdef int64_t parts
    cdef Layout layout
    cdef bint updates, rereads
    cdef bint strided[MAX_RANK]
    cdef Plan fallback

    def __init__(self, choice, int64_t parts, Layout layout, bint updates, Plan fallback):
        if len(choice.sizes) > 2 * MAX_RANK:
            raise ValueError(f"a routine takes at most {2 * MAX_RANK} sizes, got {len(choice.sizes)}")
        self.function = <routine>PyCapsule_GetPointer(choice.routine, PyCapsule_GetName(choice.routine))
        self.parts, self.layout, self.updates, self.fallback = parts, layout, updates, fallback
        self.rereads = choice.rereads
        for i, size in enumerate(choice.sizes):
            self.sizes[i] = size
        for i in range(MAX_RANK):
            self.strided[i] = i in choice.strided

    cpdef object run(self, tuple arrays, dict attrs):
        result = copied_for_update(arrays[0]) if self.updates else empty(self.layout)
        return self.write(arrays, attrs, result)

    cdef object run_reusing(self, tuple arrays, dict attrs):
        cdef Array first = arrays[0]
        if self.updates and first.layout.contiguous and arrays.count(first) == 1:
            return self.write(arrays, attrs, first)
        return self.run(arrays, attrs)

    cdef object write(self, tuple arrays, dict attrs, Array result):
        cdef char* data[MAX_RANK + 1]
        cdef Job job = Job(self.function, &data[0], &self.sizes[0], 1)
        cdef list copies = []
        cdef Array array
        cdef int i, status
        for i in range(self.updates, len(arrays)):
            array = arrays[i]
            if not (array.layout.contiguous or self.strided[i]):
                array = copied(array)
                copies.append(array)
            data[i] = array.data
        data[0 if self.updates else len(arrays)] = result.data
        if self.parts:
            start_workers()
            job.parts = min(self.parts, thread_count()) if self.rereads else self.parts
            with nogil:
                status = parallel(run_part, &job, job.parts, 0)
        else:
            status = run_part(&job, 0, NULL)
        if status < 0:  # Ctrl-C
            raise exception_for(status, "")
        return self.fallback.run(arrays, attrs) if status else result
