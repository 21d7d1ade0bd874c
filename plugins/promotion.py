"""How elementwise ops choose the dtype that they compute in."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import runtime as rt
from runtime.plugin import DType, Tensor, as_tensor, common_dtype, widened


def inexact(*dtypes: DType) -> tuple[DType, ...]:
    """The common dtype, or float64 if that is an integer or bool."""
    common = common_dtype(*dtypes)
    return common if common[0].kind in "fc" else (rt.float64,) * len(dtypes)


def truth(*dtypes: DType) -> tuple[DType, ...]:
    return (rt.bool,) * len(dtypes)


def signed(*dtypes: DType) -> tuple[DType, ...]:
    """For ops that have no meaning on truth values."""
    if all(dtype is rt.bool for dtype in dtypes):
        raise TypeError("expected numbers, got bool; use ~ or ^, or cast to an integer dtype")
    return dtypes


def real_dtype(dtype: DType) -> DType:
    """The dtype of a complex number's parts; any other as it is."""
    return {rt.complex64: rt.float32, rt.complex128: rt.float64}.get(dtype, dtype)


def in_full_precision(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Give `function` a floating first operand, in float32 for a half, and round only once."""

    @functools.wraps(function)
    def rounded_once(x: Any, /, *args: Any, **kwargs: Any) -> Tensor:
        x = as_tensor(x)
        (dtype,) = inexact(x.dtype)
        result = function(x.astype(widened(dtype), copy=False), *args, **kwargs)
        return result.astype(dtype, copy=False) if result.dtype is widened(dtype) else result

    return rounded_once
