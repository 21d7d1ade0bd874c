"""Making tensors, and changing their dtype."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Cast,
    NativeLibrary,
    Op,
    Size,
    Tensor,
    as_dtype,
    as_tensor,
    checked_device,
    elementwise,
    from_data,
    hookimpl,
    linear,
    ops_in,
    replayed,
    shared_with,
    tensor_method,
    unshared,
)

from .axes import as_shape

__all__ = [
    "array", "asarray", "astype", "copy", "empty", "empty_like", "full", "full_like", "ones",
    "ones_like", "zeros", "zeros_like",
]  # fmt: skip

_casts = NativeLibrary("runtime_plugins.native.casts").cast

_astype = linear(
    "astype",
    Cast(_casts),
    None,
    [lambda g, x, dtype: g if g.dtype is rt.bool else astype(g, x.dtype)],
    passes_masks=True,
    reference=lambda x, dtype: (x if dtype.kind == "c" else x.real).astype(dtype),
    cases=[Case((2, 3), dtype=as_dtype("float64")), Case((4,), dtype=as_dtype("complex128"))],
)
_copy = elementwise(
    "copy",
    tuple(loop for loop in _casts if loop.inputs == loop.outputs),
    [1],
    arithmetic="copy",
    reference=np.copy,
)


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Tensor:
    """`x` converted to `dtype`. Complex to real keeps the real part."""
    x, dtype = as_tensor(x), as_dtype(dtype)
    result = _astype(x, dtype=dtype) if x.dtype is not dtype else unshared(x) if copy else x
    return result if device is None else result.to_device(device)


def asarray(
    obj: Any,
    /,
    dtype: Any = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor from numbers, nested lists or an array, which is copied unless `copy` is False."""
    if isinstance(obj, (Tensor, Size)):
        x = as_tensor(obj)
        if copy is False and dtype is not None and as_dtype(dtype) is not x.dtype:
            raise ValueError(f"asarray: {x.dtype} cannot become {as_dtype(dtype)} without a copy")
        x = astype(
            x,
            x.dtype if dtype is None else dtype,
            copy=bool(copy or (requires_grad and not x.requires_grad)),
        )
    else:
        x = shared_with(obj, dtype) if copy is False else from_data(obj, dtype)
    if copy is False and device is not None and checked_device(device) != x.device:
        raise ValueError(f"asarray: moving from {x.device} to {device} needs a copy")
    x = x if device is None else x.to_device(device)
    return x.requires_grad_() if requires_grad else x


def array(
    obj: Any,
    /,
    dtype: Any = None,
    *,
    device: Any = None,
    copy: bool | None = True,
    requires_grad: bool = False,
) -> Tensor:
    """`asarray` that by default copies tensors too."""
    return asarray(obj, dtype, device=device, copy=copy, requires_grad=requires_grad)


def copy(x: Any, /) -> Tensor:
    """A tensor that later updates of `x`, or of memory that it shares, leave alone."""
    return unshared(as_tensor(x))


def filled(value: Any, like: Tensor, shape: tuple[Any, ...], dtype: Any = None) -> Tensor:
    """One value throughout, without using memory, by default in the dtype of `like`."""
    return rt.ops.broadcast_to(_scalar(value, dtype or like.dtype, like.device), shape=shape)


@replayed
def _scalar(value: Any, dtype: Any, device: Any) -> Tensor:
    return asarray(value, dtype, device=device)


def leaf_if(requires_grad: bool, x: Tensor) -> Tensor:
    return x.requires_grad_() if requires_grad else x


def _full(
    name: str, shape: Any, fill_value: Any, dtype: Any, device: Any, requires_grad: bool
) -> Tensor:
    value, shape = _scalar(fill_value, dtype, device), as_shape(name, shape)
    try:
        return leaf_if(requires_grad, _copy(rt.ops.broadcast_to(value, shape=shape)))
    except (ValueError, MemoryError) as error:
        error.args = (re.sub(r"^\w+(?=:)", name, str(error)),)  # it names the op inside
        raise


@replayed
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    *,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of `shape` that holds `fill_value` throughout."""
    return _full("full", shape, fill_value, dtype, device, requires_grad)


@replayed
def zeros(
    shape: Any, dtype: Any = None, *, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """A tensor of zeros."""
    return _full("zeros", shape, 0, dtype or rt.float64, device, requires_grad)


@replayed
def ones(
    shape: Any, dtype: Any = None, *, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """A tensor of ones."""
    return _full("ones", shape, 1, dtype or rt.float64, device, requires_grad)


@replayed
def full_like(
    x: Any,
    /,
    fill_value: Any,
    dtype: Any = None,
    *,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """`full` with the shape of `x`, and by default its dtype and device."""
    x = as_tensor(x)
    return full(
        x.shape,
        fill_value,
        dtype or x.dtype,
        device=device or x.device,
        requires_grad=requires_grad,
    )


@replayed
def zeros_like(
    x: Any, /, dtype: Any = None, *, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """`zeros` with the shape of `x`, and by default its dtype and device."""
    return full_like(x, 0, dtype, device=device, requires_grad=requires_grad)


@replayed
def ones_like(
    x: Any, /, dtype: Any = None, *, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """`ones` with the shape of `x`, and by default its dtype and device."""
    return full_like(x, 1, dtype, device=device, requires_grad=requires_grad)


@replayed
def empty(
    shape: Any, dtype: Any = None, *, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """A tensor to be filled in. It holds zeros, so that a result never depends on old memory."""
    return zeros(shape, dtype, device=device, requires_grad=requires_grad)


@replayed
def empty_like(
    x: Any, /, dtype: Any = None, *, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """`empty` with the shape of `x`, and by default its dtype and device."""
    return zeros_like(x, dtype, device=device, requires_grad=requires_grad)


def _numpy(x: Tensor, /) -> Any:
    """The values as a read-only NumPy array, as from `np.asarray`."""
    return np.asarray(x)


tensor_method("numpy", _numpy)
tensor_method("copy", copy)
tensor_method("clone", copy)
tensor_method("__astype__", astype)
tensor_method("astype", astype)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
