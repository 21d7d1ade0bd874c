"""A step is a loop nest planned for fixed sizes and strides, and run on any pointers.

Eager ops and compiled programs run the same steps. An *axis* of a nest is a tuple of its size and
then one stride in bytes per operand, inputs before outputs.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc

from .abi cimport RT_NO_MEMORY
from .threads cimport exception_for, start_workers

from array import array

from .blas import single_threaded_blas


cdef class Step:
    """`name` is for errors, `work` decides on threading, and `run` needs `workspace` bytes.

    A step that `uses_blas` must run with BLAS limited to one thread, which `execute` sees to.
    """

    cdef int run(self, char** data, char* workspace) noexcept nogil:
        """Do all the work on this thread, and return a status. `workspace` is aligned to 64."""
        return 0

    cdef int run_threaded(self, char** data) noexcept nogil:
        """The same bits as `run`, on the pool."""
        return self.run_alone(data)

    cdef int run_alone(self, char** data) noexcept nogil:
        if not self.workspace:
            return self.run(data, NULL)
        cdef char* memory = <char*>malloc(self.workspace + 63)
        if memory == NULL:
            return RT_NO_MEMORY
        cdef int status = self.run(data, memory + (-<uintptr_t>memory & 63))
        free(memory)
        return status

    cdef int execute(self, char** data) except -1:
        """Run from Python: large work releases the GIL and is threaded, and a bad status raises."""
        if not self.uses_blas:
            return self.run_from_python(data)
        with single_threaded_blas:
            self.run_from_python(data)
            PyErr_CheckSignals()  # or Ctrl-C would strike in the code that lifts the limit
        return 0

    def execute_at(self, addresses):
        """`execute` on raw addresses, which nothing checks. It lets tests reach a step directly."""
        cdef bytes table = array("L", addresses).tobytes()
        self.execute(<char**><char*>table)

    cdef int run_from_python(self, char** data) except -1:
        cdef int status
        if self.work < THREADED_WORK:
            status = self.run_alone(data)
        else:
            start_workers()
            with nogil:
                status = self.run_threaded(data)
        if status:
            raise exception_for(status, self.name)
        return 0


cpdef list merge_axes(list axes):
    """Drop axes of size 1, and join neighbours that every operand walks as one. Outermost first."""
    cdef list merged = []
    cdef tuple axis, outer
    cdef Py_ssize_t i
    cdef int64_t size
    for axis in axes:
        size = axis[0]
        if size == 1:
            continue
        if merged:
            outer = merged[len(merged) - 1]
            for i in range(1, len(axis)):
                if <int64_t>outer[i] != <int64_t>axis[i] * size:
                    break
            else:
                merged[len(merged) - 1] = (outer[0] * size,) + axis[1:]
                continue
        merged.append(axis)
    return merged
