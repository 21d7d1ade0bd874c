"""What the checks share that send an op down another route: batched, compiled, or on a GPU."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import runtime as rt

from .comparing import Skip, epsilon
from .samples import Sample
from .subject import Subject

MOST_PATTERNS = 64


def of_arrays(subject: Subject, sample: Sample) -> Callable[..., list[Any]]:
    """The op as a function of those operands that are arrays."""

    def function(*tensors: Any) -> list[Any]:
        given = iter(tensors)
        operands = [next(given) if isinstance(x, np.ndarray) else x for x in sample.operands]
        return subject.call(sample, operands)

    return function


def with_derivatives(subject: Subject, sample: Sample) -> Callable[..., list[Any]]:
    """As `of_arrays`, followed by a derivative in each mode. It suits any sizes."""
    function = of_arrays(subject, sample)
    if not subject.has_derivative(sample):
        return function
    arrays = [i for i, x in enumerate(sample.operands) if isinstance(x, np.ndarray)]
    varying = [arrays.index(i) for i in subject.varying(sample)]

    def extended(*tensors: Any) -> list[Any]:
        def inexact(*values: Any) -> list[Any]:
            chosen = dict(zip(varying, values))
            results = function(*[chosen.get(i, x) for i, x in enumerate(tensors)])
            return [y for y in results if y.dtype.kind in "fc"]

        inputs = [tensors[i] for i in varying]
        outputs, pull = rt.vjp(inexact, *inputs)
        tangents = rt.jvp(inexact, inputs, [0.3 * x for x in inputs])[1]
        return [*function(*tensors), *tangents, *pull([0.7 * y + 0.2 for y in outputs])]

    return extended


def inputs_of(sample: Sample, device: str | None = None) -> list[Any]:
    return [rt.asarray(x, device=device) for x in sample.arrays]


def floor_for(sample: Sample) -> float:
    """The absolute error that another order of rounding may cause."""
    return 1e3 * epsilon(*sample.operands)


def small_samples(subject: Subject) -> Iterator[Sample]:
    """Each case once; a pointwise one on a few operands that broadcast."""
    if not any(sample.arrays for sample in subject.samples):
        raise Skip("it takes no tensor")
    for sample in subject.per_case():
        if sample.pointwise:
            count = len(sample.operands)
            yield sample.drawn(shapes=[(2, 5), *[(5,)] * (count - 1)])
        elif sample.arrays:
            yield sample


def patterns(count: int, rng: np.random.Generator) -> list[tuple[bool, ...]]:
    """Each way to choose among `count` things, from all to none; of too many ways, a selection
    that has every single choice."""
    if 2**count <= MOST_PATTERNS:
        return list(itertools.product((True, False), repeat=count))
    rows = [np.ones(count), *np.eye(count), *rng.integers(0, 2, (4, count)), np.zeros(count)]
    return list(dict.fromkeys(tuple(map(bool, row)) for row in rows))
