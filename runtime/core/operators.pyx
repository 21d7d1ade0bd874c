"""The table of functions behind `x + y` and the other operators.

The core states no op, so plugins fill the table, through `tensor_method`. Two entries are not
Python's: `__astype__(x, dtype)` casts, and `__stack__(items, dtype)` makes one tensor of nested lists
that hold some.
"""

OPERATORS = [
    f"__{name}__"
    for name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift "
    "neg pos abs invert getitem setitem astype stack lt le eq ne gt ge".split()
]
cdef list operators = [None] * len(OPERATORS)


cdef class Operation:
    """What C can call without a detour through Python. `Op` is the one, and comes after `Tensor`."""

    cdef object call(self, tuple args, dict attrs):
        raise NotImplementedError

    cdef object call_reusing(self, tuple args, dict attrs):
        raise NotImplementedError
