"""An op's compiled routine as a step, so that it can run on one block of rows."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ...core.array cimport Array, empty
from ...core.layout cimport MAX_RANK, Layout, make_layout
from ...core.plans cimport Plan, copied
from ...core.step cimport Step
from ...core.threads cimport park_exception

from ...core.plans import copy_step
from ..scheduling.placement import padded

ctypedef int (*routine)(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil

cdef enum:
    ELEMENT_WORK = 8  # routines are seldom vectorised

cdef struct Operand:
    void* copy  # the step that packs an input or unpacks the output, if it is not contiguous
    int64_t place  # of the packed operand in the workspace


cdef inline int64_t nbytes(Layout layout) noexcept:
    return layout.size * layout.dtype.itemsize


@cython.final
cdef class RoutineStep(Step):
    """See `kernels.Routine`. Operands whose `layouts` are not contiguous are packed for it.

    `general` runs where there is no routine, or where it fails. With `accumulate`, the output of an
    update is contiguous, and stands for the first input.
    """

    cdef routine function
    cdef int64_t sizes[2 * MAX_RANK]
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
            self.function = <routine>PyCapsule_GetPointer(chosen[0], PyCapsule_GetName(chosen[0]))
            for i, size in zip(range(2 * MAX_RANK), chosen[1]):
                self.sizes[i] = size
        for i, (given, dense) in enumerate(zip(layouts, packed)):
            starts_output = self.updates and i == 0
            if not accumulate if starts_output else not given.contiguous:
                source, target = (dense, given) if i == self.last else (given, dense)
                copy = copy_step(op.name, given.dtype, given.shape, source.strides, target.strides)
                self.copies.append(copy)
                self.operands[i] = Operand(<void*>copy, self.scratch)
                self.scratch += 0 if starts_output else padded(nbytes(dense))
        self.workspace = self.scratch + max([copy.workspace for copy in self.copies], default=0)
        self.work = sum([copy.work for copy in self.copies]) + ELEMENT_WORK * packed[-1 - self.updates].size

    cdef int run(self, char** data, char* workspace) noexcept nogil:
        cdef char* dense[MAX_RANK + 1]
        cdef int i, status = 0
        for i in range(self.last + 1):
            dense[i] = workspace + self.operands[i].place if self.operands[i].copy else data[i]
        if self.updates:
            dense[0] = dense[self.last]
        for i in range(self.last):
            status = status or self.copy(i, data[i], dense[i], workspace)
        if not status and (self.function == NULL or self.function(dense, self.sizes, 0, 1)):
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
