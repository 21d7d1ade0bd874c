cimport cython

from .op cimport Record


@cython.final
cdef class Op(Record):
    cdef object __weakref__

    cdef object dispatch(self, tuple args, dict attrs, bint reuse)
