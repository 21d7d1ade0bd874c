"""The points that random samples miss: 0, 1, ties, kinks, and the tiny and the huge."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import runtime as rt

from ..plugin.checks import Case, Interval
from .checks import over
from .comparing import DOUBLE, EPSILON, Array, Mismatch, Skip, epsilon, expect, is_inexact, typical
from .derivatives import Linearised, expect_modes, finite_part, nested, real_samples
from .lines import Line
from .samples import LARGEST, Sample, inside, is_shape, noise
from .subject import REFUSALS, Subject, as_arrays
from .values import expect_values

ROUND = [0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5]
TINY = [1e-8, -1e-8, 1e-100, -1e-100]
MOST_POINTS = 400


def slopes(subject: Subject, sample: Sample, position: int, mode: str = "R") -> Array:
    """At each point, the derivative of the sum of the results by one operand."""
    function = subject.function(sample, [position])

    def total(x: rt.Tensor) -> rt.Tensor:
        first, *rest = [y.astype(x.dtype) for y in function(x)]
        return sum(rest, first)

    return np.asarray(nested(total, mode)(rt.asarray(sample.operands[position])))


def _grid(sample: Sample, choices: list[list[float]]) -> Sample:
    """A pointwise sample of all combinations, or of a seeded selection if there are too many."""
    if np.prod([len(values) for values in choices], dtype=float) <= MOST_POINTS:
        columns: Any = zip(*itertools.product(*choices))
    else:
        rng = sample.rng()
        columns = [rng.choice(values, MOST_POINTS) for values in choices]
    return sample.having([np.array(column, x.dtype) for column, x in zip(columns, sample.operands)])


def _special_samples(subject: Subject) -> Iterator[Sample]:
    for sample in real_samples(subject):
        if sample.pointwise:
            # Each input also takes an ordinary value of every other, which makes ties.
            ordinary = [x[0].item() for x in sample.operands if is_inexact(x)]
            choices = [
                [p for p in [*ROUND, *ordinary, *TINY] if inside(p, domain)]
                if is_inexact(x)
                else np.unique(x)[:3].tolist()
                for x, domain in zip(sample.operands, sample.domains)
            ]
            yield _grid(sample, choices)
            continue
        for value, count in ((0, None), (1, None), (0, 1)):
            operands = [x.copy() if isinstance(x, np.ndarray) else x for x in sample.operands]
            chosen = [
                i
                for i in subject.varying(sample)
                if is_shape(sample.case.operands[i]) and inside(value, sample.domains[i])
            ]
            for i in chosen:
                operands[i].reshape(-1)[:count] = value
            if chosen and subject.accepts(filled := sample.having(operands)):
                yield filled


@over(_special_samples)
def special(subject: Subject, sample: Sample) -> int:
    if not sample.pointwise:
        return _special_arrays(subject, sample)
    sample = finite_part(subject, sample)
    if not sample.size:
        return 0
    count = expect_values("the value", sample, subject.run(sample), subject.truth)
    count += sum(_no_nan(subject, sample, position) for position in subject.varying(sample))
    sizes = np.abs(sample.operands, dtype=float)
    small, tiny = sizes < 1e-6, (sizes < 1e-6) & (sizes > 0)
    count += _smooth(subject, sample, ~tiny.any(0), ["F", "R", "FF", "RR", "RFR", "FRFR"])
    # Near 0, higher orders of a sound rule may cancel, and two kinks may pass for none.
    alone = (small.sum(0) == 1) & (sizes.min(0) > 1e-10)
    return count + _smooth(subject, sample, alone, ["F", "R"])


def _smooth(subject: Subject, sample: Sample, chosen: Any, modes: list[str]) -> int:
    """Compare derivatives at those `chosen` points that are smooth in every direction tried."""
    sample = sample.mapped(lambda x: x[chosen]) if sample.pointwise else sample
    if not sample.size:
        return 0
    line = Line(subject, sample)
    for other in [Line(subject, replace(sample, seed=sample.seed + 1)), *line.axes()]:
        line.error[~np.isfinite(other.error)] = np.inf
    ordinary = next(x for x in real_samples(subject) if x.case is sample.case)
    scales = Line.through(subject, ordinary).expected
    return sum(expect_modes(line, [word], typical(scales[len(word)], True)) for word in modes)


def _is_bounded(near: Array, far: Array) -> Array:
    return np.abs(near) <= 1.01 * np.abs(far) + 1e-3


def _no_nan(subject: Subject, sample: Sample, position: int) -> int:
    """Between slopes that stay bounded, be it at a kink, the slope must be a number."""
    x = sample.operands[position]
    bounded = np.ones(x.shape, bool)
    steps = (1e-12, 1e-6) if epsilon(x) == DOUBLE else (1e-6, 1e-3)
    for sign in (1, -1):
        sides = []
        for step in steps:
            operands = list(sample.operands)
            operands[position] = x + sign * step * np.maximum(np.abs(x), 1)
            moved = sample.having(operands)
            bounded &= np.all([np.isfinite(y) for y in subject.run(moved)], 0)
            sides.append(slopes(subject, moved, position))
        bounded &= _is_bounded(*sides)
    for mode in "FR":
        actual = slopes(subject, sample, position, mode)
        for index in np.flatnonzero(bounded & ~np.isfinite(actual))[:1]:
            problem = (
                f"the slope by input {position} is not finite, though those around it are bounded"
            )
            raise Mismatch(problem, "a finite slope", actual[index].item(), int(index))
    return int(np.count_nonzero(bounded))


def _special_arrays(subject: Subject, sample: Sample) -> int:
    if not all(np.isfinite(y).all() for y in subject.run(sample)):
        return 0

    def steepest(step: float) -> Any:
        rng, operands = sample.rng(), list(sample.operands)
        for i in subject.varying(sample):
            if is_shape(sample.case.operands[i]):
                operands[i] = operands[i] + step * noise(rng, operands[i])
        at = Linearised(subject, sample.having(operands))
        return np.max([np.abs(g).max(initial=0) for g in as_arrays(at.pull(*at.cotangents))])

    try:
        bounded = all(_is_bounded(steepest(s * 1e-9), steepest(s * 1e-5)) for s in (1, -1))
    except REFUSALS:
        return 0
    if not bounded:
        return 0
    if not np.isfinite(actual := steepest(0)):
        problem = "the gradient is not finite, though those around it are bounded"
        raise Mismatch(problem, "a finite gradient", actual.item())
    return 1 + _smooth(subject, sample, None, ["F", "R", "RR"])


def _kink_samples(subject: Subject) -> Iterator[Sample]:
    if not subject.checks.kinks:
        raise Skip("it declares none")
    base = real_samples(subject)[0]
    attrs = {} if subject.is_elementwise else base.case.attrs
    for point, slope in subject.checks.kinks:
        point, slope = (point, slope) if len(base.operands) > 1 else ((point,), (slope,))
        pairs = zip(point, base.operands)
        case = Case(*[np.asarray(p, getattr(x, "dtype", None)) for p, x in pairs], **attrs)
        yield replace(base, case=case, pointwise=False, operands=case.operands, declared=slope)


@over(_kink_samples, shrinks=False)
def kinks(subject: Subject, sample: Sample) -> int:
    count = 0
    for position in subject.varying(sample):
        x, function = sample.operands[position], subject.function(sample, [position])
        if sample.declared[position] is None:
            continue
        expected = np.broadcast_to(np.asarray(sample.declared[position], float), x.shape)
        for jacobian, mode in ((rt.jacfwd, "forward"), (rt.jacrev, "reverse")):
            actual = jacobian(lambda x, f=function: rt.sum(f(x)[0]))(rt.asarray(x))
            what = f"the slope by input {position} at a declared kink ({mode})"
            count += expect(what, expected, actual, 100 * epsilon(x) * np.abs(expected))
    return count


def _far_out(domain: Interval) -> list[float]:
    """Points beyond 1 in size, in steps of a constant ratio, out to each end of `domain`."""
    ends = [end for end in np.clip(domain, -LARGEST, LARGEST) if abs(end) > 1]
    points = [p for end in ends for p in np.geomspace(np.sign(end), 0.999 * end, 17)[1:]]
    points += [sign * p for p in (6.1, 12.3, 24.7, 49.3, 98.9, 790.1) for sign in (1, -1)]
    return sorted({float(np.float32(p)) if abs(p) < 1e30 else p for p in points}, key=abs)


def _tail_samples(subject: Subject) -> Iterator[Sample]:
    samples = [x for x in real_samples(subject) if x.pointwise and epsilon(*x.operands) == DOUBLE]
    if not samples:
        raise Skip("it is not elementwise in float64")
    if all(max(map(abs, domain)) <= 1 for x in samples for domain in x.domains):
        raise Skip("its domain has no tails")
    for sample in samples:
        for position in subject.varying(sample):
            domain = sample.domains[position]
            points = np.array([p for p in _far_out(domain) if inside(p, domain)])
            operands = [np.resize(x, len(points)) for x in sample.operands]
            operands[position] = points
            if points.size:
                yield sample.having(operands)


@over(_tail_samples)
def tails(subject: Subject, sample: Sample) -> int:
    sample = finite_part(subject, sample)
    if not sample.size:
        return 0
    count = 0
    for expected, actual in zip(subject.truth(sample), subject.run(sample)):
        count += expect(
            "the value, relative to its own size,", expected, actual, 1e-7 * np.abs(expected)
        )
    count += expect_modes(Line(subject, sample), ["F", "R"], floor=0)
    return count + sum(_in_float32(subject, sample, i) for i in subject.varying(sample))


def _in_float32(subject: Subject, sample: Sample, position: int) -> int:
    """A rule that cancels loses float32's digits long before float64's, which exposes it even where
    the function is too flat for numerical derivatives."""
    single = sample.mapped(lambda x: x.astype(np.float32) if is_inexact(x) else x)
    if not subject.accepts(single):
        return 0

    def in_float64(factor: float) -> Array:
        scaled = single.mapped(lambda x: x.astype(np.float64) * factor if is_inexact(x) else x)
        return slopes(subject, scaled, position)

    expected, step = in_float64(1), 16 * EPSILON["float32"]
    tolerance = np.abs(expected) / 100 + sum(
        np.abs(in_float64(1 + s) - expected) for s in (step, -step)
    )
    in_range = np.all([(np.abs(y) > 1e-18) & (np.abs(y) < 1e18) for y in subject.run(single)], 0)
    in_range &= np.all([np.abs(x) < 1e9 for x in single.operands], 0)
    in_range &= (np.abs(expected) > 1e-18) & (np.abs(expected) < 1e18) & np.isfinite(tolerance)
    what = f"the float32 slope by input {position}, relative to its own size,"
    return expect(what, expected, slopes(subject, single, position), tolerance, in_range)
