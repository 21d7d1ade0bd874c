"""Running a loop over a stack of independent problems, such as matrices or the lines of an FFT."""

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_CheckExact, PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport int64_t

from .abi cimport rt_loop
from .array cimport Array, empty
from .layout cimport MAX_RANK, Layout, make_layout
from .loop cimport Loop
from .op cimport one_or_tuple
from .plans cimport Plan
from .step cimport THREADED_WORK, Step, merge_axes
from .threads cimport parallel

from .dtypes import uint8

cnp.import_array()

cdef enum:
    MOST_OPERANDS = 4
    MOST_WORDS = 32  # of arguments, and of strides
    MOST_PARTS = 64
    # Fewer problems than this, each with this much work, take turns on the pool.
    FEW = 8
    HUGE_WORK = 200_000_000

cdef struct Job:
    void* step
    char** data


cdef int64_t as_word(object argument) except? -1:
    if isinstance(argument, Loop):
        return <int64_t><void*>(<Loop>argument).function
    if PyCapsule_CheckExact(argument):
        return <int64_t>PyCapsule_GetPointer(argument, PyCapsule_GetName(argument))
    return <int64_t>cnp.PyArray_DATA(argument) if cnp.PyArray_Check(argument) else argument


@cython.final
cdef class StackStep(Step):
    """Runs a `functions.Problem` along the nest `axes`. `strides` are those within one problem.

    If it has only one part, the operands are followed by the workspace, which may be large enough to
    deserve the cache of buffers.
    """

    cdef object problem  # which keeps alive what the arguments point at
    cdef rt_loop function
    cdef int64_t arguments[MOST_WORDS]
    cdef int64_t strides[MOST_WORDS]
    cdef int64_t axes[MAX_RANK][MOST_OPERANDS + 1]  # innermost first
    cdef int rank, operands
    cdef int64_t count, grain, parts

    def __init__(self, str name, problem, list axes, list strides, int operands):
        if operands > MOST_OPERANDS or max(len(problem.arguments), operands + len(strides)) > MOST_WORDS:
            raise ValueError(f"a loop takes at most {MOST_OPERANDS} operands and {MOST_WORDS} arguments")
        self.name, self.problem, self.function = name, problem, <rt_loop><void*>as_word(problem.loop)
        self.operands, self.grain, self.count = operands, problem.grain, 1
        axes = merge_axes(axes)[::-1] or [(1,) + (0,) * operands]
        axes.sort(key=lambda axis: -min(axis[0], problem.grain))
        for axis in axes:
            for i, value in enumerate(axis):
                self.axes[self.rank][i] = value
            self.count *= axis[0]
            self.rank += 1
        for i, stride in enumerate([*axes[0][1:], *strides]):
            self.strides[i] = stride
        for i, argument in enumerate(problem.arguments):
            self.arguments[i] = as_word(argument)
        self.work, self.workspace = min(self.count * int(problem.work), 1 << 62), problem.workspace
        self.uses_blas = problem.uses_blas and self.work >= THREADED_WORK
        self.parts = max(min(self.grains(), self.work // THREADED_WORK, MOST_PARTS), 1)
        if self.count < FEW and problem.work > HUGE_WORK:
            self.parts = 1

    cdef inline int64_t grains(self) noexcept nogil:
        return (self.count + self.grain - 1) // self.grain

    cdef int run(self, char** data, char* workspace) noexcept nogil:
        return self.run_range(data, workspace, 0, self.count)

    cdef int run_alone(self, char** data) noexcept nogil:
        return self.run(data, data[self.operands])

    cdef int run_threaded(self, char** data) noexcept nogil:
        cdef Job job = Job(<void*>self, data)
        if self.parts == 1:  # which leaves the pool to the loop
            return self.run_alone(data)
        return parallel(run_part, &job, self.parts, self.workspace)

    cdef int run_range(self, char** data, char* workspace, int64_t first, int64_t last) noexcept nogil:
        cdef Stack context = Stack(&self.arguments[0], workspace, parallel)
        cdef char* operands[MOST_OPERANDS]
        cdef int64_t rest, run
        cdef int i, j, status = 0
        while first < last and not status:
            for j in range(self.operands):
                operands[j] = data[j]
            rest, run = first, min(last - first, self.axes[0][0] - first % self.axes[0][0])
            for i in range(self.rank):
                for j in range(self.operands):
                    operands[j] += rest % self.axes[i][0] * self.axes[i][j + 1]
                rest //= self.axes[i][0]
            status = self.function(operands, run, self.strides, &context)
            first += run
        return status


cdef int run_part(void* job, int64_t part, char* workspace) noexcept nogil:
    return run_share(<StackStep>(<Job*>job).step, (<Job*>job).data, part, workspace)


cdef inline int run_share(StackStep step, char** data, int64_t part, char* workspace) noexcept nogil:
    cdef int64_t first = step.grains() * part // step.parts, last = step.grains() * (part + 1) // step.parts
    return step.run_range(data, workspace, first * step.grain, min(last * step.grain, step.count))


@cython.final
cdef class StackPlan(Plan):
    """See `functions.Stacked`."""

    cdef Step step
    cdef list outputs
    cdef Layout workspace
    cdef Plan fallback

    def __init__(self, StackStep step, list outputs, Plan fallback):
        self.workspace = make_layout(uint8, (step.workspace if step.parts == 1 else 0,))
        self.step, self.outputs, self.fallback = step, outputs, fallback

    cpdef object run(self, tuple arrays, dict attrs):
        cdef char* data[MOST_OPERANDS + 1]
        cdef Array workspace = empty(self.workspace)
        cdef tuple results = tuple([empty(layout) for layout in self.outputs])
        cdef Py_ssize_t i
        for i, array in enumerate(arrays + results + (workspace,)):
            data[i] = (<Array>array).data
        try:
            self.step.execute(data)
        except ValueError:  # RT_BAD_VALUE
            pass
        else:
            return one_or_tuple(results)
        del workspace, results
        return self.fallback.run(arrays, attrs)
