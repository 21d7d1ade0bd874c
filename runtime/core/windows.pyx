"""The windows that integers, slices and new axes open on an array.

An *index* has an entry per axis, counted from the end: an integer, a slice as (start, stop, step), or
None for a new axis. Loops use another one in every round, so the plans here serve all of them.
"""

cimport cython
from cpython.slice cimport PySlice_GetIndicesEx
from libc.stdint cimport int64_t

from .array cimport Array
from .layout cimport Layout, make_layout
from .plans cimport Plan, copied
from .step cimport Step
from .tensor cimport Tensor

import operator

import numpy as np

from .sizes import Size

cdef enum:
    # A part this small is copied out of a much larger array, which can then be updated in place.
    COPIED_BYTES = 2048
    MUCH_LARGER = 16

WHOLE = (None, None, None)


cdef object bound(object value):
    if value is None or type(value) is int or (type(value) is Size and not value.is_float):
        return value
    if type(value) is Size or not hasattr(value, "__index__"):
        raise TypeError(f"slice: a bound must be an integer or None, got {value!r:.60}")
    return operator.index(value)


def basic_index(Tensor x not None, key):
    """The index for what stands between the brackets, or None if that holds an array or a bool."""
    cdef list index = []
    cdef Py_ssize_t ndim = len(x.spec().shape), free = ndim, gap = -1
    for entry in <tuple>key if type(key) is tuple else (key,):
        if type(entry) is slice:
            entry = (bound((<slice>entry).start), bound((<slice>entry).stop), bound((<slice>entry).step))
        elif entry is Ellipsis:
            if gap >= 0:
                raise IndexError("slice: an index can have only one ellipsis")
            gap = len(index)
            continue
        elif entry is not None and type(entry) is not int:
            if type(entry) is not Size and not isinstance(entry, np.integer):
                return None
            entry = bound(entry)
        index.append(entry)
        free -= entry is not None
    if free < 0:
        raise IndexError(f"slice: {ndim - free} indices are too many for shape {x.shape}")
    for _ in range(free):
        index.insert(len(index) if gap < 0 else gap, WHOLE)
    return tuple(index)


cpdef tuple window(tuple shape, tuple strides, tuple index):
    """The offset, shape and strides of the part that `index` chooses."""
    cdef Py_ssize_t start, stop, step, length, size, axis = len(shape)
    cdef int64_t stride, offset = 0
    for entry in index:
        axis -= entry is not None
    if axis < 0:
        raise IndexError(f"slice: the index {index} is too long for shape {shape}")
    cdef list sizes = list(shape[:axis]), steps = list(strides[:axis])
    for entry in index:
        if entry is None:
            sizes.append(1)
            steps.append(0)
            continue
        size, stride = shape[axis], strides[axis]
        if type(entry) is tuple:
            if entry[2] is not None and entry[2] == 0:
                raise ValueError("slice: the step cannot be 0")
            PySlice_GetIndicesEx(slice(entry[0], entry[1], entry[2]), size, &start, &stop, &step, &length)
            offset += start * stride if length else 0
            sizes.append(length)
            steps.append(step * stride if length > 1 else 0)
        elif -size <= entry < size:
            start = entry
            offset += (start + size if start < 0 else start) * stride
        else:
            raise IndexError(f"slice: index {entry} is out of range for axis {axis} of size {size}")
        axis += 1
    return offset, tuple(sizes), tuple(steps)


cdef class GeneralPlan(Plan):
    """A plan that reads the attributes when it runs, and so is kept once for all their values."""


@cython.final
cdef class WindowPlan(GeneralPlan):
    """A view of the window that the attribute `index` chooses."""

    cpdef object run(self, tuple arrays, dict attrs):
        cdef Array array = arrays[0]
        cdef Layout whole = array.layout
        offset, shape, strides = window(whole.shape, whole.strides, attrs["index"])
        cdef Layout part = make_layout(whole.dtype, shape, strides, whole.device)
        array = array.view(offset, part)
        if (
            part.contiguous and 1 < part.size <= whole.size // MUCH_LARGER
            and part.size * part.dtype.itemsize <= COPIED_BYTES and whole.device == "cpu"
        ):
            return copied(array)
        return array


@cython.final
cdef class WindowUpdatePlan(GeneralPlan):
    """The first input with the second written to a window, by the step `step_for(strides)`."""

    cdef object step_for
    cdef dict steps

    def __init__(self, step_for):
        self.step_for, self.steps = step_for, {}

    cpdef object run(self, tuple arrays, dict attrs):
        return self.write(copied(arrays[0]), arrays[1], attrs["index"])

    cdef object run_reusing(self, tuple arrays, dict attrs):
        if (<Array>arrays[0]).layout.contiguous and arrays[0] is not arrays[1]:
            return self.write(arrays[0], arrays[1], attrs["index"])
        return self.run(arrays, attrs)

    cdef Array write(self, Array result, Array update, tuple index):
        cdef char* data[3]
        offset, shape, strides = window(result.layout.shape, result.layout.strides, index)
        if shape != update.layout.shape:
            raise ValueError(f"slice: cannot put shape {update.layout.shape} into a part of shape {shape}")
        cdef Step step = self.steps.get(strides)
        if step is None:
            step = self.steps[strides] = self.step_for(strides)
        data[0] = update.data
        data[1] = data[2] = result.data + <int64_t>offset * result.layout.dtype.itemsize
        if update.layout.size:
            step.execute(data)
        return result
