"""Running a kernel in parts on the pool: a compiled routine, or a Python function of slices."""

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport int64_t

from .array cimport Array, empty
from .layout cimport MAX_RANK, Layout
from .plans cimport Plan, copied
from .threads cimport exception_for, parallel, park_exception, start_workers, thread_count
from .windows cimport copied_for_update

from .loop import blame_kernel

cnp.import_array()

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


cdef int run_slice(void* context, int64_t part, char* workspace) noexcept with gil:
    try:
        (<object>context)(part)
    except BaseException as error:
        return park_exception(error)
    return 0


@cython.final
cdef class LinesPlan(Plan):
    """See `kernels.Lines`. Each index in `parts` chooses a slice of the input and of the output."""

    cdef object function
    cdef list parts
    cdef Layout layout
    cdef str label

    def __init__(self, function, list parts, Layout layout, str label):
        self.function, self.parts, self.layout, self.label = function, parts, layout, label

    cpdef object run(self, tuple arrays, dict attrs):
        cdef Array result = empty(self.layout)
        out = result.numpy()
        cnp.PyArray_ENABLEFLAGS(out, cnp.NPY_ARRAY_WRITEABLE)
        try:
            if len(self.parts) > 1:
                self.run_parts((<Array>arrays[0]).numpy(), out, attrs)
            else:
                self.function((<Array>arrays[0]).numpy(), out=out, **attrs)
        except Exception as error:
            blame_kernel(error, self.label)
            raise
        return result

    cdef int run_parts(self, x, out, dict attrs) except -1:
        def work(part):
            self.function(x[self.parts[part]], out=out[self.parts[part]], **attrs)

        cdef int status
        cdef int64_t count = len(self.parts)
        start_workers()
        with nogil:
            status = parallel(run_slice, <void*>work, count, 0)
        if status:
            raise exception_for(status, self.label)
        return 0
