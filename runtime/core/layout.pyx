"""What is known of a tensor without its data: a `Spec`, and a `Layout` once it lies in memory."""

cimport cython
from libc.stdint cimport int64_t

from .dtypes cimport DType, as_dtype

import operator

from .sizes import Size

MAX_DIMENSIONS = MAX_RANK

cdef enum:
    MOST_LAYOUTS = 16384

cdef object MOST_BYTES = 2 ** 62


@cython.no_gc
cdef class Spec:
    """A shape and a dtype. A size is an int, None for any size, or a name shared by equal sizes."""

    def __init__(self, shape, dtype="float64"):
        if not isinstance(shape, (tuple, list)):
            raise TypeError(f"Spec: the shape must be a tuple of sizes, got {shape!r}")
        self.shape = tuple([checked_size(size, shape) for size in shape])
        self.dtype = as_dtype(dtype)

    @property
    def ndim(self):
        return len(self.shape)

    def __repr__(self):
        return f"Spec({self.shape}, {self.dtype})"

    def __eq__(self, other):
        if not isinstance(other, Spec):
            return NotImplemented
        return self.dtype is (<Spec>other).dtype and self.shape == (<Spec>other).shape

    def __hash__(self):
        return hash((self.shape, self.dtype))

    def __reduce__(self):
        return Spec, (self.shape, self.dtype)


cdef object checked_size(object size, object shape):
    if type(size) is not int:
        if size is None or isinstance(size, (str, Size)):
            return size
        size = operator.index(size)
    if size < 0:
        raise ValueError(f"sizes cannot be negative, got the shape {tuple(shape)}")
    return size


cpdef Spec make_spec(tuple shape, DType dtype):
    """A spec from parts that need no checking."""
    cdef Spec spec = Spec.__new__(Spec)
    spec.shape, spec.dtype = shape, dtype
    return spec


@cython.final
@cython.no_gc
cdef class Layout(Spec):
    """A spec with strides, in elements, and a device. An axis of size 1 has stride 0.

    Equal layouts are nearly always one object, so caches compare them by identity. `dense` means
    contiguous in some order of the axes.
    """

    def __init__(self):
        raise TypeError("layouts come from make_layout")

    def __eq__(self, other):
        return self is other

    def __hash__(self):
        return <Py_ssize_t><void*>self >> 4

    def __repr__(self):
        return f"Layout({self.shape}, {self.dtype}, strides={self.strides}, {self.device})"


cdef dict layouts = {}


cpdef tuple contiguous_strides(tuple shape):
    cdef list strides = []
    stride = 1
    for size in reversed(shape):
        strides.append(stride if size != 1 else 0)
        stride *= size
    strides.reverse()
    return tuple(strides)


cpdef Layout make_layout(DType dtype, tuple shape, tuple strides=None, str device="cpu"):
    """The layout with these fields; contiguous if no strides are given."""
    key = (dtype.code, shape, strides, device)
    cdef Layout layout = layouts.get(key)
    if layout is not None:
        return layout
    if len(shape) > MAX_RANK:
        raise ValueError(f"a tensor has at most {MAX_RANK} dimensions, got {len(shape)}")
    size = extent = 1
    for length in shape:
        size *= length
        extent *= length or 1
    if extent * dtype.itemsize >= MOST_BYTES:
        raise ValueError(f"the shape {shape} is too large: its size in bytes overflows")
    natural = contiguous_strides(shape)
    if strides is None or size == 0:
        strides = natural
    elif 1 in shape:
        strides = tuple([stride if length != 1 else 0 for length, stride in zip(shape, strides)])
    normal_key = (dtype.code, shape, strides, device)
    layout = layouts.get(normal_key)
    if layout is None:
        layout = Layout.__new__(Layout)
        layout.dtype, layout.shape, layout.strides, layout.device = dtype, shape, strides, device
        layout.size, layout.contiguous = size, strides == natural
        layout.dense = layout.contiguous or is_dense(shape, strides)
    if len(layouts) >= MOST_LAYOUTS:
        layouts.clear()
    layouts[key] = layouts[normal_key] = layout
    return layout


cdef bint is_dense(tuple shape, tuple strides) except -1:
    expected = 1
    for stride, size in sorted(zip(strides, shape)):
        if size != 1 and stride != expected:
            return False
        expected *= size
    return True


cpdef tuple broadcast_strides(tuple shape, tuple strides, tuple target):
    """The strides that read an array as if it had the shape `target`."""
    if 1 in shape:
        strides = tuple([stride if size != 1 else 0 for size, stride in zip(shape, strides)])
    return (0,) * (len(target) - len(shape)) + strides


cpdef list nest(tuple shape, list strides, list itemsizes):
    """The axes of a step, from each operand's strides in elements."""
    cdef Py_ssize_t axis, i
    cdef list axes = [], entry
    for axis in range(len(shape)):
        entry = [shape[axis]]
        for i in range(len(strides)):
            entry.append(<int64_t>(<tuple>strides[i])[axis] * <int64_t>itemsizes[i])
        axes.append(tuple(entry))
    return axes
