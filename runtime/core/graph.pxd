cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from .array cimport Array
from .dtypes cimport DType
from .layout cimport Spec

cpdef enum NodeKind:
    SOURCE  # an input, a leaf or a constant
    APPLY  # an op on its inputs
    PICK  # one output of an op that has several
    ALIAS  # its input under a new identity
    STOP  # its input, with every derivative blocked
    SIZE  # the value of an unknown size

cdef struct State:
    bint no_grad
    bint deriving
    PyObject* scope
    PyObject* trace
    PyObject* watcher

cdef State* thread_state() noexcept nogil


cdef class Scope:
    cdef readonly bint open
    cdef readonly int64_t serial
    cdef readonly Scope trace
    cdef Scope parent
    cdef PyObject* outer_trace
    cdef list leaves


@cython.final
cdef class Node(Spec):
    cdef readonly NodeKind kind
    cdef readonly object op
    cdef readonly tuple inputs
    cdef readonly dict attrs
    cdef readonly Array array
    cdef readonly str device
    cdef readonly int64_t serial
    cdef readonly int index
    cdef public object detail
    cdef public Scope scope
    cdef public Scope tape
    cdef readonly Scope trace
    cdef public object owner
    cdef public object origin
    cdef public bint leaf
    cdef public bint weak
    cdef public bint no_grad
    cdef readonly bint derived
    cdef bint freed
    cdef bint from_integer
    cdef int readers
    cdef unsigned long long reads

    cdef void inherit(self, Node parent, bint taping) noexcept
    cdef void free_saved(self) noexcept


cdef inline bint is_open(Scope scope) noexcept:
    return scope is not None and scope.open


cdef inline bint is_live(Node node) noexcept:
    return node is not None and (is_open(node.scope) or is_open(node.tape))


cdef inline bint reads_input(unsigned long long reads, Py_ssize_t position) noexcept:
    return reads >> min(position, 62) & 1


cdef inline bint reads_output(unsigned long long reads) noexcept:
    return reads >> 63


cdef Node new_node(NodeKind kind, tuple inputs, tuple shape, DType dtype, str device)
cpdef Scope current_scope()
cpdef Scope current_trace()
cpdef list ancestors(roots, int64_t oldest=*, bint live_only=*)
