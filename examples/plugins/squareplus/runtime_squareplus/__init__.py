"""Squareplus, a smooth rectifier that needs no exponential, with its kernel in C."""

import numpy as np

import runtime as rt
from runtime.plugin import Case, NativeLibrary, Op, elementwise, hookimpl


def _reference(x: np.ndarray, b: float) -> np.ndarray:
    return np.sqrt(b) / 2 * np.exp(np.arcsinh(x / np.sqrt(b)))


squareplus = elementwise(
    "squareplus",
    NativeLibrary("runtime_squareplus.kernels").squareplus,
    [lambda x, out, b: out * rt.rsqrt(x * x + b)],
    attrs={"b": 4.0},
    reference=_reference,
    domain=(-1e6, 1e6),
    cases=[Case(b=4.0), Case(b=0.25)],
    doc="(x + sqrt(x**2 + b)) / 2, for b > 0.",
)


@hookimpl
def runtime_ops() -> list[Op]:
    return [squareplus]
