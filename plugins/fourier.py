"""Discrete Fourier transforms: three linear ops along one axis, and NumPy's functions on them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

import runtime as rt
from runtime.plugin import (
    COMPLEXES,
    FLOATS,
    Case,
    Op,
    Spec,
    Stacked,
    Tensor,
    as_tensor,
    composite,
    derive,
    hookimpl,
    linear,
    ops_in,
    promote_types,
    replayed,
    require,
    same_shape,
    snapshot,
    widened,
)

from .axes import Axes, all_from_end, as_size, from_end
from .fourier_plans import choose
from .promotion import inexact, real_dtype
from .slicing import WHOLE

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

Norm = Literal["backward", "ortho", "forward"] | None
Sizes = Sequence[int] | None
OPPOSITE: dict[Any, Any] = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _resized(x: Tensor, size: Any, axis: int) -> Tensor:
    """`x` cut, or padded with zeros, to `size` along `axis`."""
    shape = list(x.shape)
    index = ((None, derive(min, size, shape[axis]), None), *[WHOLE] * (-axis - 1))
    shape[axis] = size
    if same_shape(shape, x.shape):
        return x
    zeros = rt.zeros(shape, x.dtype, device=x.device)
    return rt.ops.set_slice.reusing(zeros, rt.ops.slice(x, index=index), index=index)


def _multiplicity(like: Tensor, n: Any, axis: int) -> Tensor:
    """How many terms of the full spectrum each term of the real one stands for."""
    k = rt.reshape(rt.arange(n // 2 + 1, device=like.device), (-1, *[1] * (-axis - 1)))
    return 2 - ((k == 0) | (2 * k == n)).astype(real_dtype(like.dtype))


def _inverse_real_kernel(x: Any, n: int, axis: int, norm: Any) -> Any:
    if not x.shape[axis]:  # NumPy would return uninitialised memory
        x = np.zeros((*x.shape[:axis], 1, *x.shape[axis:][1:]), x.dtype)
    return np.fft.irfft(x, n, axis, norm)


def _transform(name: str, adjoint: Callable[..., Tensor]) -> Op:
    def spec(x: Spec, n: Any, axis: int, norm: str) -> Spec:
        require(n >= 1, "expected at least 1 point, got {}", n)
        require(norm in OPPOSITE, "norm is {!r}; expected one of {}", norm, list(OPPOSITE))
        shape = list(x.shape)
        shape[axis] = n // 2 + 1 if name == "rfft" else n
        dtype = promote_types(x.dtype, rt.complex64)
        return Spec(shape, real_dtype(dtype) if name == "irfft" else dtype)

    def transpose(g: Tensor, x: Tensor, n: Any, axis: int, norm: str) -> Tensor:
        y = adjoint(g, n=n, axis=axis, norm=OPPOSITE[norm])
        return _resized(y if x.dtype.kind == "c" else rt.real(y), x.shape[axis], axis)

    def on_cuda(x: Any, n: int, axis: int, norm: str) -> Any:
        import cupy

        if not x.size:
            result = spec(Spec(x.shape, x.dtype), n, axis, norm)
            return cupy.zeros(result.shape, result.dtype.dtype)
        if name == "irfft":  # cuFFT, unlike NumPy, assumes that these imaginary parts are 0
            x = cupy.moveaxis(x, axis, 0).copy()
            for k in {0, n // 2 if n % 2 == 0 else 0} & set(range(len(x))):
                x[k] = x[k].real
            x = cupy.moveaxis(x, 0, axis)
        return getattr(cupy.fft, name)(x, n, axis, norm)

    kernel = _inverse_real_kernel if name == "irfft" else getattr(np.fft, name)
    return linear(
        name,
        Stacked(kernel, choose=functools.partial(choose, name)),
        spec,
        [transpose],
        batch="leading",
        dtypes=FLOATS if name == "rfft" else FLOATS + COMPLEXES,
        promote=lambda dtype: (widened(inexact(dtype)[0]),),
        cuda=on_cuda,
        reference=kernel,
        cases=[
            Case((2, 4), n=4, axis=-1, norm="backward"),
            Case((3, 2), n=7, axis=-2, norm="ortho"),
            Case((6,), n=3, axis=-1, norm="forward"),
        ],
        doc=f"`rt.fft.{name}` of n points.",
    )


_fft: Op = _transform("fft", lambda g, **attrs: _ifft(g, **attrs))
_ifft: Op = _transform("ifft", lambda g, **attrs: _fft(g, **attrs))
_rfft: Op = _transform(
    "rfft",
    lambda g, n, axis, norm: _irfft(g / _multiplicity(g, n, axis), n=n, axis=axis, norm=norm),
)
_irfft: Op = _transform(
    "irfft",
    lambda g, n, axis, norm: (
        (spectrum := _rfft(g, n=n, axis=axis, norm=norm)) * _multiplicity(spectrum, n, axis)
    ),
)


def _along(op: Op, x: Any, n: Any, axis: int, norm: Norm) -> Tensor:
    x = as_tensor(x)
    axis = from_end(op.name, axis, x.ndim)
    if n is None:
        n = 2 * (x.shape[axis] - 1) if op is _irfft else x.shape[axis]
    return op(x, n=as_size(op.name, n), axis=axis, norm=norm or "backward")


@replayed
def fft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The Fourier transform along `axis`, after cutting or padding it to n points."""
    return _along(_fft, x, n, axis, norm)


@replayed
def ifft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `fft`."""
    return _along(_ifft, x, n, axis, norm)


@replayed
def rfft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The n // 2 + 1 non-negative frequencies of the transform of a real signal."""
    return _along(_rfft, x, n, axis, norm)


