"""The machine that runs a schedule on the CPU.

Operands are given as a slot, whose pointer is known only at the call, and offsets from it.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t

from ...core.array cimport Array, empty
from ...core.layout cimport Layout, make_layout
from ...core.operators cimport Operation
from ...core.plans cimport Plan, copied
from ...core.step cimport THREADED_WORK, Step
from ...core.tensor cimport Tensor, new_tensor
from ...core.threads cimport exception_for, interruption, now, parallel, park_exception

from ...core.dtypes import uint8

cdef enum:
    MOST_OPERANDS = 384
    STEP_WORK = 1000  # what starting a step costs
    SLOTS_ON_STACK = 64

cdef Array NO_ARENA = empty(make_layout(uint8, (0,)))

cdef struct Operand:
    int64_t slot  # -1 for a block's scratch memory
    int64_t offset, per_block, per_lane

cdef struct Launch:
    void* step
    Operand* operands
    int64_t count
    int64_t nanoseconds


cdef void* allocated(size_t nbytes) except NULL:
    cdef void* memory = PyMem_Malloc(nbytes + 1)
    if memory == NULL:
        raise MemoryError()
    return memory


@cython.final
cdef class Steps:
    """A list of (step, operands, label), in the form that runs without the GIL."""

    cdef readonly list steps, labels
    cdef Launch* launches
    cdef Py_ssize_t count
    cdef int64_t work, workspace
    cdef bint uses_blas

    def __init__(self, list entries):
        self.steps, self.labels = [entry[0] for entry in entries], [entry[2] for entry in entries]
        self.count = len(entries)
        cdef Py_ssize_t i, total = sum([len(entry[1]) for entry in entries])
        self.launches = <Launch*>allocated(self.count * sizeof(Launch) + total * sizeof(Operand))
        cdef Operand* operand = <Operand*>(self.launches + self.count)
        cdef Step step
        for i, (step, operands, _) in enumerate(entries):
            self.launches[i] = Launch(<void*>step, operand, len(operands), 0)
            for operand.slot, operand.offset, operand.per_block, operand.per_lane in operands:
                operand += 1
            self.work += step.work + STEP_WORK
            self.workspace = max(self.workspace, step.workspace)
            self.uses_blas |= step.uses_blas

    def __dealloc__(self):
        PyMem_Free(self.launches)

    cdef int run_block(
        self, char** slots, char* scratch, char* workspace, int64_t block, int64_t lane, bint timed
    ) noexcept nogil:
        cdef char* data[MOST_OPERANDS]
        cdef Launch* launch
        cdef Operand* operand
        cdef Py_ssize_t i, j
        cdef int64_t start = 0
        cdef int status
        for i in range(self.count):
            launch = &self.launches[i]
            for j in range(launch.count):
                operand = &launch.operands[j]
                data[j] = (scratch if operand.slot < 0 else slots[operand.slot]) + (
                    operand.offset + block * operand.per_block + lane * operand.per_lane
                )
            if timed:
                start = now()
            status = (<Step>launch.step).run(data, workspace)
            if timed:
                launch.nanoseconds += now() - start
            if status:
                return named(status, launch.step)
        return 0

    cdef list timings(self):
        """The label and seconds of each step since the last call, with a region's steps in its place."""
        cdef list found = []
        for i, step in enumerate(self.steps):
            if type(step) is Blocks:
                found += (<Blocks>step).timings()
            else:
                found.append((self.labels[i], self.launches[i].nanoseconds * 1e-9))
            self.launches[i].nanoseconds = 0
        return found


cdef int named(int status, void* step) noexcept with gil:
    """Make the exception here, where it is known which step of a block failed."""
    return park_exception(exception_for(status, (<Step>step).name))


cdef struct Job:
    void* blocks
    char** slots


