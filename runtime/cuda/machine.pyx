"""The machine that queues launches, one by one or as CUDA graphs.

Each call fills a table with the addresses of its arrays and the values of its scalars. A lone launch
takes its arguments from that. A graph's kernels read a copy on the device, so a graph owns no memory,
and replays on any arrays without copying them.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy

from ..core.array cimport Array
from ..core.holders cimport has_one_holder
from ..core.layout cimport Layout
from ..core.op cimport one_or_tuple
from ..core.plans cimport Plan
from ..core.threads cimport exception_for, now

import array
import functools
import itertools

from .launches import THREADS

cdef enum:
    MOST_WORDS = 4093  # CUDA's limit on a kernel's arguments, less the two words before these
    MOST_ENTRIES = 32767  # what the top bits of a word can number
    SHORTEST_GRAPH = 3
    ENTRY_SHIFT = 48

cdef object BLOCK = THREADS


cpdef Array empty(gpu, Layout layout):
    """A new array on the GPU with a dense layout and arbitrary contents."""
    cdef Array result = Array.__new__(Array)
    result.layout, result.base = layout, gpu.allocate(layout.size * layout.dtype.itemsize)
    result.data = <char*><uintptr_t>result.base.ptr
    return result


def is_private(list holder):
    """Whether nobody else can reach the last CuPy array of `holder`, or the one it is a view of."""
    return has_one_holder(<PyObject*>holder[-1])


@cython.final
cdef class Step:
    """A kernel and its grid, or a function. A patch is (word, entry of the table, what to add)."""

    cdef object function, columns, rows, layers
    cdef int64_t[::1] words, patches
    cdef bint is_kernel
    cdef str label

    def __init__(self, target, list words, list patches, str label):
        if len(words) > MOST_WORDS:
            raise ValueError(f"{label}: the operands have too many dimensions for one GPU kernel")
        self.is_kernel, self.label = type(target) is tuple, label
        self.function, self.columns, self.rows, self.layers = target if self.is_kernel else (target, 0, 0, 0)
        self.words, self.patches = array.array("q", words), array.array("q", itertools.chain(*patches))

    cdef int queue(self, Executable owner, const int64_t* table, stream) except -1:
        """Without a table, the kernel will read the owner's copy of it."""
        cdef int64_t arguments[2 + MOST_WORDS]
        cdef int64_t* words = arguments + 2
        cdef void* parameter = arguments
        cdef Py_ssize_t i
        cdef int64_t entry
        arguments[0], arguments[1] = 0 if table else owner.table.ptr, owner.workspace
        memcpy(words, &self.words[0], self.words.shape[0] * sizeof(int64_t))
        for i in range(0, self.patches.shape[0], 3):
            entry = self.patches[i + 1]
            words[self.patches[i]] = (table[entry] if table else entry << ENTRY_SHIFT) + self.patches[i + 2]
        if self.is_kernel:
            owner.launch(
                self.function, self.columns, self.rows, self.layers, BLOCK, 1, 1, 0, stream,
                <uintptr_t>&parameter, 0,
            )
        else:
            self.function(owner.gpu, *[words[i] for i in range(self.words.shape[0])])
        return 0


