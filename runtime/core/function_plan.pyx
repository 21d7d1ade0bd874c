"""Calling a Python kernel on NumPy arrays, and making values of what it returns."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject_Call
from cpython.ref cimport PyObject
from libc.string cimport memcpy

from .array cimport Array, empty, from_numpy
from .holders cimport Py_REFCNT
from .layout cimport Layout, make_layout
from .plans cimport Plan

import numpy as np

from .loop import blame_kernel, checked_results

cnp.import_array()

cdef enum:
    COPIED_BYTES = 8192


@cython.final
cdef class FunctionPlan(Plan):
    """A Python function of NumPy arrays, whose results must match `specs` unless that is None."""

    cdef object function
    cdef list specs
    cdef str label
    cdef bint writable
    cdef list small  # the results' layouts, if they are cheaper to copy than to adopt

    def __init__(self, function, specs, str label, bint writable=False):
        self.function, self.label, self.writable = function, label, writable
        self.specs = None if specs is None else [(spec.shape, spec.dtype) for spec in specs]
        layouts = [make_layout(spec.dtype, spec.shape) for spec in specs or ()]
        if layouts and sum([x.size * x.dtype.itemsize for x in layouts]) <= COPIED_BYTES:
            self.small = layouts

    cpdef object run(self, tuple arrays, dict attrs):
        cdef tuple inputs = tuple([(<Array>array).numpy() for array in arrays])
        for each in inputs if self.writable else ():
            cnp.PyArray_ENABLEFLAGS(each, cnp.NPY_ARRAY_WRITEABLE)
        try:
            results = PyObject_Call(self.function, inputs, attrs or {})
            if self.small is not None and (result := copies_if_alike(results, self.small)) is not None:
                return result
            if self.specs is None and cnp.PyArray_CheckExact(results):
                return adopt(results)
            if self.specs is not None:
                results = checked_results(results, self.specs)
            else:
                results = [np.asarray(r) for r in (results if isinstance(results, tuple) else (results,))]
        except Exception as error:
            blame_kernel(error, self.label)
            raise
        owned = [adopt(results.pop()) for _ in range(len(results))]
        return owned[0] if len(owned) == 1 else tuple(reversed(owned))


cdef object copies_if_alike(object results, list layouts):
    if len(layouts) == 1:
        return copy_if_alike(results, layouts[0])
    if not isinstance(results, tuple) or len(results) != len(layouts):
        return None
    copies = [copy_if_alike(results[i], layouts[i]) for i in range(len(layouts))]
    return None if None in copies else tuple(copies)


cdef Array copy_if_alike(object result, Layout layout):
    """A copy of what a kernel returned, if that is a NumPy array or scalar with just this layout."""
    if cnp.PyArray_CheckScalar(result) and not cnp.PyArray_Check(result):
        result = cnp.PyArray_FROM_O(result)
    if not cnp.PyArray_CheckExact(result) or not cnp.PyArray_IS_C_CONTIGUOUS(result):
        return None
    if <PyObject*>cnp.PyArray_DESCR(result) != <PyObject*>layout.dtype._numpy or result.shape != layout.shape:
        return None
    cdef Array array = empty(layout)
    memcpy(array.data, cnp.PyArray_DATA(result), layout.size * layout.dtype.itemsize)
    return array


cdef Array adopt(object result):
    """A kernel's result as a value: copied if the kernel, or an input, can still reach its memory."""
    cdef PyObject* link = <PyObject*>result
    while link != NULL:
        if not cnp.PyArray_Check(<object>link) or Py_REFCNT(link) > 1:
            return from_numpy(np.array(result, order="C"), False)
        link = cnp.PyArray_BASE(<cnp.ndarray>link)
    return from_numpy(result, False)
