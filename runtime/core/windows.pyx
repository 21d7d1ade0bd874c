"""The windows that integers, slices and new axes open on an array.

An *index* has an entry per axis, counted from the end: an integer, a slice as (start, stop, step), or
None for a new axis. Loops use another one in every round, so the plans here serve all of them.
"""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_INCREF, PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from cpython.slice cimport PySlice_AdjustIndices
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t, uint64_t

from . cimport dtypes
from .array cimport Array, from_scalar
from .graph cimport State, is_live, thread_state
from .holders cimport Py_REFCNT
from .layout cimport MAX_RANK, Layout, make_layout
from .operators cimport Operation
from .packing cimport Axis, copy_tile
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
    FEW = 4096
    RECENT_LAYOUTS = 127

cdef struct Window:
    int64_t offset
    int rank
    int64_t sizes[MAX_RANK]
    int64_t strides[MAX_RANK]

cdef tuple WHOLE = (None, None, None)
cdef list recent = [None] * RECENT_LAYOUTS  # a loop moves its windows more often than it changes their shapes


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


cdef inline int add_slice(Window* window, int64_t stride, Py_ssize_t size, first, last, gap) except -1:
    cdef Py_ssize_t step = 1 if gap is None else max(clamped(gap, NULL), -PY_SSIZE_T_MAX)
    if step == 0:
        raise ValueError("slice: the step cannot be 0")
    cdef Py_ssize_t start = clamped(first, NULL) if first is not None else 0 if step > 0 else size
    cdef Py_ssize_t stop = clamped(last, NULL) if last is not None else size if step > 0 else -1 - size
    size = PySlice_AdjustIndices(size, &start, &stop, step)
    window.offset += start * stride if size else 0
    return add_axis(window, size, step * stride if size > 1 else 0)


cdef int follow(
    Window* window, tuple shape, tuple strides, PyObject** entries, Py_ssize_t count, Py_ssize_t gap,
    Py_ssize_t free,
) except -1:
    """The window of these entries. Before the one at `gap`, `free` axes are taken whole."""
    cdef Py_ssize_t i, start, size, axis = 0
    window.offset = window.rank = 0
    for i in range(count + 1):
        while i == gap and free:
            add_axis(window, shape[axis], strides[axis])
            axis, free = axis + 1, free - 1
        entry = <object>entries[i] if i < count else Ellipsis
        if entry is None:
            add_axis(window, 1, 0)
        if entry is None or entry is Ellipsis:
            continue
        size = shape[axis]
        if type(entry) is slice:
            first, last, step = (<slice>entry).start, (<slice>entry).stop, (<slice>entry).step
            add_slice(window, strides[axis], size, first, last, step)
        elif type(entry) is tuple:
            first, last, step = <tuple>entry
            add_slice(window, strides[axis], size, first, last, step)
        else:
            start = clamped(entry, NULL)
            if not -size <= start < size:
                raise IndexError(f"slice: index {entry} is out of range for axis {axis} of size {size}")
            window.offset += (start + size if start < 0 else start) * <int64_t>strides[axis]
        axis += 1
    return 0


cdef int locate(Window* window, tuple shape, tuple strides, tuple index) except -1:
    cdef Py_ssize_t free = len(shape)
    for entry in index:
        free -= entry is not None
    if free < 0:
        raise IndexError(f"slice: the index {index} is too long for shape {shape}")
    return follow(window, shape, strides, PySequence_Fast_ITEMS(index), len(index), 0, free)


cdef inline bint is_plain_bound(object value) noexcept:
    return value is None or type(value) is int


cdef bint locate_key(Window* window, Layout whole, object key) except -1:
    """As `locate`, for what stands between the brackets. False unless it is made of Python integers."""
    cdef PyObject* single = <PyObject*>key
    cdef PyObject** entries = PySequence_Fast_ITEMS(key) if type(key) is tuple else &single
    cdef Py_ssize_t i, count = len(<tuple>key) if type(key) is tuple else 1
    cdef Py_ssize_t gap = count, free = len(whole.shape)
    for i in range(count):
        entry = <object>entries[i]
        if entry is Ellipsis and gap == count:
            gap = i
        elif type(entry) is int or type(entry) is slice and (
            is_plain_bound((<slice>entry).start) and is_plain_bound((<slice>entry).stop)
            and is_plain_bound((<slice>entry).step)
        ):
            free -= 1
        elif entry is not None:
            return False
    return free >= 0 and not follow(window, whole.shape, whole.strides, entries, count, gap, free)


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


cdef inline bint equal(tuple known, const int64_t* values, int count) except -1:
    cdef int i
    if len(known) != count:
        return False
    for i in range(count):
        if <int64_t>known[i] != values[i]:
            return False
    return True


