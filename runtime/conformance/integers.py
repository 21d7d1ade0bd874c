"""Exact results for integers of every sign."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

import runtime as rt

from ..core.op import as_tuple
from .checks import over
from .comparing import Array, Skip, expect, expect_count
from .samples import Sample
from .subject import REFUSALS, Subject, as_arrays, kind_of

MAGNITUDES = [1, 2, 3, 6, 7]


def _by_sign(x: Array, extremes: bool) -> list[list[int]]:
    if x.dtype.kind == "b":
        return [[0, 1]]
    limits = np.iinfo(x.dtype)
    positive = MAGNITUDES + [limits.max] * extremes
    negative = [-n for n in MAGNITUDES] + [limits.min] * extremes
    return [positive, [0], *[negative] * (limits.min < 0)]


def _sign_samples(subject: Subject) -> Iterator[Sample]:
    """A sample for each combination of signs, since the op may refuse some, such as a 0 divisor."""
    signatures = [
        (case, pointwise, dtypes)
        for case, pointwise in subject.cases
        for dtypes in subject.signatures
        if all(dtype.kind in "biu" for dtype in as_tuple(dtypes))
    ]
    samples = [
        subject.sample(case, dtypes, True) for case, pointwise, dtypes in signatures if pointwise
    ]
    # Only a ufunc is sure to overflow as the dtype does.
    extremes = isinstance(subject.checks.reference, np.ufunc)
    for sample in samples:
        for groups in itertools.product(*[_by_sign(x, extremes) for x in sample.operands[:3]]):
            columns = list(zip(*itertools.product(*groups)))
            pairs = zip(itertools.cycle(columns), sample.operands)
            yield sample.having([np.array(column, x.dtype) for column, x in pairs])
    others = [x for x in subject.samples if not x.pointwise and x.arrays and kind_of(x) == "i"]
    if not samples and not others:
        raise Skip("it takes no integer input")
    yield from others


@over(_sign_samples)
def integers(subject: Subject, sample: Sample) -> int:
    try:
        actual, expected = subject.run(sample), subject.reference(sample)
    except REFUSALS:
        raise Skip("") from None
    if any(y.dtype.kind not in "biu" for y in actual):
        raise Skip("its results are not integers")
    expect_count("the value", expected, actual)
    count = sum(map(expect, itertools.repeat("the value"), expected, actual))
    if sample.pointwise and all(x.dtype.kind == "i" for x in sample.operands):
        count += _against_floats(subject, sample, actual)
    return count


def _against_floats(subject: Subject, sample: Sample, actual: list[Array]) -> int:
    """Where the same numbers as floats give a small whole value or slope, integers must give it."""
    floats = sample.mapped(lambda x: x.astype(np.float64))
    small = np.all([np.abs(x) <= max(MAGNITUDES) for x in floats.operands], 0)
    if not subject.accepts(floats):
        return 0

    def whole(y: Array) -> Array:
        return small & (np.abs(y) < 100) & (y == np.round(y))

    count, values = 0, subject.run(floats)
    for y, z in zip(values, actual):
        count += expect("the value, against the one for floats,", y, z, where=whole(1.0 * y))
    for position in subject.varying(floats) if len(actual) == 1 else ():
        try:
            expected, slope = (_slope(subject, each, position) for each in (floats, sample))
        except REFUSALS:
            continue
        what = f"the slope by input {position}, against the one for floats,"
        count += expect(what, expected, slope, where=whole(expected) & whole(1.0 * values[0]))
    return count


def _slope(subject: Subject, sample: Sample, position: int) -> Array:
    operands = sample.tensors()

    def function(x: rt.Tensor) -> rt.Tensor:
        return subject.call(sample, [*operands[:position], x, *operands[position + 1 :]])[0]

    y, pull = rt.vjp(function, operands[position])
    return as_arrays(pull(rt.ones_like(y)))[0]
