"""An `Array` is a value in memory: a layout and a pointer. Tensors are handles on arrays."""

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.ref cimport Py_INCREF, PyObject, PyTypeObject
from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from . cimport dtypes
from .dtypes cimport DType, as_dtype
from .holders cimport Py_REFCNT
from .layout cimport MAX_RANK, Layout, make_layout
from .memory cimport allocate, release

import numpy as np

from .devices import backend
from .dtypes import ALL

cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    object PyArray_NewFromDescr(
        PyTypeObject*, cnp.dtype, int, cnp.npy_intp*, cnp.npy_intp*, void*, int, PyObject*
    )

cnp.import_array()

cdef list scalar_layouts = [make_layout(dtype, ()) for dtype in ALL]


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Array:
    """`base` keeps memory alive that is not the array's own. Others may write to a `shared` array."""

    def __dealloc__(self):
        if self.capacity:
            release(self.data, self.capacity)

    @staticmethod
    def wrap(Layout layout not None, uintptr_t address, owner, bint shared=False):
        """An array over memory that `owner` keeps alive, on any device."""
        cdef Array array = Array.__new__(Array)
        array.layout, array.data, array.base, array.shared = layout, <char*>address, owner, shared
        return array

    @property
    def address(self):
        return <uintptr_t>self.data

    cpdef Array view(self, int64_t offset, Layout layout):
        """The same memory, read from element `offset` on with another layout."""
        cdef Array view = Array.__new__(Array)
        cdef char* start = self.data + offset * layout.dtype.itemsize if layout.size else self.data
        view.layout = layout
        if layout.size == 1 and layout.device == "cpu":
            # A single element must not pin a large buffer, or keep it from being written in place.
            view.data = <char*>view.small
            memcpy(view.data, start, layout.dtype.itemsize)
        else:
            view.data, view.shared = start, self.shared
            view.base = self.base if type(self.base) is Array else self
        return view

    cdef bint owns_buffer(self) noexcept:
        """Whether no other array can see these elements, each of which has its own address."""
        if self.shared or not self.layout.dense:
            return False
        # On another device, `base` is an allocation that serves this array alone.
        cdef bint foreign = self.layout.device != "cpu"
        if type(self.base) is Array:
            return Py_REFCNT(<PyObject*>self.base) == 1 and ((<Array>self.base).base is None or foreign)
        return self.base is None or foreign

    cpdef object numpy(self):
        """A read-only NumPy array over the same memory."""
        cdef Layout layout = self.layout
        if layout.device != "cpu":
            raise TypeError(f"the tensor is on {layout.device}; call .to_device('cpu') first")
        cdef cnp.npy_intp shape[MAX_RANK]
        cdef cnp.npy_intp strides[MAX_RANK]
        cdef int axis
        for axis in range(len(layout.shape)):
            shape[axis] = layout.shape[axis]
            strides[axis] = <int64_t>layout.strides[axis] * layout.dtype.itemsize
        descriptor = layout.dtype._numpy if layout.dtype._numpy is not None else layout.dtype.dtype
        Py_INCREF(descriptor)
        result = PyArray_NewFromDescr(
            &PyArray_Type, descriptor, len(layout.shape), shape,
            NULL if layout.contiguous else strides, self.data, 0, NULL,
        )
        cnp.set_array_base(result, self)
        return result

    def on_cpu(self):
        """This array, or a copy of it if it is on another device."""
        if self.layout.device == "cpu":
            return self
        return backend(self.layout.device).plan_move(self.layout, "cpu").run((self,), None)

    cpdef object item(self):
        """The first element as a Python number."""
        if self.layout.dtype.code == dtypes.FLOAT64 and self.layout.device == "cpu":
            return (<double*>self.data)[0]
        if self.layout.dtype.code == dtypes.FLOAT32 and self.layout.device == "cpu":
            return (<float*>self.data)[0]
        return self.on_cpu().numpy().item(0)


