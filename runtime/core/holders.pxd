# Memory may be overwritten or handed out only if nobody else holds it, which reference counts tell.

from cpython.ref cimport PyObject

cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(PyObject*)


cdef inline bint has_one_holder(PyObject* link) except -1:
    """Whether that is so of each link, from an array along `.base` to what owns its memory."""
    while Py_REFCNT(link) == 1:
        base = getattr(<object>link, "base", None)
        if base is None:
            return True
        link, base = <PyObject*>base, None
    return False