cdef Array view_of(Array array, Window* window):
    cdef Layout whole = array.layout
    cdef uint64_t slot = whole.dtype.code
    cdef int i
    for i in range(window.rank):
        slot = (slot * 31 + window.sizes[i]) * 31 + window.strides[i]
    cdef Layout part = <Layout>recent[slot % RECENT_LAYOUTS]
    if part is None or part.dtype is not whole.dtype or part.device != whole.device or not (
        equal(part.shape, window.sizes, window.rank) and equal(part.strides, window.strides, window.rank)
    ):
        shape, strides = as_tuple(window.sizes, window.rank), as_tuple(window.strides, window.rank)
        part = recent[slot % RECENT_LAYOUTS] = make_layout(whole.dtype, shape, strides, whole.device)
    cdef Array view = array.view(window.offset, part)
    # While a loop reads and assigns parts, each view that is still alive would make the next
    # assignment copy the whole.
    return copied(view) if array.contested and 1 < part.size <= whole.size // MUCH_LARGER else view


cdef inline bint is_unobserved(Tensor x) noexcept:
    """Whether nothing would record or watch an op on `x`, so that only its result counts."""
    cdef State* state = thread_state()
    return x.array is not None and not is_live(x.node) and state.trace == NULL and state.watcher == NULL


def read_window(Operation read not None, otherwise, Tensor x not None, key):
    """`read(x, index=...)` for a key that is basic; else `otherwise(x, key)`."""
    cdef Window window
    if is_unobserved(x) and locate_key(&window, x.array.layout, key):
        return new_tensor(view_of(x.array, &window), None)
    cdef tuple index = None if type(key) is Tensor else basic_index(x, key)
    return otherwise(x, key) if index is None else read.call((x,), {"index": index})


cdef inline Array as_element(object value, Layout whole):
    """A Python number as a 0-d array, if that takes no conversion to another kind."""
    if whole.device == "cpu" and (
        type(value) is float and whole.dtype.category == dtypes.REAL
        or type(value) is int and whole.dtype.category != dtypes.BOOLEAN
    ):
        return from_scalar(value, whole.dtype)
    return None


cdef bint write_few(Tensor x, key, value) except -1:
    """Write a small part of at most two axes in place, which takes less time than finding a plan."""
    cdef Window window
    if not (is_unobserved(x) and Py_REFCNT(<PyObject*>x.array) == 1 and x.array.owns_buffer()) or value is x:
        return False
    cdef Layout whole = x.array.layout
    if whole.device != "cpu" or not locate_key(&window, whole, key) or window.rank > 2:
        return False
    cdef Array update = as_element(value, whole)
    if type(value) is Tensor and is_unobserved(value):
        update = (<Tensor>value).array
    if update is None or update.layout.dtype is not whole.dtype or update.layout.device != "cpu":
        return False
    cdef tuple strides = update.layout.strides
    if strides and not equal(update.layout.shape, window.sizes, window.rank):
        return False
    cdef int64_t i, itemsize = whole.dtype.itemsize
    cdef Axis axes[2]
    axes[0] = axes[1] = Axis(1, 0, 0)
    for i in range(window.rank):
        axes[2 - window.rank + i] = Axis(
            window.sizes[i], window.strides[i] * itemsize, <int64_t>strides[i] * itemsize if strides else 0
        )
    if not 0 < axes[0].count * axes[1].count <= FEW:
        return False
    copy_tile(x.array.data + window.offset * itemsize, update.data, axes[0], axes[1], itemsize)
    return True


def write_window(Operation write not None, stretching, otherwise, Tensor x not None, key, value):
    """`write.reusing(x, value, index=...)` for a basic key and a number, or a tensor that fits as it is.

    Other values go to `stretching(x, index, value)`, and other keys to `otherwise(x, key, value)`.
    """
    if write_few(x, key, value):
        return x
    cdef tuple index = None if type(key) is Tensor else basic_index(x, key)
    if index is None:
        return otherwise(x, key, value)
    if x.array is None or thread_state().trace != NULL:
        return stretching(x, index, value)
    cdef Layout whole = x.array.layout
    cdef Window window
    locate(&window, whole.shape, whole.strides, index)
    cdef tuple shape = as_tuple(window.sizes, window.rank)
    cdef Array element = as_element(value, whole)
    if element is not None:
        value = new_tensor(element.view(0, make_layout(whole.dtype, shape, (0,) * window.rank)), None)
    if type(value) is not Tensor or (<Tensor>value).array is None or (<Tensor>value).spec().shape != shape:
        return stretching(x, index, value)
    return write.call_reusing((x, value), {"index": index})


cdef Array copied_for_update(Array array):
    cdef Array result = copied(array)
    result.contested = array.layout.contiguous
    return result


cdef class GeneralPlan(Plan):
    """A plan that reads the attributes when it runs, and so is kept once for all their values."""


@cython.final
cdef class WindowPlan(GeneralPlan):
    """A view of the window that the attribute `index` chooses."""

    cpdef object run(self, tuple arrays, dict attrs):
        cdef Array array = arrays[0]
        cdef Window window
        locate(&window, array.layout.shape, array.layout.strides, attrs["index"])
        return view_of(array, &window)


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