cpdef Array empty(Layout layout):
    """A new array on the CPU with a dense layout and arbitrary contents."""
    cdef Array array = Array.__new__(Array)
    cdef int64_t capacity, nbytes = layout.size * layout.dtype.itemsize
    array.layout = layout
    if nbytes <= <int64_t>sizeof(array.small):
        array.data = <char*>array.small
        return array
    try:
        array.data = <char*>allocate(nbytes, &capacity)
    except MemoryError as error:
        raise MemoryError(f"{error} for shape {layout.shape} of {layout.dtype}") from None
    array.capacity = capacity
    return array


cpdef Array from_numpy(object array, bint shared):
    """An array over a NumPy array's memory; a copy if our loops cannot read that as it is."""
    cdef cnp.ndarray source = array
    cdef DType dtype = as_dtype(array.dtype)
    cdef int axis
    cdef bint readable = cnp.PyArray_ISALIGNED(source) and cnp.PyArray_ISNOTSWAPPED(source)
    strides = None
    if readable and not cnp.PyArray_IS_C_CONTIGUOUS(source):
        strides = tuple([source.strides[axis] // dtype.itemsize for axis in range(source.ndim)])
        readable = not any([source.strides[axis] % dtype.itemsize for axis in range(source.ndim)])
    if not readable:
        return from_numpy(np.array(array, dtype.dtype, order="C"), False)
    cdef Array result = Array.__new__(Array)
    result.layout = make_layout(dtype, array.shape, strides)
    result.data, result.base, result.shared = source.data, array, shared
    return result


cpdef Array from_scalar(object value, DType dtype):
    """A Python number as a 0-d array of bool, or of a dtype that is at least of the number's kind."""
    cdef Array array = Array.__new__(Array)
    array.layout = scalar_layouts[dtype.code]
    array.data = <char*>array.small
    if dtype.code == dtypes.FLOAT64:
        (<double*>array.data)[0] = value
    elif dtype.code == dtypes.FLOAT32:
        (<float*>array.data)[0] = <double>value
    elif dtype.code == dtypes.COMPLEX128:
        (<double*>array.data)[0], (<double*>array.data)[1] = value.real, value.imag
    elif dtype.code == dtypes.COMPLEX64:
        (<float*>array.data)[0], (<float*>array.data)[1] = <double>value.real, <double>value.imag
    elif dtype.category == dtypes.BOOLEAN:
        array.data[0] = bool(value)
    elif dtype.category == dtypes.INTEGER:
        store_integer(array.data, value, dtype)
    elif dtype.code == dtypes.BFLOAT16:
        (<int16_t*>array.data)[0] = bfloat16_bits(value)
    else:
        with np.errstate(over="ignore"):
            memcpy(array.data, (<cnp.ndarray>np.array(value, dtype.dtype)).data, dtype.itemsize)
    return array


cdef int store_integer(char* data, object value, DType dtype) except -1:
    cdef int overflow, bits = 8 * dtype.itemsize
    cdef bint has_sign = dtype.kind == "i"
    cdef int64_t pattern = PyLong_AsLongLongAndOverflow(value, &overflow)
    if overflow > 0 and bits == 64 and not has_sign and not value >> 64:
        pattern = <uint64_t>value
    # Shifting a number that fits leaves only its sign.
    elif overflow or (pattern >> (bits - 1) not in (0, -1 if has_sign else 1)):
        raise OverflowError(f"the Python integer {value} does not fit {dtype}")
    if bits == 8:
        (<int8_t*>data)[0] = <int8_t>pattern
    elif bits == 16:
        (<int16_t*>data)[0] = <int16_t>pattern
    elif bits == 32:
        (<int32_t*>data)[0] = <int32_t>pattern
    else:
        (<uint64_t*>data)[0] = pattern
    return 0


cdef int16_t bfloat16_bits(double value) noexcept:
    # Done here because ml_dtypes is slow to import.
    cdef float single = <float>value
    cdef unsigned int bits
    memcpy(&bits, &single, 4)
    return 0x7FC0 if value != value else <int16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
