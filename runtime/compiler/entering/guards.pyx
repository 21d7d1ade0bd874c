"""Checking, at each call, that what a traced function read from outside is still the same."""

cimport cython
cimport numpy as cnp
from cpython.dict cimport PyDict_GetItem
from cpython.ref cimport PyObject
from libc.string cimport memcmp

from collections.abc import Mapping
from types import MethodType

cnp.import_array()

cdef extern from "Python.h":
    PyObject* PyCell_GET(object)

cpdef enum Place:
    ITEM  # of a dict, such as a module's globals
    CELL
    ATTRIBUTE
    CONTENTS  # of a list, a mapping, a set or a NumPy array

MISSING = object()
cdef object missing = MISSING
cdef tuple BY_VALUE = (int, str, bytes, range, MethodType)


cpdef object read(Place place, object owner, object key):
    cdef PyObject* value
    if place == ATTRIBUTE:
        return getattr(owner, key, missing)
    value = PyDict_GetItem(owner, key) if place == ITEM else PyCell_GET(owner)
    return missing if value == NULL else <object>value


cdef bint same(object old, object new) except -1:
    if old is new:
        return True
    kind = type(old)
    if kind is not type(new):
        return False
    if kind is tuple:
        return same_items(old, new)
    if kind is float or kind is complex or isinstance(old, cnp.generic):
        return repr(old) == repr(new)
    return kind in BY_VALUE and old == new


cdef bint same_items(tuple old, object new) except -1:
    cdef Py_ssize_t i = 0
    if len(old) != len(new):
        return False
    for item in new:
        if not same(old[i], item):
            return False
        i += 1
    return True


cdef bint same_array(cnp.ndarray old, cnp.ndarray new) except -1:
    if not cnp.PyArray_SAMESHAPE(old, new) or old.descr != new.descr:
        return False
    new = cnp.PyArray_GETCONTIGUOUS(new)
    return memcmp(old.data, new.data, cnp.PyArray_NBYTES(old)) == 0


@cython.final
cdef class Guard:
    """A place, and the `value` that it had. That of a mapping's contents goes with `key`, its keys."""

    cdef readonly Place place
    cdef readonly object owner, key, value

    def __init__(self, Place place, owner, key=None):
        self.place, self.owner, self.key = place, owner, key
        if place != CONTENTS:
            self.value = read(place, owner, key)
        elif isinstance(owner, cnp.ndarray):
            self.value = owner.copy()
        elif isinstance(owner, Mapping):
            self.key, self.value = tuple(owner), tuple(owner.values())
        else:
            self.value = tuple(owner)

    cpdef bint holds(self) except -1:
        if self.place != CONTENTS:
            return same(self.value, read(self.place, self.owner, self.key))
        if type(self.value) is not tuple:
            return same_array(self.value, self.owner)
        if self.key is not None:
            return same_items(self.key, self.owner) and same_items(self.value, self.owner.values())
        return same_items(self.value, self.owner)

    def restore(self):
        """Put the value back."""
        if self.place == ITEM:
            self.owner[self.key] = self.value
        elif self.place == CELL:
            self.owner.cell_contents = self.value
        elif self.place == ATTRIBUTE:
            setattr(self.owner, self.key, self.value)
        elif self.key is not None:
            self.owner.clear()
            self.owner.update(zip(self.key, self.value))
        elif type(self.owner) is list:
            self.owner[:] = self.value


cpdef bint all_hold(list guards) except -1:
    for guard in guards:
        if not (<Guard>guard).holds():
            return False
    return True
