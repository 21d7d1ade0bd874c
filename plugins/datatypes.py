"""Questions about dtypes and about the namespace, and its constants."""

from __future__ import annotations

import functools
from math import e, inf, nan, pi
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import runtime as rt
from runtime.plugin import (
    ALL,
    MAX_DIMENSIONS,
    DType,
    Size,
    Tensor,
    as_dtype,
    as_tensor,
    casts_safely,
    promote_types,
    promote_weak,
    tensor_method,
)

__all__ = [
    "__array_api_version__", "__array_namespace_info__", "can_cast", "e", "finfo", "iinfo", "inf",
    "isdtype", "nan", "newaxis", "pi", "result_type",
]  # fmt: skip

__array_api_version__ = "2025.12"
newaxis = None

_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", __array_api_version__)
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    tiny: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(value: Any) -> DType:
    return as_dtype(value.dtype if isinstance(value, (Tensor, np.ndarray, np.generic)) else value)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that arithmetic on these gives. A Python number decides only the kind."""
    strong, weak = [], []
    for value in arrays_and_dtypes:
        if type(value) in (bool, int, float, complex):
            weak.append(as_dtype(type(value)))
        elif type(value) is Size:
            weak.append(as_tensor(value).dtype)
        else:
            strong.append(_dtype_of(value))
    if not arrays_and_dtypes:
        raise ValueError("result_type: expected at least one tensor, dtype or number")
    # Floats first: int8 and uint8 each fit float16, though their common int16 does not.
    strong.sort(key=lambda dtype: dtype.kind not in "fc")
    return functools.reduce(promote_weak, weak, functools.reduce(promote_types, strong or weak))


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether `to` is a dtype that the dtype of `from_` is promoted to."""
    return casts_safely(_dtype_of(from_), as_dtype(to))


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether `dtype` is of `kind`: a dtype, a name such as "integral", or a tuple of these."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return as_dtype(dtype) is as_dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: unknown kind {kind!r}; expected one of {list(_KINDS)}")
    return as_dtype(dtype).kind in _KINDS[kind]


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a floating dtype, or of the parts of a complex one."""
    return _float_info(_dtype_of(type))


@functools.cache
def _float_info(dtype: DType) -> FloatInfo:
    if dtype.kind not in "fc":
        raise ValueError(f"finfo: expected a floating dtype, got {dtype}; for integers, use iinfo")
    if dtype is rt.bfloat16:
        eps, tiny = 2.0**-7, 2.0**-126
        largest = (2 - eps) * 2.0**127
    else:
        info = np.finfo(dtype.dtype)
        eps, tiny, largest = float(info.eps), float(info.tiny), float(info.max)
        dtype = as_dtype(info.dtype)
    return FloatInfo(8 * dtype.itemsize, eps, largest, -largest, tiny, tiny, dtype)


def iinfo(type: Any, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    dtype = _dtype_of(type)
    if dtype.kind not in "iu":
        raise ValueError(f"iinfo: expected an integer dtype, got {dtype}; for floats, use finfo")
    bits = 8 * dtype.itemsize
    lowest = -(1 << bits - 1) if dtype.kind == "i" else 0
    return IntegerInfo(bits, lowest + (1 << bits) - 1, lowest, dtype)


class __array_namespace_info__:
    """What the array API standard lets a program ask of this namespace."""

    def capabilities(self) -> dict[str, Any]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": MAX_DIMENSIONS,
        }

    def default_device(self) -> str:
        return "cpu"

    def devices(self) -> tuple[str, ...]:
        try:
            rt.zeros((), device="cuda")
        except (ImportError, RuntimeError):
            return ("cpu",)
        return ("cpu", "cuda")

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        return {
            "real floating": rt.float64,
            "complex floating": rt.complex128,
            "integral": rt.int64,
            "indexing": rt.int64,
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        """The dtypes that the standard names, which the halves are not among."""
        standard = [dtype for dtype in ALL if not dtype.is_half]
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}


def _namespace(x: Tensor, /, *, api_version: str | None = None) -> ModuleType:
    """The module `runtime`."""
    if api_version is not None and api_version not in _VERSIONS:
        raise ValueError(f"unknown array API version {api_version!r}; expected one of {_VERSIONS}")
    return rt


tensor_method("__array_namespace__", _namespace)