@replayed
def irfft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfft`. n is the length of the result, by default an even one."""
    return _along(_irfft, x, n, axis, norm)


@replayed
def hfft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The real transform of a Hermitian signal, given by its first half."""
    return irfft(rt.conj(x), n, axis, OPPOSITE.get(norm or "backward", norm))


@replayed
def ihfft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `hfft`."""
    return rt.conj(rfft(x, n, axis, OPPOSITE.get(norm or "backward", norm)))


def _over_axes(name: str, last: Op, others: Op) -> Op:
    """The transform over several axes: `last` along the last of them."""

    def function(x: Tensor, s: Any, axes: tuple[int, ...], norm: Norm) -> Tensor:
        steps = [(others, n, axis) for n, axis in zip(s[:-1], axes)]
        steps += [(last, s[-1], axes[-1])] if axes else []
        for op, n, axis in steps if last is _irfft else steps[::-1]:
            x = _along(op, x, n, axis, norm)
        return x if steps else snapshot(x)

    def reference(x: Any, **attrs: Any) -> Any:
        result = getattr(np.fft, name)(x, **attrs)
        return result if x.size else np.zeros_like(result)

    return composite(
        name,
        function,
        dtypes=FLOATS if last is _rfft else None,
        reference=reference,
        cases=[Case((3, 2, 4), s=(4, 3), axes=(-1, -3), norm="ortho")],
        doc=f"`rt.fft.{name}`, one axis at a time.",
    )


_fftn, _ifftn = _over_axes("fftn", _fft, _fft), _over_axes("ifftn", _ifft, _ifft)
_rfftn, _irfftn = _over_axes("rfftn", _rfft, _fft), _over_axes("irfftn", _irfft, _ifft)


def _over(op: Op, x: Any, s: Sizes, axes: Axes, norm: Norm) -> Tensor:
    x = as_tensor(x)
    if axes is None:
        axes = tuple(range(-(x.ndim if s is None else len(s)), 0))
    chosen = tuple([from_end(op.name, axis, x.ndim) for axis in axes])  # type: ignore[union-attr]
    if s is not None and len(s) != len(chosen):
        raise ValueError(f"{op.name}: s is {s} and axes is {axes}; expected one size per axis")
    sizes = [x.shape[i] if type(n) is int and n == -1 else n for n, i in zip(s or (), chosen)]
    return op(x, s=tuple(sizes) or (None,) * len(chosen), axes=chosen, norm=norm)


@replayed
def fftn(x: Any, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Tensor:
    """The Fourier transform over `axes`, by default all, after cutting or padding to sizes `s`."""
    return _over(_fftn, x, s, axes, norm)


@replayed
def ifftn(x: Any, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `fftn`."""
    return _over(_ifftn, x, s, axes, norm)


@replayed
def rfftn(x: Any, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Tensor:
    """`fftn` of a real signal, with only the non-negative frequencies of the last axis."""
    return _over(_rfftn, x, s, axes, norm)


@replayed
def irfftn(x: Any, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfftn`. `s` holds the sizes of the result."""
    return _over(_irfftn, x, s, axes, norm)


@replayed
def fft2(x: Any, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`fftn`, by default over the last two axes."""
    return fftn(x, s, axes, norm)


@replayed
def ifft2(x: Any, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`ifftn`, by default over the last two axes."""
    return ifftn(x, s, axes, norm)


@replayed
def rfft2(x: Any, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`rfftn`, by default over the last two axes."""
    return rfftn(x, s, axes, norm)


@replayed
def irfft2(x: Any, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`irfftn`, by default over the last two axes."""
    return irfftn(x, s, axes, norm)


def _frequencies(name: str, n: Any, first: Any, d: Any, dtype: Any, device: Any) -> Tensor:
    require(n >= 1, "{}: expected at least 1 point, got {}", name, n)
    steps = rt.arange(first, n // 2 + 1 if name == "rfftfreq" else first + n, device=device)
    return (steps / (n * d)).astype(dtype or rt.float64, copy=False)


@replayed
def fftfreq(n: int, /, d: Any = 1.0, *, dtype: Any = None, device: Any = None) -> Tensor:
    """The frequency of each term of the `fft` of n points that are `d` apart."""
    n = as_size("fftfreq", n)
    return ifftshift(_frequencies("fftfreq", n, -(n // 2), d, dtype, device))


@replayed
def rfftfreq(n: int, /, d: Any = 1.0, *, dtype: Any = None, device: Any = None) -> Tensor:
    """The frequency of each term of the `rfft` of n points that are `d` apart."""
    return _frequencies("rfftfreq", as_size("rfftfreq", n), 0, d, dtype, device)


def _shift(name: str, sign: int) -> Op:
    def function(x: Tensor, axes: tuple[int, ...]) -> Tensor:
        return rt.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)

    cases = [Case((3, 4), axes=(-2, -1)), Case((5, 2), axes=(-2,))]
    doc = f"`rt.fft.{name}`, which exchanges the halves of each axis."
    return composite(name, function, reference=getattr(np.fft, name), cases=cases, doc=doc)


_fftshift = _shift("fftshift", 1)
_ifftshift = _shift("ifftshift", -1)


@replayed
def fftshift(x: Any, /, axes: Axes = None) -> Tensor:
    """A spectrum with frequency 0 moved to the middle of `axes`, by default of all."""
    return _fftshift(x := as_tensor(x), axes=all_from_end("fftshift", axes, x.ndim))


@replayed
def ifftshift(x: Any, /, axes: Axes = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _ifftshift(x := as_tensor(x), axes=all_from_end("ifftshift", axes, x.ndim))


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
