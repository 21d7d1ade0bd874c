"""Python and NumPy values as tensors."""

cimport numpy as cnp

from .array cimport from_numpy
from .dtypes cimport as_dtype
from .graph cimport SIZE, Node, current_trace, new_node
from .operators cimport STACK, operators
from .plans cimport copied
from .tensor cimport Tensor, alias, constant, new_tensor, snapshot

import contextvars

import numpy as np

from .sizes import Size

cnp.import_array()

# NumPy keeps its handling of overflow in a context variable. Entering `errstate` takes a microsecond.
cdef object QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")


cpdef Tensor as_tensor(object value):
    """`value` itself if it is a tensor; else a new one, with NumPy's choice of dtype."""
    if type(value) is not Tensor:
        value = size_value(value) if type(value) is Size else from_data(value)
    cdef Node node = (<Tensor>value).node
    return alias(value) if node is not None and node.weak else <Tensor>value


def from_data(value, dtype=None):
    """A copy of a number, an array or nested lists."""
    if isinstance(value, (list, tuple)) and holds_tensors(value, 0):
        return operators[STACK](value, dtype)
    refuse_masked(value)
    if dtype is not None:
        dtype = as_dtype(dtype).dtype
    if value is None or isinstance(value, (str, bytes)):
        raise TypeError(f"cannot make a tensor of {value!r:.60}; expected numbers")
    cdef bint as_it_is = type(value) is cnp.ndarray and (dtype is None or dtype is value.dtype)
    cdef cnp.ndarray data = value if as_it_is else QUIET.copy().run(np.array, value, dtype, order="C")
    if data.descr.kind in b"OUS":
        raise TypeError(f"cannot make a tensor of {value!r:.60}; expected numbers of at most 64 bits")
    trace = current_trace()
    if trace is not None and cnp.PyArray_Check(value):
        trace.watch(value)
    array = from_numpy(data, as_it_is)
    return constant(copied(array) if array.shared else array)


cdef int refuse_masked(object value) except -1:
    # NumPy imports `ma` on first use, which only a subclass of ndarray is worth.
    if cnp.PyArray_Check(value) and type(value) is not cnp.ndarray and isinstance(value, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; call .filled() first")
    return 0


cdef bint holds_tensors(object items, int depth) except -1:
    for item in items:
        if type(item) is float or type(item) is int:
            continue
        if type(item) is Tensor or type(item) is Size:
            return True
        if isinstance(item, (list, tuple)) and depth < 64 and holds_tensors(item, depth + 1):
            return True
    return False


cdef Tensor size_value(object size):
    trace = current_trace()
    if trace is None or trace.sizes is not size.table:
        raise RuntimeError(f"the size {size} escaped from its trace")
    cdef Node node = new_node(SIZE, (), (), as_dtype(float if size.is_float else int), "cpu")
    node.detail, node.weak = size, True
    return new_tensor(None, node)


cdef object as_operand(object value, bint borrow):
    """A tensor or a Python scalar. With `borrow`, a NumPy array is read in place."""
    kind = type(value)
    if kind is Tensor or kind is float or kind is int or kind is bool or kind is complex:
        return value
    if kind is Size:
        return size_value(value)
    if borrow and kind is cnp.ndarray and current_trace() is None:
        return new_tensor(from_numpy(value, True), None)
    return from_data(value)


def shared_with(value, dtype=None):
    """A tensor over the memory of a NumPy array or a buffer, which its owner may still change."""
    refuse_masked(value)
    cdef cnp.ndarray data = np.asarray(value, None if dtype is None else as_dtype(dtype).dtype, copy=False)
    trace = current_trace()
    if trace is not None:
        return from_data(data)
    array = from_numpy(data, True)
    if not array.shared:
        raise ValueError("this array cannot be shared: it is unaligned or in a foreign byte order")
    return new_tensor(array, None)


def unshared(Tensor tensor not None):
    """A new handle on the same value, in memory that nobody outside can write to."""
    tensor = snapshot(tensor)
    if tensor.array is not None and tensor.array.shared:
        tensor.array = copied(tensor.array)
    return tensor
