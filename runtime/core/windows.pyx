"""The windows that integers, slices and new axes open on an array.

An *index* has an entry per axis, counted from the end: an integer, a slice as (start, stop, step), or
None for a new axis. Loops use another one in every round, so the plans here serve all of them.
"""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_INCREF, PyObject
from cpython.slice cimport PySlice_AdjustIndices
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t

from . cimport dtypes
from .array cimport Array, from_scalar
from .graph cimport thread_state
from .layout cimport MAX_RANK, Layout, make_layout
from .operators cimport Operation
from .plans cimport Plan, copied
from .step cimport Step
from .tensor cimport Tensor, new_tensor

import operator

import numpy as np

from .sizes import Size

cdef extern from "Python.h":
    Py_ssize_t clamped "PyNumber_AsSsize_t"(object, PyObject*) except? -1

cdef enum:
    MUCH_LARGER = 16
    MOST_STEPS = 16

cdef struct Window:
    int64_t offset
    int rank
    int64_t sizes[MAX_RANK]
    int64_t strides[MAX_RANK]

cdef tuple WHOLE = (None, None, None)


cdef object bound(object value):
    if value is None or type(value) is int or (type(value) is Size and not value.is_float):
        return value
    if type(value) is Size or not hasattr(value, "__index__"):
        raise TypeError(f"slice: a bound must be an integer or None, got {value!r:.60}")
    return operator.index(value)


cpdef tuple basic_index(Tensor x, key):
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
            if type(entry) is Tensor or (type(entry) is not Size and not isinstance(entry, np.integer)):
                return None
            entry = bound(entry)
        index.append(entry)
        free -= entry is not None
    if free < 0:
        raise IndexError(f"slice: {ndim - free} indices are too many for shape {x.shape}")
    for _ in range(free):
        index.insert(len(index) if gap < 0 else gap, WHOLE)
    return tuple(index)


cdef inline int add_axis(Window* window, int64_t size, int64_t stride) except -1:
    if window.rank == MAX_RANK:
        raise ValueError(f"slice: a tensor has at most {MAX_RANK} dimensions")
    window.sizes[window.rank], window.strides[window.rank] = size, stride if size > 1 else 0
    window.rank += 1
    return 0


cdef int locate(Window* window, tuple shape, tuple strides, tuple index) except -1:
    cdef Py_ssize_t i, start, stop, step, size, axis = len(shape)
    cdef int64_t stride
    for entry in index:
        axis -= entry is not None
    if axis < 0:
        raise IndexError(f"slice: the index {index} is too long for shape {shape}")
    window.offset = window.rank = 0
    for i in range(axis):
        add_axis(window, shape[i], strides[i])
    for entry in index:
        if entry is None:
            add_axis(window, 1, 0)
            continue
        size, stride = shape[axis], strides[axis]
        if type(entry) is tuple:
            first, last, gap = <tuple>entry
            step = 1 if gap is None else max(clamped(gap, NULL), -PY_SSIZE_T_MAX)
            if step == 0:
                raise ValueError("slice: the step cannot be 0")
            start = clamped(first, NULL) if first is not None else 0 if step > 0 else size
            stop = clamped(last, NULL) if last is not None else size if step > 0 else -1 - size
            size = PySlice_AdjustIndices(size, &start, &stop, step)
            window.offset += start * stride if size else 0
            add_axis(window, size, step * stride if size > 1 else 0)
        else:
            start = clamped(entry, NULL)
            if not -size <= start < size:
                raise IndexError(f"slice: index {entry} is out of range for axis {axis} of size {size}")
            window.offset += (start + size if start < 0 else start) * stride
        axis += 1
    return 0


cdef tuple as_tuple(const int64_t* values, int count):
    cdef tuple result = PyTuple_New(count)
    cdef int i
    for i in range(count):
        value = <object>values[i]
        Py_INCREF(value)
        PyTuple_SET_ITEM(result, i, value)
    return result


def window_view(tuple shape, tuple strides, tuple index):
    """The offset and the strides of the part that `index` chooses."""
    cdef Window window
    locate(&window, shape, strides, index)
    return window.offset, as_tuple(window.strides, window.rank)


