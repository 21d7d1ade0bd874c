from .array cimport Array


cdef Array copied_for_update(Array array)
