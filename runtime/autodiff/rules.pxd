from ..core.dtypes cimport DType
from ..core.graph cimport Node
from ..core.tensor cimport Tensor


cdef class Cotangent:
    cdef readonly Tensor value
    cdef readonly Tensor mask
    cdef bint clean

    cpdef Tensor applied(self)


cdef Cotangent cotangent(Tensor value, Tensor mask, bint clean)
cpdef Tensor wide(Tensor tensor)
cdef Cotangent narrowed(Cotangent g, DType dtype)
cdef Cotangent added(Cotangent total, Cotangent term)
cpdef tuple operands_of(Node node)
cdef Cotangent pull_partial(
    object op, dict attrs, tuple operands, object g, Py_ssize_t position, bint keep_mask
)
cpdef list pull(object op, dict attrs, tuple operands, object g, tuple wanted, tuple keep_masks)
cpdef object push(object op, dict attrs, tuple operands, tuple tangents)
cpdef int check_integers(object op, Node source, Node result) except -1