def read_window(Operation read not None, Tensor x not None, key):
    """`read(x, index=...)` for a key that is basic; else None."""
    cdef tuple index = basic_index(x, key)
    return None if index is None else read.call((x,), {"index": index})


def write_window(Operation write not None, Tensor x not None, key, value):
    """`write.reusing(x, value, index=...)` for a basic key and a value that is a number, or a
    tensor that fits as it is; else None."""
    cdef tuple index = basic_index(x, key)
    if index is None or x.array is None or thread_state().trace != NULL:
        return None
    cdef Layout whole = x.array.layout
    cdef Window window
    locate(&window, whole.shape, whole.strides, index)
    cdef tuple shape = as_tuple(window.sizes, window.rank)
    cdef Array update
    if type(value) is Tensor:
        update = (<Tensor>value).array
        if update is None or update.layout.shape != shape:
            return None
    elif whole.device == "cpu" and (
        type(value) is float and whole.dtype.category == dtypes.REAL
        or type(value) is int and whole.dtype.category != dtypes.BOOLEAN
    ):
        update = from_scalar(value, whole.dtype)
        if shape:
            update = update.view(0, make_layout(whole.dtype, shape, (0,) * window.rank))
        value = new_tensor(update, None)
    else:
        return None
    return write.call_reusing((x, value), {"index": index})


cdef Array copied_for_update(Array array):
    cdef Array result = copied(array)
    result.contested = array.layout.contiguous
    return result


cdef class GeneralPlan(Plan):
    """A plan that reads the attributes when it runs, and so is kept once for all their values."""


cdef inline bint equal(tuple known, const int64_t* values, int count) except -1:
    cdef int i
    if len(known) != count:
        return False
    for i in range(count):
        if <int64_t>known[i] != values[i]:
            return False
    return True


@cython.final
cdef class WindowPlan(GeneralPlan):
    """A view of the window that the attribute `index` chooses."""

    cdef Layout latest  # a loop moves the window more often than it changes its shape

    cpdef object run(self, tuple arrays, dict attrs):
        cdef Array array = arrays[0]
        cdef Layout whole = array.layout, part = self.latest
        cdef Window window
        locate(&window, whole.shape, whole.strides, attrs["index"])
        if part is None or not (
            equal(part.shape, window.sizes, window.rank) and equal(part.strides, window.strides, window.rank)
        ):
            shape, strides = as_tuple(window.sizes, window.rank), as_tuple(window.strides, window.rank)
            part = self.latest = make_layout(whole.dtype, shape, strides, whole.device)
        cdef Array view = array.view(window.offset, part)
        # While a loop reads and assigns parts, each view that is still alive would make the next
        # assignment copy the whole.
        return copied(view) if array.contested and 1 < part.size <= whole.size // MUCH_LARGER else view


@cython.final
cdef class WindowUpdatePlan(GeneralPlan):
    """The first input with the second written to a window, by the step `step_for(strides)`."""

    cdef object step_for
    cdef dict steps

    def __init__(self, step_for):
        self.step_for, self.steps = step_for, {}

    cpdef object run(self, tuple arrays, dict attrs):
        return self.write(copied_for_update(arrays[0]), arrays[1], attrs["index"])

    cdef object run_reusing(self, tuple arrays, dict attrs):
        if (<Array>arrays[0]).layout.contiguous and arrays[0] is not arrays[1]:
            return self.write(arrays[0], arrays[1], attrs["index"])
        return self.run(arrays, attrs)

    cdef Array write(self, Array result, Array update, tuple index):
        cdef char* data[3]
        cdef Window window
        locate(&window, result.layout.shape, result.layout.strides, index)
        if not equal(update.layout.shape, window.sizes, window.rank):
            shape = as_tuple(window.sizes, window.rank)
            raise ValueError(f"slice: cannot put shape {update.layout.shape} into a part of shape {shape}")
        strides = as_tuple(window.strides, window.rank)
        cdef Step step = self.steps.get(strides)
        if step is None:
            if len(self.steps) == MOST_STEPS:
                self.steps.clear()
            step = self.steps[strides] = self.step_for(strides)
        data[0] = update.data
        data[1] = data[2] = result.data + window.offset * result.layout.dtype.itemsize
        if update.layout.size:
            step.execute(data)
        return result
