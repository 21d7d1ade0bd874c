"""Distinct values and membership. The distinct values come sorted, and each NaN is distinct."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import runtime as rt
from runtime.plugin import Case, Op, Spec, Tensor, as_tensor, custom, hookimpl, ops_in

from . import on_gpu

__all__ = ["isin", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values"]


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def _unique_kernel(x: Any, indices: Any, inverse: Any, counts: Any, equal_nan: bool) -> Any:
    return np.unique(x, indices, inverse, counts, equal_nan=equal_nan)


_unique = custom(
    "unique",
    _unique_kernel,
    None,
    differentiable=False,
    cuda=lambda x, **attrs: _unique_kernel(on_gpu.sortable(x), **attrs),
    cases=[Case([[2, 1], [2, 0]], indices=True, inverse=True, counts=True, equal_nan=False)],
    doc="The distinct values, and what else the attributes ask for, as `numpy.unique` gives them.",
)


def _distinct(
    x: Any, indices: bool, inverse: bool, counts: bool, equal_nan: bool = False
) -> list[Tensor]:
    x = as_tensor(x)
    tracked = x.requires_grad
    found = _unique(
        x, indices=indices or tracked, inverse=inverse, counts=counts, equal_nan=equal_nan
    )
    results = list(found) if type(found) is tuple else [found]
    if tracked:
        results[0] = rt.take(x, results[1] if indices else results.pop(1))
    return results


def unique_all(x: Any, /) -> UniqueAll:
    """The distinct values, where each first occurs, which of them each element is, and counts."""
    return UniqueAll(*_distinct(x, True, True, True))


def unique_counts(x: Any, /) -> UniqueCounts:
    """The distinct values, and how often each occurs."""
    return UniqueCounts(*_distinct(x, False, False, True))


def unique_inverse(x: Any, /) -> UniqueInverse:
    """The distinct values, and which of them each element is."""
    return UniqueInverse(*_distinct(x, False, True, False))


def unique_values(x: Any, /) -> Tensor:
    """The distinct values. The gradient of each goes to its first occurrence."""
    return _distinct(x, False, False, False)[0]


def unique(
    x: Any,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any:
    """The distinct values, followed by those parts of `unique_all` that are asked for."""
    results = _distinct(x, return_index, return_inverse, return_counts, equal_nan)
    return tuple(results) if len(results) > 1 else results[0]


def _batched_isin(batched: tuple[bool, ...], x: Tensor, members: Tensor) -> Tensor:
    if not batched[1]:
        return _isin(x, members)
    lines = rt.sort(members.reshape(members.shape[0], math.prod(members.shape[1:])))
    x = x if batched[0] else rt.broadcast_to(x, (members.shape[0], *x.shape))
    return (rt.searchsorted(lines, x, "left") < rt.searchsorted(lines, x, "right")) & (x == x)


_isin: Op = custom(
    "isin",
    lambda x, members: np.isin(x, members),
    lambda x, members: Spec(x.shape, "bool"),
    differentiable=False,
    batch=_batched_isin,
    cuda=lambda x, members: np.isin(x, on_gpu.sortable(members)),
    cases=[Case([[1, 2], [3, 4]], [4, 1, 7])],
    doc="Whether each element of x is among the members.",
)


def isin(x1: Any, x2: Any, /, *, invert: bool = False) -> Tensor:
    """Whether each element of `x1` is in `x2`, or with `invert`, is not."""
    return ~_isin(x1, x2) if invert else _isin(x1, x2)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
