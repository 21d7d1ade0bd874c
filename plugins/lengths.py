"""The Euclidean length behind norms and `std`. It leaves the range only if the result does."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    FLOATS,
    Case,
    Choice,
    Op,
    Routine,
    Spec,
    Tensor,
    common_dtype,
    common_size,
    composite,
    custom,
    hookimpl,
    ops_in,
    replayed,
    require,
)

from .axes import Ints
from .native import roots
from .reductions import CASES, reduced_spec, with_axes_kept

# A sum of squares under 2 ** -first has lost terms. Its vector, or one whose sum overflowed, is in
# range once it is multiplied or divided by 2 ** second, which is exact.
_EXPONENTS = {"float32": (80, 90), "float64": (800, 600)}


def _rescaled(xp: Any, x: Any, squares: Any, axes: Ints, keepdims: bool) -> Any:
    """The length, in any namespace, with a second pass at the scale that `squares` calls for."""
    (least, shift), squares = _EXPONENTS[x.dtype.name], xp.expand_dims(squares, axes)
    scale = xp.where(squares < 2.0**-least, 2.0**shift, 2.0**-shift).astype(x.dtype)
    again = xp.sqrt(xp.sum(xp.square(x * scale), axes, keepdims=True)) / scale
    length = xp.where((squares < 2.0**-least) | (squares == math.inf), again, xp.sqrt(squares))
    return length if keepdims else xp.squeeze(length, axes)


def _on_cuda(*arrays: Any, **attrs: Any) -> Any:
    import cupy

    return _rescaled(cupy, *arrays, **attrs)


def _root_spec(x: Spec, squares: Spec, axes: Ints, keepdims: bool) -> Spec:
    shape, message = reduced_spec(x, axes, False).shape, "sums of shape {} do not suit shape {}"
    require(squares.ndim == len(shape) == x.ndim - len(axes), message, squares.shape, x.shape)
    for pair in zip(squares.shape, shape):
        common_size(pair, message, squares.shape, x.shape)
    return reduced_spec(x, axes, keepdims)


def _kept(x: Spec | Tensor, axes: Ints) -> list[int]:
    return [i for i in range(x.ndim) if i - x.ndim not in axes]


def _for_root(x: Any, squares: Any, axes: Ints, keepdims: bool) -> Choice:
    kept, summed = ([i for i in each if x.shape[i] != 1] for each in (_kept(x, axes), axes))
    sizes = [x.dtype.itemsize, *_EXPONENTS[x.dtype.name], squares.size, len(kept), len(summed)]
    sizes += [n for i in kept + summed for n in (x.shape[i], x.strides[i])]
    return Choice(roots.__pyx_capi__["roots"], sizes, 2 * squares.size, strided=(0,))


def _root_jvp(t: Tensor, x: Tensor, squares: Tensor, out: Tensor, **attrs: Any) -> Tensor:
    return rt.reshape(t, out.shape) / (2 * out)


_root = custom(
    "root_of_squares",
    Routine(
        np.errstate(all="ignore")(functools.partial(_rescaled, np)),
        choose=_for_root,
        independent=lambda x, squares, axes, keepdims: [
            (i, place, i if keepdims else place) for place, i in enumerate(_kept(x, axes))
        ],
    ),
    _root_spec,
    jvp=[lambda t, x, squares, out, **attrs: None, _root_jvp],
    batch="leading",
    dtypes=FLOATS[2:],
    promote=common_dtype,
    cuda=_on_cuda,
    reference=lambda x, squares, axes, keepdims: np.sqrt(np.expand_dims(squares, axes * keepdims)),
    cases=[
        Case((2, 3), (2,), axes=(-1,), keepdims=False),
        Case((2, 3, 2), (3,), axes=(-3, -1), keepdims=True),
    ],
    domain=(0.5, 2),
    doc="The roots of the given sums of x's squares. Those that left the range are summed anew.",
)


@replayed
def _euclidean(x: Tensor, axes: Ints, keepdims: bool) -> Tensor:
    """The square root of the sum of squares."""
    labels = tuple(range(x.ndim))
    squares = rt.ops.contract(x, x, labels=(labels, labels, tuple(_kept(x, axes))))
    if x.device != "cpu":  # where a second pass that fuses costs less than a call
        return _rescaled(rt, x, squares, axes, keepdims)
    return _root(x, squares, axes=axes, keepdims=keepdims)


def _direction(x: Tensor, length: Tensor, axes: Ints, keepdims: bool) -> Tensor:
    return x / with_axes_kept(rt.where(length == 0, math.inf, length), x, axes, keepdims)


_euclidean_norm = composite(
    "euclidean_norm",
    _euclidean,
    jvp=[
        lambda t, x, out, axes, keepdims: rt.ops.sum(
            t * _direction(x, out, axes, keepdims), axes=axes, keepdims=keepdims
        )
    ],
    vjp=[
        lambda g, x, out, axes, keepdims: (
            with_axes_kept(g, x, axes, keepdims) * _direction(x, out, axes, keepdims)
        )
    ],
    batch="leading",
    dtypes=FLOATS[2:],
    reference=lambda x, axes, keepdims: np.sqrt(np.sum(x * x, axes, keepdims=keepdims)),
    cases=CASES,
)


def length(x: Tensor, axes: Ints, keepdims: bool) -> Tensor:
    """Of real or complex vectors in at least single precision. Its slope at 0 is 0."""
    if x.dtype.kind == "f":
        return _euclidean_norm(x, axes=axes, keepdims=keepdims)
    parts = rt.stack([rt.real(x), rt.imag(x)])
    result = _euclidean_norm(parts, axes=(-parts.ndim, *axes), keepdims=keepdims)
    return result[0] if keepdims else result


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