@cython.final
cdef class Blocks(Step):
    """Runs `full` on each block of rows, `last` on a shorter last one, and `start` once per lane."""

    cdef Steps start, full, last
    cdef int64_t rows, height, blocks, lanes, scratch

    def __init__(
        self, Steps start, Steps full, Steps last, int64_t rows, int64_t height, int64_t lanes,
        int64_t scratch,
    ):
        self.start, self.full, self.last, self.name = start, full, last, "jit"
        self.rows, self.height, self.lanes, self.scratch = rows, height, lanes, scratch
        self.blocks = (rows + height - 1) // height
        self.workspace = scratch + max(start.workspace, full.workspace, last.workspace)
        self.work = full.work * self.blocks
        self.uses_blas = full.uses_blas or last.uses_blas

    cdef int run_lane(self, char** slots, char* memory, int64_t lane, bint timed) noexcept nogil:
        cdef char* workspace = memory + self.scratch
        cdef int64_t block
        cdef int status = self.start.run_block(slots, memory, workspace, 0, lane, timed)
        for block in range(self.blocks * lane // self.lanes, self.blocks * (lane + 1) // self.lanes):
            status = status or interruption()
            if status:
                break
            if (block + 1) * self.height <= self.rows:
                status = self.full.run_block(slots, memory, workspace, block, lane, timed)
            else:
                status = self.last.run_block(slots, memory, workspace, block, lane, timed)
        return status

    cdef int run_lanes(self, char** slots, char* memory, bint timed) noexcept nogil:
        cdef int64_t lane
        cdef int status = 0
        for lane in range(self.lanes):
            status = status or self.run_lane(slots, memory, lane, timed)
        return status

    cdef int run(self, char** data, char* workspace) noexcept nogil:
        return self.run_lanes(data, workspace, False)

    cdef int run_threaded(self, char** data) noexcept nogil:
        cdef Job job = Job(<void*>self, data)
        return parallel(run_lane, &job, self.lanes, self.workspace)

    cdef list timings(self):
        full, last = self.full.timings(), self.last.timings()
        if len(last) == len(full):
            full, last = [(label, a + b) for (label, a), (_, b) in zip(full, last)], []
        return self.start.timings() + full + last


cdef int run_lane(void* context, int64_t lane, char* workspace) noexcept nogil:
    return (<Blocks>(<Job*>context).blocks).run_lane((<Job*>context).slots, workspace, lane, False)


@cython.final
cdef class EagerCall(Step):
    """An op whose kernel the compiler cannot see into. Its results become the arrays of `results`."""

    cdef Operation op
    cdef dict attrs
    cdef list views, results

    def __init__(self, op, dict attrs, list views, list results):
        self.op, self.attrs, self.views, self.results = op, attrs, views, results

    cdef int call(self, list arrays, char** slots) except -1:
        cdef Array array
        operands = tuple([new_tensor(view_of(arrays, view), None) for view in self.views])
        results = self.op.call(operands, self.attrs or None)
        for slot, result in zip(self.results, results if type(results) is tuple else (results,)):
            array = (<Tensor>result).array
            arrays[slot] = array = array if array.layout.contiguous else copied(array)
            slots[<Py_ssize_t>slot] = array.data
        return 0


cdef inline Array view_of(list arrays, tuple view):
    cdef Array whole = <Array>arrays[<Py_ssize_t>view[0]]
    return whole if view[2] is whole.layout and not view[1] else whole.view(view[1], <Layout>view[2])


@cython.final
cdef class Executable(Plan):
    """A program at fixed sizes and strides. It keeps no state, so threads may share it.

    Slots number the inputs, the arena, and then the other arrays; `initial` holds the constants.
    """

    cdef Steps steps
    cdef list allocations, releases, initial, results
    cdef Layout arena
    cdef int64_t workspace
    cdef readonly str summary

    def __init__(
        self, Steps steps, list allocations, list releases, list initial, Layout arena, list results,
        str summary,
    ):
        self.steps, self.allocations, self.releases = steps, allocations, releases
        self.initial, self.results, self.summary = initial, results, summary
        # Small steps share a workspace at the end of the arena.
        self.workspace = arena.size
        needs = [step.workspace for step in steps.steps if step.work < THREADED_WORK]
        self.arena = make_layout(uint8, (arena.size + max(needs, default=0),))

    cpdef object run(self, tuple arrays, dict attrs):
        return self.execute(arrays, False)

    def profile(self, tuple arrays):
        """The label and the seconds of each step in one run; blocks run on this thread alone."""
        self.execute(arrays, True)
        return self.steps.timings()

    cdef tuple execute(self, tuple inputs, bint timed):
        cdef char* nearby[SLOTS_ON_STACK]
        cdef list arrays = self.initial[:]
        cdef Array array
        cdef Py_ssize_t i, count = len(arrays)
        cdef int64_t start = 0
        cdef char* workspace
        cdef char** slots = nearby
        if count > SLOTS_ON_STACK:
            slots = <char**>allocated(count * sizeof(char*))
        try:
            for i in range(len(inputs)):
                arrays[i] = inputs[i]
            arrays[len(inputs)] = empty(self.arena) if self.arena.size else NO_ARENA
            for i in range(count):
                if arrays[i] is not None:
                    slots[i] = (<Array>arrays[i]).data
            workspace = slots[len(inputs)] + self.workspace
            for i in range(self.steps.count):
                allocate(<list>self.allocations[i], arrays, slots)
                if timed:
                    start = now()
                self.launch(&self.steps.launches[i], arrays, slots, workspace, timed)
                if timed:
                    self.steps.launches[i].nanoseconds += now() - start
                for slot in <list>self.releases[i]:
                    arrays[<Py_ssize_t>slot] = None
            allocate(<list>self.allocations[self.steps.count], arrays, slots)
        finally:
            if slots != nearby:
                PyMem_Free(slots)
        cdef tuple results = PyTuple_New(len(self.results))
        for i in range(len(self.results)):
            array = view_of(arrays, <tuple>self.results[i])
            # `x * 1` may have been simplified to `x`, and must not show later writes to x's memory.
            array = copied(array) if array.shared else array
            Py_INCREF(array)
            PyTuple_SET_ITEM(results, i, array)
        return results

    cdef inline int launch(
        self, Launch* launch, list arrays, char** slots, char* workspace, bint timed
    ) except -1:
        cdef char* operands[MOST_OPERANDS]
        cdef char** data = &operands[0] if launch.count else slots
        cdef Step step = <Step>launch.step
        cdef Py_ssize_t i
        cdef int status
        if type(step) is EagerCall:
            return (<EagerCall>step).call(arrays, slots)
        for i in range(launch.count):
            data[i] = slots[launch.operands[i].slot] + launch.operands[i].offset
        if timed and type(step) is Blocks:
            memory = empty(make_layout(uint8, (step.workspace + 128,)))
            status = (<Blocks>step).run_lanes(slots, (<Array>memory).data, True)
        elif step.work < THREADED_WORK and not step.uses_blas:
            status = step.run(data, workspace)
        else:
            step.execute(data)
            return PyErr_CheckSignals()
        if status:
            raise exception_for(status, step.name)
        return 0


cdef inline int allocate(list allocations, list arrays, char** slots) except -1:
    cdef Array array
    cdef Py_ssize_t slot
    for allocation in allocations:
        slot, array = (<tuple>allocation)[0], empty(<Layout>(<tuple>allocation)[1])
        arrays[slot], slots[slot] = array, array.data
    return 0
