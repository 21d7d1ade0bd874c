"""Arrays to and from DLPack 1.x capsules, on any device. `runtime.interop.dlpack` says when to share."""

from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName
from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t

from .array cimport Array
from .holders cimport has_one_holder
from .layout cimport MAX_RANK, Layout, make_layout
from .plans cimport copied
from .tensor cimport Tensor

from .dtypes import ALL

cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()

# DLTensor, with its DLDevice and DLDataType written out.
cdef struct Description:
    void* data
    int32_t device_type
    int32_t device_id
    int32_t ndim
    uint8_t code
    uint8_t bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset

ctypedef void (*Deleter)(void* managed) noexcept nogil

cdef struct Legacy:  # DLManagedTensor
    Description tensor
    void* context
    Deleter deleter

cdef struct Versioned:  # DLManagedTensorVersioned
    uint32_t major
    uint32_t minor
    void* context
    Deleter deleter
    uint64_t flags
    Description tensor

cdef union Managed:
    Legacy legacy
    Versioned versioned

cdef struct Export:
    Managed managed
    PyObject* array
    int64_t shape[MAX_RANK]
    int64_t strides[MAX_RANK]

cdef enum:
    READ_ONLY = 1
    IS_COPIED = 2

cdef dict CODES = {
    dtype: 4 if dtype.name == "bfloat16" else {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}[dtype.kind]
    for dtype in ALL
}
cdef dict DTYPES = {(code, 8 * dtype.itemsize, 1): dtype for dtype, code in CODES.items()}


cdef void delete_export(void* export) noexcept nogil:
    # A consumer may call this from any thread, even after Python has shut down.
    if Py_IsInitialized():
        with gil:
            Py_DECREF(<object>(<Export*>export).array)
    PyMem_RawFree(export)


cdef void delete_if_unused(object capsule) noexcept:
    if PyCapsule_IsValid(capsule, "dltensor"):
        delete_export(PyCapsule_GetPointer(capsule, "dltensor"))
    elif PyCapsule_IsValid(capsule, "dltensor_versioned"):
        delete_export(PyCapsule_GetPointer(capsule, "dltensor_versioned"))


def to_capsule(Array array not None, tuple device, bint versioned, bint is_copy):
    """A capsule that keeps `array` alive. It is marked read-only unless it `is_copy`, made for this."""
    cdef Layout layout = array.layout
    cdef Description tensor = Description(
        array.data, device[0], device[1], len(layout.shape), CODES[layout.dtype],
        8 * layout.dtype.itemsize, 1, NULL, NULL, 0,
    )
    cdef Export* export = <Export*>PyMem_RawCalloc(1, sizeof(Export))
    if export == NULL:
        raise MemoryError
    cdef int64_t inner = 1
    for axis in reversed(range(tensor.ndim)):
        export.shape[axis] = layout.shape[axis]
        # Our stride of 0 on an axis of size 1 would not look compact to every consumer.
        export.strides[axis] = inner if export.shape[axis] == 1 else layout.strides[axis]
        inner = export.shape[axis] * export.strides[axis]
    tensor.shape, tensor.strides, export.array = export.shape, export.strides, <PyObject*>array
    Py_INCREF(array)
    if not versioned:
        export.managed.legacy = Legacy(tensor, export, delete_export)
        return PyCapsule_New(export, "dltensor", delete_if_unused)
    export.managed.versioned = Versioned(
        1, 0, export, delete_export, IS_COPIED if is_copy else READ_ONLY, tensor
    )
    return PyCapsule_New(export, "dltensor_versioned", delete_if_unused)


cdef class Loan:
    """Another library's memory, which it gets back when the last array over it goes."""

    cdef void* managed
    cdef Deleter deleter

    def __dealloc__(self):
        if self.deleter != NULL:
            self.deleter(self.managed)


def from_capsule(capsule, str device):
    """A shared array over a capsule's memory. The capsule is used up."""
    cdef Loan loan = Loan.__new__(Loan)
    cdef Managed* managed
    cdef Description* tensor
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        managed = <Managed*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
        if managed.versioned.major != 1:
            raise BufferError(f"from_dlpack: got DLPack {managed.versioned.major}, and only 1 is supported")
        PyCapsule_SetName(capsule, "used_dltensor_versioned")
        tensor, loan.deleter = &managed.versioned.tensor, managed.versioned.deleter
    elif PyCapsule_IsValid(capsule, "dltensor"):
        managed = <Managed*>PyCapsule_GetPointer(capsule, "dltensor")
        PyCapsule_SetName(capsule, "used_dltensor")
        tensor, loan.deleter = &managed.legacy.tensor, managed.legacy.deleter
    else:
        raise BufferError(f"from_dlpack: expected an unused DLPack capsule, got {capsule!r:.60}")
    loan.managed = managed
    dtype = DTYPES.get((tensor.code, tensor.bits, tensor.lanes))
    if dtype is None:
        raise BufferError(f"from_dlpack: no dtype has DLPack code {tensor.code} and {tensor.bits} bits")
    shape = tuple([tensor.shape[axis] for axis in range(tensor.ndim)])
    strides = None if tensor.strides == NULL else tuple([tensor.strides[axis] for axis in range(tensor.ndim)])
    address = <uintptr_t>tensor.data + tensor.byte_offset
    return Array.wrap(make_layout(dtype, shape, strides, device), address, loan, True)


def share(Tensor tensor not None, bint may_move):
    """Open a tensor's memory to others' writes, which must reach no other value.

    If another value lies in that memory, the tensor moves to a copy, or the answer is False.
    """
    if not tensor.array.shared and not has_one_holder(<PyObject*>tensor.array):
        if not may_move:
            return False
        tensor.array = copied(tensor.array)
    tensor.array.shared = True
    return True
