"""The op under `jit`, against eager calls."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import runtime as rt

from .checks import over
from .comparing import Mismatch, expect_same
from .routes import floor_for, inputs_of, of_arrays, patterns, small_samples, with_derivatives
from .samples import Sample
from .subject import REFUSALS, Subject
from .values import reshaped

ROWS = 3001
MOST_PER_ROW = 200  # a result with more grows faster than its input


def _specs(sample: Sample, unknown: Sequence[bool]) -> list[rt.Spec]:
    flags = iter(unknown)
    return [rt.Spec([None if next(flags) else n for n in x.shape], x.dtype) for x in sample.arrays]


def _fits(specs: Sequence[rt.Spec], arrays: Sequence[Any]) -> bool:
    return all(
        spec.ndim == x.ndim and all(n == m for n, m in zip(spec.shape, x.shape) if type(n) is int)
        for spec, x in zip(specs, arrays)
    )


def _variants(subject: Subject, sample: Sample) -> list[Sample]:
    """The sample at other sizes that the op takes: equal ones changed together, and each alone."""
    found = [*sample.each_resized(lambda n: n + 2), *reshaped(sample)]
    for i, shape in enumerate(sample.shapes):
        for axis, size in itertools.product(range(len(shape)), (7, 1)):
            shapes = sample.shapes
            shapes[i] = (*shape[:axis], size, *shape[axis + 1 :])
            found.append(sample.drawn(shapes=shapes))
    distinct = {tuple(x.shapes): x for x in found if x.shapes != sample.shapes}
    return [x for x in distinct.values() if subject.accepts(x) and subject.defines(x)]


def _samples(subject: Subject) -> Iterator[Sample]:
    """Each case in its widest dtype, and then the first case in the other dtypes."""
    small = list(small_samples(subject))
    yield from small
    yield from (x for x in subject.samples if x.case is small[0].case and not subject.is_widest(x))


@over(_samples)
def compiled(subject: Subject, sample: Sample) -> int:
    subject.infer(sample)
    is_widest = subject.is_widest(sample)
    if not is_widest and not subject.accepts(sample):
        return 0
    function = (with_derivatives if is_widest else of_arrays)(subject, sample)
    inputs = inputs_of(sample)
    count = expect_same("jit", function(*inputs), rt.jit(function)(*inputs), floor_for(sample))
    return count + (_in_blocks(subject, sample) if is_widest else 0)


def _in_blocks(subject: Subject, sample: Sample) -> int:
    """With many rows, and between other ops, the op is fused and runs on a block at a time."""
    rows = next((shape[0] for shape in sample.shapes if shape), 0)
    if any(shape.count(rows) > 1 for shape in sample.shapes):
        return 0
    tall = sample.resized(lambda n: ROWS if n == rows else n)
    try:
        if any(math.prod(y.shape) > MOST_PER_ROW * ROWS for y in subject.infer(tall)):
            return 0
        subject.call(tall)
    except REFUSALS:
        return 0
    inner, inputs = with_derivatives(subject, sample), inputs_of(tall)

    def function(*tensors: Any) -> list[Any]:
        results = inner(*[x * 1 if x.dtype.kind == "f" else x for x in tensors])
        return [y + y if y.dtype.kind == "f" else y for y in results]

    what = f"jit, called at {tall.shapes},"
    return expect_same(what, function(*inputs), rt.jit(function)(*inputs), floor_for(sample))


@over(small_samples)
def sizes(subject: Subject, sample: Sample) -> int:
    subject.infer(sample)
    variants, count = _variants(subject, sample), 0
    for unknown in patterns(sum(x.ndim for x in sample.arrays), sample.rng()):
        specs = _specs(sample, unknown)
        is_pure = all(unknown) or not any(unknown)
        function = (with_derivatives if is_pure else of_arrays)(subject, sample)
        jitted = rt.jit(function, specs)
        fitting = [x for x in variants if _fits(specs, x.arrays)]
        for variant in [sample, *(fitting if is_pure else fitting[:1] + fitting[1:][-1:])]:
            what = f"jit with specs {specs}, called at {[x.shape for x in variant.arrays]},"
            expected, actual = function(*inputs_of(variant)), jitted(*inputs_of(variant))
            count += expect_same(what, expected, actual, floor_for(sample))
            if jitted.trace_count != 1:
                problem = f"{what} traced again: a rule or function treats an unknown size as known"
                raise Mismatch(problem, "1 trace", jitted.trace_count)
            if jitted.program and not _fits(jitted.program.outputs, expected):
                shapes = [y.shape for y in expected]
                raise Mismatch(f"{what} inferred wrong shapes", shapes, jitted.program.outputs)
    return count
