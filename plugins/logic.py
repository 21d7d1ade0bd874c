"""Logic on truth values and on the bits of integers."""

from __future__ import annotations

import numpy as np

from runtime.plugin import NativeLibrary, Op, elementwise, hookimpl, ops_in, tensor_method

from .promotion import truth

__all__ = [
    "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "invert", "left_shift", "logical_and", "logical_not",
    "logical_or", "logical_xor", "right_shift",
]  # fmt: skip

_native = NativeLibrary("runtime_plugins.native.logic")


def _logical(ufunc: np.ufunc, doc: str) -> Op:
    name = ufunc.__name__
    return elementwise(name, getattr(_native, name), promote=truth, reference=ufunc, doc=doc)


def _bitwise(name: str, on_bools: str, ufunc: np.ufunc, doc: str) -> Op:
    loops = getattr(_native, on_bools) + getattr(_native, name)
    return elementwise(name, loops, domain=(-100, 100), reference=ufunc, doc=doc)


logical_and: Op = _logical(np.logical_and, "Whether both x and y are nonzero.")
logical_or: Op = _logical(np.logical_or, "Whether x or y is nonzero.")
logical_xor = _logical(np.logical_xor, "Whether exactly one of x and y is nonzero.")
logical_not = _logical(np.logical_not, "Whether x is zero.")
bitwise_and = _bitwise("bitwise_and", "logical_and", np.bitwise_and, "x & y.")
bitwise_or = _bitwise("bitwise_or", "logical_or", np.bitwise_or, "x | y.")
bitwise_xor = _bitwise("bitwise_xor", "logical_xor", np.bitwise_xor, "x ^ y.")
bitwise_invert = bitwise_not = invert = _bitwise("bitwise_invert", "logical_not", np.invert, "~x.")
bitwise_left_shift = left_shift = elementwise(
    "bitwise_left_shift",
    _native.left_shift,
    reference=np.left_shift,
    domain=[(-100, 100), (0, 7)],
    doc="x << y. Shifting by the dtype's width or more gives 0.",
)
bitwise_right_shift = right_shift = elementwise(
    "bitwise_right_shift",
    _native.right_shift,
    reference=np.right_shift,
    domain=[(-100, 100), (0, 7)],
    doc="x >> y, which keeps the sign.",
)

tensor_method("__and__", bitwise_and)
tensor_method("__or__", bitwise_or)
tensor_method("__xor__", bitwise_xor)
tensor_method("__invert__", bitwise_invert)
tensor_method("__lshift__", bitwise_left_shift)
tensor_method("__rshift__", bitwise_right_shift)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
