"""Hyperbolic functions and their inverses.

A slope that would cancel or overflow as a formula is an op of its own, whose derivative is a
polynomial in such ops. Unlike x, they vanish at infinity.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    COMPLEXES,
    Case,
    NativeLibrary,
    Op,
    Tensor,
    elementwise,
    hookimpl,
    ops_in,
    tensor_method,
)

from .trigonometric import decay

__all__ = ["acosh", "arccosh", "arcsinh", "arctanh", "asinh", "atanh", "cosh", "sinh", "tanh"]

_native = NativeLibrary("runtime_plugins.native.exponential")


def _sech_squared(z: np.ndarray) -> np.ndarray:
    decay = np.exp(-2 * np.where(z.real < 0, -z, z))
    return 4 * decay / (1 + decay) ** 2


def _complex_tanh(z: np.ndarray) -> np.ndarray:
    """At an infinite real part, the array API gives the zero the sign of z's imaginary part."""
    result = np.tanh(z)
    result.imag = np.where(np.isinf(z.real), np.copysign(0, z.imag), result.imag)
    return result


sinh: Op = elementwise(
    "sinh",
    [_native.sinh, np.sinh],
    [lambda x, out: cosh(x)],
    cuda="sinh(x)",
    doc="The hyperbolic sine.",
)
cosh: Op = elementwise(
    "cosh",
    [_native.cosh, np.cosh],
    [lambda x, out: sinh(x)],
    cuda="cosh(x)",
    doc="The hyperbolic cosine.",
)
tanh: Op = elementwise(
    "tanh",
    [_native.tanh, _complex_tanh],
    [lambda x, out: _sech2(x)],
    dtypes=COMPLEXES,
    reference=np.tanh,
    doc="The hyperbolic tangent. Its derivatives stay accurate where it has saturated.",
)
_sech2: Op = elementwise(
    "sech2",
    [_native.sech2, _sech_squared],
    [lambda x, out: _odd_derivative(x, a=-2)],
    dtypes=COMPLEXES,
    doc="1 / cosh(x)**2, the slope of tanh.",
)


def _in_sech2(x: Any, s: Any, t: Callable[[Any], Any], odd: int, terms: Sequence[int]) -> Any:
    """t(x)**odd * (terms[0] * s + terms[1] * s**2 + ...), by Horner's rule."""
    total: Any = 0
    for term in reversed(terms):
        if type(total) is not int:
            total = (total + term) * s
        elif term:
            total = term * s
    return total * t(x) if odd else total


def _expanded(odd: int, x: Tensor, **terms: int) -> Tensor:
    return _in_sech2(x, _sech2(x), tanh, odd, list(terms.values()))


@functools.cache
def _differentiated(odd: int, *terms: int) -> dict[str, int]:
    """From t' = s, s' = -2 t s and t**2 = 1 - s."""
    found = [-2 * k * term for k, term in enumerate([*terms, 0], 1)]
    for k, term in enumerate(terms, 1):
        found[k] += odd * (2 * k + 1) * term
    return dict(zip("abcde", found if found[-1] else found[:-1]))


def _tanh_derivative(name: str, odd: int) -> Op:
    """Every derivative of tanh is an odd or an even function of this form, to the eighth.

    As one op, an order costs one pass eagerly and a product or two in a trace, where the product
    rule would double the graph.
    """

    def slope(x: Tensor, out: Tensor, **terms: int) -> Tensor:
        attrs = _differentiated(odd, *terms.values())
        if "e" in attrs:
            return _expanded(1 - odd, x, **attrs)
        return (_even_derivative if odd else _odd_derivative)(x, **attrs)

    return elementwise(
        name,
        getattr(_native, name),
        [slope],
        attrs={"a": 1, "b": 0, "c": 0, "d": 0},
        complex=functools.partial(_expanded, odd),
        expansion=functools.partial(_expanded, odd),
        reference=lambda x, **terms: _in_sech2(
            x, _sech_squared(x), np.tanh, odd, list(terms.values())
        ),
        cases=[Case((5,), a=-2, b=0, c=0, d=0), Case((5,), a=1, b=-2, c=3, d=1)],
        doc=odd * "tanh(x) * " + "(a * s + b * s**2 + c * s**3 + d * s**4), where s = sech2(x).",
    )


_even_derivative: Op = _tanh_derivative("even_tanh_derivative", 0)
_odd_derivative: Op = _tanh_derivative("odd_tanh_derivative", 1)

_asinh_decay = decay("asinh_decay", _native.asinh_decay, 1, lambda x: rt.square(_asinh_slope(x)))
_asinh_slope: Op = elementwise(
    "asinh_slope",
    [_native.asinh_slope, lambda x: 1 / np.sqrt(1 + x * x)],
    [lambda x, out: -_asinh_decay(x) * out],
    dtypes=COMPLEXES,
    doc="1 / sqrt(1 + x**2).",
)
asinh = arcsinh = elementwise(
    "asinh",
    [_native.asinh, np.arcsinh],
    [lambda x, out: _asinh_slope(x)],
    cuda="asinh(x)",
    doc="The inverse of sinh.",
)
_acosh_decay = decay(
    "acosh_decay", _native.acosh_decay, -1, lambda x: rt.square(_acosh_slope(x)), domain=(1.5, 4)
)
_acosh_slope: Op = elementwise(
    "acosh_slope",
    [_native.acosh_slope, lambda x: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1))],
    [lambda x, out: -_acosh_decay(x) * out],
    dtypes=COMPLEXES,
    domain=(1.5, 4),
    doc="1 / sqrt(x**2 - 1).",
)
acosh = arccosh = elementwise(
    "acosh",
    [_native.acosh, np.arccosh],
    [lambda x, out: _acosh_slope(x)],
    cuda="acosh(x)",
    domain=(1.5, 4),
    doc="The inverse of cosh.",
)
_atanh_slope = elementwise(
    "atanh_slope",
    [_native.atanh_slope, lambda x: 1 / ((1 - x) * (1 + x))],
    [lambda x, out: 2 * x * rt.square(out)],
    dtypes=COMPLEXES,
    domain=(-0.8, 0.8),
    doc="1 / (1 - x**2).",
)
atanh = arctanh = elementwise(
    "atanh",
    [_native.atanh, np.arctanh],
    [lambda x, out: _atanh_slope(x)],
    cuda="atanh(x)",
    domain=(-0.8, 0.8),
    doc="The inverse of tanh.",
)

tensor_method("tanh", tanh)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
