"""Running a compiled routine: on whole tensors in parts on the pool, or on one block of rows."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from .array cimport Array, empty
from .layout cimport MAX_RANK, Layout, make_layout
from .plans cimport Plan, copied
from .step cimport Step
from .threads cimport exception_for, parallel, park_exception, start_workers, thread_count
from .windows cimport copied_for_update

from .plans import copy_step

ctypedef int (*routine)(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil

cdef enum:
    ELEMENT_WORK = 2  # of a step, for each element that a `Choice` counts

cdef struct Bound:
    routine function
    int64_t sizes[2 * MAX_RANK]

cdef struct Job:
    const Bound* bound
    char** data
    int64_t parts

cdef struct Operand:
    void* copy  # the step that packs an input or unpacks the output, if it is not contiguous
    int64_t place  # of the packed operand in the workspace


cdef int bind(Bound* bound, choice) except -1:
    if len(choice.sizes) > 2 * MAX_RANK:
        raise ValueError(f"a routine takes at most {2 * MAX_RANK} sizes, got {len(choice.sizes)}")
    bound.function = <routine>PyCapsule_GetPointer(choice.routine, PyCapsule_GetName(choice.routine))
    for i, size in enumerate(choice.sizes):
        bound.sizes[i] = size
    return 0


cdef int run_part(void* context, int64_t part, char* workspace) noexcept nogil:
    cdef Job* job = <Job*>context
    return job.bound.function(job.data, job.bound.sizes, part, job.parts)


@cython.final
cdef class RoutinePlan(Plan):
    """See `functions.Routine`. `parts` is 0 for work too small to be worth releasing the GIL."""

    cdef Bound bound
    cdef int64_t parts
    cdef Layout layout
    cdef bint updates, rereads
    cdef bint strided[MAX_RANK]
    cdef Plan fallback

    def __init__(self, choice, int64_t parts, Layout layout, bint updates, Plan fallback):
        bind(&self.bound, choice)
        self.parts, self.layout, self.updates, self.fallback = parts, layout, updates, fallback
        self.rereads = choice.rereads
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
        cdef Job job = Job(&self.bound, &data[0], 1)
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


cdef inline int64_t nbytes(Layout layout) noexcept:
    return layout.size * layout.dtype.itemsize


@cython.final
cdef class RoutineStep(Step):
    """See `functions.Routine`. Operands whose `layouts` are not contiguous are packed for it.

    `general` runs where there is no routine, or where it fails. With `accumulate`, the output of an
    update is contiguous, and stands for the first input.
    """

    cdef Bound bound
    cdef Operand operands[MAX_RANK + 1]
    cdef int last
    cdef int64_t scratch  # where the copies' own workspace starts
    cdef bint updates
    cdef list copies, packed
    cdef Plan general
    cdef dict attrs

    def __init__(self, op, dict attrs, list layouts, bint accumulate):
        packed = [make_layout(x.dtype, x.shape) for x in layouts]
        self.name, self.attrs, self.packed, self.last = op.name, attrs, packed, len(layouts) - 1
        self.updates, self.copies = op.kernel.updates, []
        self.general = op.kernel.general_plan(op, packed[:-1], packed[-1:], attrs)
        chosen = op.kernel.choose(*packed[:-1], **attrs)
        if chosen is not None:
            bind(&self.bound, chosen)
            self.work = ELEMENT_WORK * chosen.work
        for i, (given, dense) in enumerate(zip(layouts, packed)):
            starts_output = self.updates and i == 0
            if not accumulate if starts_output else not given.contiguous:
                source, target = (dense, given) if i == self.last else (given, dense)
                copy = copy_step(op.name, given.dtype, given.shape, source.strides, target.strides)
                self.copies.append(copy)
                self.operands[i] = Operand(<void*>copy, self.scratch)
                self.scratch += 0 if starts_output else (nbytes(dense) | 63) + 1
        self.workspace = self.scratch + max([copy.workspace for copy in self.copies], default=0)
        self.work += sum([copy.work for copy in self.copies])

    cdef int run(self, char** data, char* workspace) noexcept nogil:
        cdef char* dense[MAX_RANK + 1]
        cdef int i, status = 0
        for i in range(self.last + 1):
            dense[i] = workspace + self.operands[i].place if self.operands[i].copy else data[i]
        if self.updates:
            dense[0] = dense[self.last]
        for i in range(self.last):
            status = status or self.copy(i, data[i], dense[i], workspace)
        if not status and (self.bound.function == NULL or self.bound.function(dense, self.bound.sizes, 0, 1)):
            status = self.run_general(dense)
        return status or self.copy(self.last, dense[self.last], data[self.last], workspace)

    cdef inline int copy(self, int operand, char* source, char* target, char* workspace) noexcept nogil:
        cdef char* ends[2]
        ends[0], ends[1] = source, target
        if self.operands[operand].copy == NULL:
            return 0
        return (<Step>self.operands[operand].copy).run(ends, workspace + self.scratch)

    cdef int run_general(self, char** dense) noexcept with gil:
        cdef Array array
        cdef Py_ssize_t i
        try:
            arrays = tuple([empty(layout) for layout in self.packed[:-1]])
            for i, array in enumerate(arrays):
                memcpy(array.data, dense[i], nbytes(array.layout))
            array = copied(self.general.run(arrays, self.attrs))
            memcpy(dense[self.last], array.data, nbytes(array.layout))
        except BaseException as error:
            return park_exception(error)
        return 0
