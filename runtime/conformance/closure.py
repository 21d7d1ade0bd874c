"""What a rule emits has derivatives too, and they do not multiply from order to order."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import runtime as rt

from ..core.graph import Scope
from .checks import over
from .comparing import Mismatch, epsilon, expect_same, is_inexact
from .derivatives import Linearised, finite_part, main_samples
from .samples import Sample
from .subject import Subject

# From order 10 to 11, a polynomial of degree 6 grows by less than this, and 2**k by more.
MOST_GROWTH = 1.8
MOST_NODES = 100_000


def _closure_samples(subject: Subject) -> Iterator[Sample]:
    for sample in main_samples(subject)[:3]:
        if sample.pointwise:
            sample = finite_part(subject, sample)
            if not sample.size:
                continue
            # Scalars that add exactly, so that an order shifted down and up again is the same one.
            point = sample.mapped(lambda x: x[0])
            coarse = point.mapped(lambda x: np.round(x * 2**20) / 2**20 if is_inexact(x) else x)
            sample = coarse if subject.accepts(coarse) else point
        yield sample


@over(_closure_samples, shrinks=False)
def closure(subject: Subject, sample: Sample) -> int:
    at = Linearised(subject, sample)
    return _bounded_growth(at) + _differentiable_in_seeds(at)


def _differentiable_in_seeds(at: Linearised) -> int:
    """A rule is linear in its tangent or cotangent, so its derivative by that is known."""
    if not at.is_finite:
        return 0
    pushed, pulled = at.push(*at.tangents), at.pull(*at.cotangents)
    floor = 1e4 * epsilon(*at.outputs)
    by_cotangent = rt.vjp(at.pull, *at.cotangents)[1](at.tangents)
    by_tangent = rt.vjp(at.push, *at.tangents)[1](at.cotangents)
    count = expect_same("the derivative of the vjp by its cotangent", pushed, by_cotangent, floor)
    return count + expect_same(
        "the derivative of the jvp by its tangent", pulled, by_tangent, floor
    )


def _nodes(at: Linearised, order: int) -> int:
    """How many nodes Taylor mode records on its way to `order`."""
    with Scope() as before:
        rt.jet(at.function, at.inputs, [[tangent] * order for tangent in at.tangents])
    with Scope() as after:
        return after.serial - before.serial


def _bounded_growth(at: Linearised) -> int:
    for order in (7, 9, 11):
        before, after = _nodes(at, order - 1), _nodes(at, order)
        if after < MOST_GROWTH * before:
            return 1
        if after > MOST_NODES:
            break
    raise Mismatch(
        "each order multiplies the work, because the rules keep emitting new nonlinear ops; "
        "let them reuse `out`, or apply such an op once to a sum",
        f"fewer than {int(MOST_GROWTH * before)} nodes at order {order}, after {before}",
        after,
    )
