"""The dtypes, and NumPy 2's rules for promoting them."""

import numpy as np


cdef class DType:
    """The type of a tensor's elements. As in NumPy, it equals its name, NumPy's dtype and a Python type."""

    def __init__(self):
        raise TypeError("dtypes are fixed; use one of rt.float32, rt.int64 and so on")

    @property
    def dtype(self):
        """NumPy's dtype; under this name, NumPy accepts ours wherever it takes one."""
        if self._numpy is None:
            if self.code == BFLOAT16:
                import ml_dtypes  # slow to import

                self._numpy = np.dtype(ml_dtypes.bfloat16)
            else:
                self._numpy = np.dtype(self.name)
        return self._numpy

    def __repr__(self):
        return self.name

    def __hash__(self):
        return self.code

    def __eq__(self, other):
        if isinstance(other, DType):
            return self is other
        if isinstance(other, str):
            return self.name == other
        if isinstance(other, np.dtype) or isinstance(other, type) and issubclass(other, np.generic):
            return self.name == np.dtype(other).name
        if other is bool or other is int or other is float or other is complex:
            return self is known[other]
        return NotImplemented

    def __reduce__(self):
        return as_dtype, (self.name,)


cdef DType define(int code, str name, str letter, str kind, int itemsize):
    cdef DType dtype = DType.__new__(DType)
    dtype.code, dtype.name, dtype.char, dtype.kind, dtype.itemsize = code, name, letter, kind, itemsize
    dtype.category = {"b": BOOLEAN, "i": INTEGER, "u": INTEGER, "f": REAL, "c": COMPLEX}[kind]
    dtype.is_half = code == FLOAT16 or code == BFLOAT16
    return dtype


bool_ = define(BOOL, "bool", "?", "b", 1)
int8 = define(INT8, "int8", "b", "i", 1)
uint8 = define(UINT8, "uint8", "B", "u", 1)
int16 = define(INT16, "int16", "h", "i", 2)
uint16 = define(UINT16, "uint16", "H", "u", 2)
int32 = define(INT32, "int32", "i", "i", 4)
uint32 = define(UINT32, "uint32", "I", "u", 4)
int64 = define(INT64, "int64", "l", "i", 8)
uint64 = define(UINT64, "uint64", "L", "u", 8)
float16 = define(FLOAT16, "float16", "e", "f", 2)
bfloat16 = define(BFLOAT16, "bfloat16", "E", "f", 2)
float32 = define(FLOAT32, "float32", "f", "f", 4)
float64 = define(FLOAT64, "float64", "d", "f", 8)
complex64 = define(COMPLEX64, "complex64", "F", "c", 8)
complex128 = define(COMPLEX128, "complex128", "D", "c", 16)

INTEGERS = (int8, uint8, int16, uint16, int32, uint32, int64, uint64)
FLOATS = (float16, bfloat16, float32, float64)
COMPLEXES = (complex64, complex128)
ALL = (bool_, *INTEGERS, *FLOATS, *COMPLEXES)
BY_CHAR = {dtype.char: dtype for dtype in ALL} | {"q": int64, "Q": uint64}

cdef dict known = {dtype.name: dtype for dtype in ALL}
known.update({bool: bool_, int: int64, float: float64, complex: complex128})


cpdef DType as_dtype(object value):
    """Our dtype for one of ours or NumPy's, a name, or a Python number type."""
    if type(value) is DType:
        return <DType>value
    try:
        return known[value]
    except (KeyError, TypeError):
        pass
    try:
        dtype = known[np.dtype(value).name] if value is not None else None
    except (KeyError, TypeError, ValueError):
        dtype = None
    if dtype is None:
        raise TypeError(f"{value!r} is not a supported dtype; expected one of {ALL}")
    if isinstance(value, (np.dtype, type)):
        known[value] = dtype
    return dtype


cpdef bint casts_safely(DType source, DType target) noexcept:
    """Whether NumPy would say that `target` holds every value of `source`."""
    if source is target or source.category == BOOLEAN:
        return True
    if source.category > target.category:
        return False
    cdef int have = source.itemsize // (2 if source.category == COMPLEX else 1)
    cdef int room = target.itemsize // (2 if target.category == COMPLEX else 1)
    if target.category == INTEGER:
        return room > have and not (source.kind == "i" and target.kind == "u")
    if source.category == INTEGER:
        return room > have or room == 8
    return room >= have and not target.is_half


cpdef DType promote_types(DType first, DType second):
    """The narrowest dtype that holds both."""
    if casts_safely(first, second):
        return second
    if casts_safely(second, first):
        return first
    for dtype in ALL:
        if casts_safely(first, dtype) and casts_safely(second, dtype):
            return dtype


cpdef DType promote_weak(DType strong, DType weak):
    """The dtype of a tensor combined with a Python scalar, which decides only the kind."""
    if weak.category <= strong.category:
        return strong
    if strong.category == REAL:
        return promote_types(strong, complex64)
    return weak


cpdef DType widened(DType dtype):
    """The dtype in which `dtype` is computed: float32 for the halves."""
    return float32 if dtype.is_half else dtype
