cimport cython

from .array cimport Array
from .graph cimport Node
from .layout cimport Spec


@cython.final
cdef class Tensor:
    cdef Array array
    cdef Node node
    cdef Tensor gradient
    cdef object __weakref__

    cdef Spec spec(self)
    cdef Tensor resolved(self)
    cdef Tensor on_tape(self)
    cdef Array data(self, str use)


cdef inline Tensor new_tensor(Array array, Node node):
    cdef Tensor tensor = Tensor.__new__(Tensor)
    tensor.array, tensor.node = array, node
    return tensor


cpdef Tensor handle(Node node)
cpdef Tensor constant(Array array)
cpdef Node node_of(Tensor tensor)
cpdef Tensor alias(Tensor tensor)
cpdef Tensor stop_gradient(Tensor tensor)
cpdef Tensor assignable(Tensor tensor)
cpdef assign(Tensor tensor, Tensor value)
cpdef Tensor snapshot(Tensor tensor)
cpdef Tensor off_tape(Tensor tensor)