@cython.final
cdef class Executable(Plan):
    """Steps at fixed sizes and strides. Slots number the inputs, `constants`, then `fresh` arrays.

    An entry of the table is (slot, offset, nbytes): that many bytes there, or else that address.
    A result is (slot, offset in elements, layout). `failures` names the ops that may fail, by rank.
    """

    cdef object gpu, launch, context, table
    cdef int64_t workspace
    cdef int64_t[::1] entries
    cdef list steps, constants, fresh, results, failures, replays
    cdef bytes uploaded
    cdef bint wants_graphs, has_run
    cdef readonly str summary

    def __init__(
        self, gpu, list steps, list constants, list fresh, list entries, list results, list failures,
        str summary,
    ):
        self.gpu, self.launch, self.context, self.workspace = gpu, gpu.launch, gpu.context, gpu.workspace.ptr
        self.steps, self.constants, self.fresh, self.results = steps, constants, fresh, results
        self.failures, self.summary = failures, summary
        self.entries = array.array("q", itertools.chain(*entries))
        self.wants_graphs = len(steps) >= SHORTEST_GRAPH and len(entries) <= MOST_ENTRIES

    cpdef object run(self, tuple arrays, dict attrs):
        return self.execute(arrays, None)

    def profile(self, tuple arrays):
        """The label and the seconds of each step, with a wait after each."""
        timings = []
        self.execute(arrays, timings)
        return timings

    cdef tuple execute(self, tuple inputs, list timings):
        cdef list arrays = [*inputs, *self.constants]
        self.context.ready
        for layout in self.fresh:
            arrays.append(empty(self.gpu, layout))
        cdef bytes table = self.filled(arrays)
        if self.failures or self.wants_graphs:
            with self.gpu.lock:
                self.checked(table, timings)
        else:
            self.queue(table, timings)
        return tuple([result_in(arrays, result, len(arrays) - len(self.fresh)) for result in self.results])

    cdef bytes filled(self, list arrays):
        cdef Py_ssize_t i, count = self.entries.shape[0] // 3
        cdef bytes table = PyBytes_FromStringAndSize(NULL, count * sizeof(int64_t))
        cdef int64_t* values = <int64_t*>PyBytes_AS_STRING(table)
        cdef int64_t* entry
        cdef char* data
        for i in range(count):
            entry = &self.entries[3 * i]
            data = (<Array>arrays[entry[0]]).data + entry[1]
            values[i] = 0 if entry[2] else <int64_t>data
            memcpy(&values[i], data, entry[2])
        return table

    cdef int checked(self, bytes table, list timings) except -1:
        """Queue the steps; if one may fail, wait for them and raise what the CPU would."""
        cdef unsigned int status = 0
        if self.failures:
            self.gpu.clear(self.workspace, sizeof(status))
        if self.wants_graphs and self.has_run and timings is None:
            self.replay(table)
        else:
            self.queue(table, timings)  # sizes that come only once are not worth a graph
        self.has_run = True
        if self.failures:
            self.gpu.download(<uintptr_t>&status, self.workspace, sizeof(status))
        if status:
            raise exception_for(status & 0xff, self.failures[status >> 8])
        return 0

    cdef int queue(self, bytes table, list timings) except -1:
        cdef Step step
        cdef int64_t start = 0
        for step in self.steps:
            if timings is not None:
                self.gpu.synchronize()
                start = now()
            step.queue(self, <int64_t*>PyBytes_AS_STRING(table), 0)
            if timings is not None:
                self.gpu.synchronize()
                timings.append((step.label, (now() - start) * 1e-9))
        return 0

    cdef int replay(self, bytes table) except -1:
        if self.replays is None:
            self.table = self.gpu.allocate(len(table))
            self.replays = self._captured()
        if table != self.uploaded:  # the pool often hands out the same addresses again
            self.uploaded = None
            self.gpu.upload(self.table.ptr, <uintptr_t>PyBytes_AS_STRING(table), len(table), True)
            self.uploaded = table
        for each in self.replays:
            if type(each) is Step:
                (<Step>each).queue(self, <int64_t*>PyBytes_AS_STRING(table), 0)
            else:
                each()
        return 0

    def _captured(self):
        """The steps, with a graph in place of each long run of kernels."""
        replays = []
        for are_kernels, run in itertools.groupby(self.steps, lambda step: (<Step>step).is_kernel):
            steps = list(run)
            if are_kernels and len(steps) >= SHORTEST_GRAPH:
                steps = [self.gpu.capture(functools.partial(self._record, steps))]
            replays += steps
        return replays

    def _record(self, list steps, stream):
        for step in steps:
            (<Step>step).queue(self, NULL, stream)


cdef inline Array result_in(list arrays, tuple result, Py_ssize_t first_fresh):
    cdef Py_ssize_t slot = result[0]
    cdef Array whole = arrays[slot]
    if slot >= first_fresh and whole.layout is result[2] and not result[1]:
        return whole
    return whole.view(result[1], <Layout>result[2])


@cython.final
cdef class EagerPlan(Plan):
    """One op. `update()` makes what writes its result into its first operand instead."""

    cdef Executable executable, in_place
    cdef object update

    def __init__(self, Executable executable, update=None):
        self.executable, self.update = executable, update

    cpdef object run(self, tuple arrays, dict attrs):
        return one_or_tuple(self.executable.execute(arrays, None))

    cdef object run_reusing(self, tuple arrays, dict attrs):
        if self.update is None or arrays[0] in arrays[1:]:
            return self.run(arrays, attrs)
        if self.in_place is None:
            self.in_place = self.update()
        self.in_place.execute(arrays, None)
        return arrays[0]
