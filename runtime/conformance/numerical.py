"""Derivatives from a function's values alone, with a bound on their error.

The function is interpolated at Chebyshev points around 0. Its highest coefficients show whether it
is smooth there and how noisy its values are; where it is not smooth, the window shrinks.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from .comparing import Array

ORDERS = 4
WINDOWS = 12
SAFETY = 8

NODES = chebyshev.chebpts1(21)
TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(NODES, len(NODES) - 1))
# Row k holds the k-th derivative at 0 of each Chebyshev polynomial.
AT_CENTRE = np.array(
    [chebyshev.chebval(0, chebyshev.chebder(np.eye(len(NODES)), k)) for k in range(ORDERS + 1)]
)


def derivatives(
    f: Callable[[Array, Array], Array], radius: Array, precision: float, reach: Array | None = None
) -> tuple[Array, Array]:
    """Orders 0 to 4 at 0 of several functions, and their errors, infinite where nothing is known.

    `f(offsets, chosen)` evaluates the `chosen` functions, one a column of `offsets`. `radius` is
    the first window of each; `reach` is one to drop to if a few steps down find nothing smooth.
    """
    best = np.zeros((ORDERS + 1, len(radius)))
    error = np.full_like(best, np.inf)
    chosen, radius = np.arange(len(radius)), radius.copy()
    for level in range(WINDOWS):
        values = f(np.outer(NODES, radius[chosen]), chosen)
        estimate, bound, resolved = _fit(values, radius[chosen], precision)
        earlier, earlier_bound = best[:, chosen], error[:, chosen]
        # A wide window can overlook a small ripple, so the narrow one wins a dispute.
        disputed = (np.abs(estimate - earlier) > bound + earlier_bound).any(0)
        better = disputed | (bound < earlier_bound)
        best[:, chosen] = np.where(better, estimate, earlier)
        error[:, chosen] = np.where(better, bound, earlier_bound)
        settled = np.isfinite(earlier_bound[0]) & ~disputed & ~better[-1]
        chosen = chosen[~(resolved | settled)]
        if not chosen.size:
            break
        radius /= 3
        if level == WINDOWS // 2 and reach is not None:
            radius = np.minimum(radius, reach)
    return best, error


def _fit(values: Array, radius: Array, precision: float) -> tuple[Array, Array, Array]:
    coefficients = TO_COEFFICIENTS @ (values - values[len(NODES) // 2])
    sizes, noise = np.abs(coefficients), precision * np.abs(values).max(0)
    estimates, bounds = [], []
    # Fewer terms amplify noise less; more of them follow a steeper function.
    for terms in (9, 13, 17):
        gain = np.abs(AT_CENTRE[:, : terms + 4]).sum(1)
        estimates.append(AT_CENTRE[:, :terms] @ coefficients[:terms])
        bounds.append(SAFETY * np.outer(gain, sizes[terms:].max(0) + noise))
    choice = np.argmin(bounds, 0)
    scale = radius ** np.arange(ORDERS + 1)[:, None]
    estimate, bound = np.choose(choice, estimates) / scale, np.choose(choice, bounds) / scale
    estimate[0] = values[len(NODES) // 2]
    tail = sizes[17:].max(0)
    resolved = np.isfinite(values).all(0) & (tail <= 4 * noise)
    smooth = resolved | (tail <= precision**0.45 * sizes[1:].max(0))
    known = smooth & np.isfinite(estimate) & np.isfinite(bound)
    return np.where(known, estimate, 0), np.where(known, bound, np.inf), resolved
