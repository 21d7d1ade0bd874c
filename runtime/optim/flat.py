"""A pytree as one real vector."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import runtime as rt

from ..core.dtypes import widened
from ..core.tensor import Tensor
from .checks import parameters


def _reals(x: Tensor) -> Tensor:
    x = x.astype(widened(x.dtype)).reshape(-1)
    return rt.concat([rt.real(x), rt.imag(x)]) if x.dtype.kind == "c" else x


def ravel(params: Any) -> tuple[Tensor, Callable[[Any], Any]]:
    """The leaves of `params` in one real vector, and the function that turns such a vector back.

    A complex leaf takes two stretches: its real parts, then its imaginary parts.
    """
    leaves, structure = parameters("ravel", params)
    parts = [_reals(x) for x in leaves]
    ends = list(itertools.accumulate([part.size for part in parts], initial=0))
    specs = [(x.shape, x.dtype) for x in leaves]

    def unravel(vector: Any) -> Any:
        vector, found = rt.asarray(vector), []
        if vector.shape != (ends[-1],):
            raise ValueError(f"unravel: expected shape {(ends[-1],)}, got {vector.shape}")
        for start, end, (shape, dtype) in zip(ends, ends[1:], specs):
            middle = (start + end) // 2
            is_complex = dtype.kind == "c"
            x = vector[start:middle] + 1j * vector[middle:end] if is_complex else vector[start:end]
            found.append(x.reshape(shape).astype(dtype))
        return structure.unflatten(found)

    return rt.concat(parts), unravel
