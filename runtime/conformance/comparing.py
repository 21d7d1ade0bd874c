"""How a check ends: with the count of numbers that agreed, a `Mismatch`, or a `Skip`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

EPSILON = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "complex64": 2.0**-23}
DOUBLE = 2.0**-52


class Skip(Exception):
    """This cannot be checked, for the reason given."""


class Mismatch(Exception):
    """Something differs. `index` is the flat position of the first element that does."""

    def __init__(
        self, problem: str, expected: Any = None, actual: Any = None, index: int | None = None
    ) -> None:
        super().__init__(problem)
        self.expected, self.actual, self.index = expected, actual, index


def is_inexact(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fcV"  # V is bfloat16


def wide(value: Any) -> Any:
    """A floating-point array in double precision; anything else as it is."""
    if not is_inexact(value):
        return value
    return value.astype(np.complex128 if value.dtype.kind == "c" else np.float64)


def epsilon(*values: Any) -> float:
    """The coarsest precision among some arrays."""
    return max([EPSILON.get(x.dtype.name, DOUBLE) for x in values if is_inexact(x)], default=DOUBLE)


def typical(values: Array, pointwise: bool) -> float:
    """The size below which errors count as absolute. Coupled elements share the largest's error."""
    sizes = np.abs(values[np.isfinite(values)])
    return float((np.median if pointwise else np.max)(sizes)) if sizes.size else 0.0


def rounding(expected: Array, precision: float, pointwise: bool) -> Array:
    """How far two sound ways to compute `expected` may be apart."""
    if precision > EPSILON["float32"]:
        relative = 2 * precision
    else:
        relative = 1e-10 if precision == DOUBLE else 2e-5 if pointwise else 5e-5
    expected = wide(expected)
    return relative * (np.abs(expected) + typical(expected, pointwise))


def expect(what: str, expected: Any, actual: Any, tolerance: Any = 0, where: Any = True) -> int:
    """Compare two arrays. Integers must be equal; NaNs agree, but do not count as compared."""
    expected, actual = np.asarray(expected), np.asarray(actual)
    if expected.shape != actual.shape:
        raise Mismatch(f"{what} has the wrong shape", expected.shape, actual.shape)
    if not is_inexact(actual):
        agree, counted = expected == actual, np.ones(actual.shape, bool)
    else:
        # What lies beyond the dtype's range is rightly infinite or zero.
        rounded = wide(expected.astype(actual.dtype)) if np.isrealobj(expected) else expected
        underflow = (
            1e-7 if actual.dtype == "float16" else 1e-37 if epsilon(actual) > DOUBLE else 1e-307
        )
        expected, actual = wide(expected), wide(actual)
        counted = ~np.isnan(expected)
        agree = np.isfinite(expected) & (np.abs(actual - expected) <= tolerance + underflow)
        agree |= (actual == rounded) | (~counted & np.isnan(actual))
        if actual.dtype.kind == "c":
            agree |= ~np.isfinite(expected) & ~np.isfinite(actual)
    wrong = np.flatnonzero(~agree & where)
    if wrong.size:
        index = int(wrong[0])
        place = [int(i) for i in np.unravel_index(index, actual.shape)]
        problem = f"{what} is wrong" + (f" at {place}" if actual.size > 1 else "")
        raise Mismatch(problem, expected.flat[index].item(), actual.flat[index].item(), index)
    return int(np.count_nonzero(counted & where))


def expect_count(what: str, expected: Sequence[Any], actual: Sequence[Any]) -> None:
    if len(expected) != len(actual):
        raise Mismatch(f"{what} has the wrong number of results", len(expected), len(actual))


def expect_same(what: str, expected: Sequence[Any], actual: Sequence[Any], floor: float = 0) -> int:
    """Compare two routes through the runtime: equal dtypes, values up to rounding."""
    expect_count(what, expected, actual)
    count = 0
    for first, second in zip(map(np.asarray, expected), map(np.asarray, actual)):
        if first.dtype != second.dtype:
            raise Mismatch(f"{what} has the wrong dtype", first.dtype, second.dtype)
        tolerance = rounding(first, epsilon(first), False) + floor if is_inexact(first) else 0
        count += expect(what, first, second, tolerance)
    return count
