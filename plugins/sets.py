"""Distinct values and membership. The distinct values come sorted, and each NaN is distinct."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Tensor,
    as_tensor,
    composite,
    hookimpl,
    ops_in,
    replayed,
)

from .creation import filled
from .devices import as_operands
from .routines import for_isin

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


@replayed
def _runs(x: Tensor, ordered: bool, equal_nan: bool) -> tuple[Tensor, ...]:
    """The elements sorted, which start a run of equal ones, and if `ordered` their places."""
    x = rt.ravel(x)
    order = [rt.argsort(x)] if ordered else []
    values = x[order[0]] if ordered else rt.sort(x)
    differs = values[1:] != values[:-1]
    if equal_nan and x.dtype.kind in "fc":
        differs &= ~rt.isnan(values[:-1])
    return values, rt.concat([filled(True, differs, values[:1].shape), differs]), *order


def _distinct(
    x: Any, indices: bool, inverse: bool, counts: bool, equal_nan: bool = False
) -> tuple[Tensor, ...]:
    x = as_tensor(x)
    values, starts, *order = _runs(x, indices or inverse, equal_nan)
    try:
        results = [values[starts]]
    except TypeError as error:
        raise TypeError(f"unique: {error}") from None
    if indices:
        results.append(order[0][starts])
    if inverse:
        runs = rt.empty_like(order[0])
        runs[order[0]] = rt.cumsum(starts) - 1
        results.append(runs.reshape(x.shape))
    if counts:
        results.append(rt.diff(rt.flatnonzero(starts), append=x.size))
    return tuple(results)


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
    return results if len(results) > 1 else results[0]


def _found_by_search(x: Tensor, members: Tensor) -> Tensor:
    members = rt.sort(members, None)
    # One more entry stands for the place after the last, and is there even if there are no members.
    padded = rt.concat([members, filled(0, members, (1,))])
    places = rt.searchsorted(members, x)
    return (padded[places] == x) & (places < members.size)


_isin = composite(
    "isin",
    replayed(_found_by_search),
    routine={"choose": for_isin},
    reference=np.isin,
    cases=[Case([[1, 2], [3, 4]], [4, 1, 7]), Case([[1, 2], [3, 4]], [4, -1000])],
    doc="Whether each element of x is among the members.",
)


@replayed
def isin(x1: Any, x2: Any, /, *, invert: bool = False) -> Tensor:
    """Whether each element of `x1` is in `x2`, or with `invert`, is not."""
    found = _isin(*as_operands(x1, x2))
    return ~found if invert else found


_unique = composite(
    "unique",
    lambda x, **attrs: results if len(results := _distinct(x, **attrs)) > 1 else results[0],
    reference=lambda x, indices, inverse, counts, equal_nan: np.unique(
        x, indices, inverse, counts, equal_nan=equal_nan
    ),
    cases=[Case([[2, 1], [2, 0]], indices=True, inverse=True, counts=True, equal_nan=False)],
    doc="The distinct values, and what else the attributes ask for, as `numpy.unique` gives them.",
)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
