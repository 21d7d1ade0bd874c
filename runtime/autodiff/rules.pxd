from ..core.graph cimport Node
from .arithmetic cimport Cotangent

cpdef tuple operands_of(Node node)
cdef Cotangent pull_partial(
    object op, dict attrs, tuple operands, object g, Py_ssize_t position, bint keep_mask
)
cpdef list pull(object op, dict attrs, tuple operands, object g, tuple wanted, tuple keep_masks)
cpdef object push(object op, dict attrs, tuple operands, tuple tangents)
cpdef int check_integers(object op, Node source, Node result) except -1
