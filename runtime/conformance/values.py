"""Values, shapes and dtypes, whatever the memory that the inputs lie in."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import runtime as rt

from ..core.dtypes import as_dtype
from ..core.op import as_tuple
from .checks import over
from .comparing import (
    EPSILON,
    Array,
    Mismatch,
    Skip,
    epsilon,
    expect,
    expect_count,
    expect_same,
    is_inexact,
    rounding,
    wide,
)
from .derivatives import pullback
from .samples import Sample, is_shape, noise
from .subject import REFUSALS, Subject, as_arrays, kind_of

LONG = 70_001  # enough for vector bodies, their tails, and several threads

Oracle = Callable[[Sample], list[Array]]


def expect_values(
    what: str, sample: Sample, actual: list[Array], oracle: Oracle, slack: float = 1
) -> int:
    """Compare with `oracle`, up to rounding in the result and to its effect in the inputs."""
    expected = oracle(sample)
    expect_count(what, expected, actual)
    precision = epsilon(*sample.operands, *actual)
    tolerances = [slack * rounding(1.0 * y, precision, sample.pointwise) for y in expected]
    try:
        return sum(map(expect, itertools.repeat(what), expected, actual, tolerances))
    except Mismatch:
        rng = sample.rng()

    def nudged(x: Array) -> Array:
        return wide(x) * (1 + 2 * precision * noise(rng, wide(x).real)) if is_inexact(x) else x

    for _ in range(4):
        for i, y in enumerate(oracle(sample.mapped(nudged))):
            if y.shape == expected[i].shape and is_inexact(y):
                tolerances[i] = tolerances[i] + 2 * np.nan_to_num(np.abs(y - expected[i]), posinf=0)
    return sum(map(expect, itertools.repeat(what), expected, actual, tolerances))


def _halves(subject: Subject, sample: Sample, actual: list[Array]) -> int:
    def in_float32(sample: Sample) -> list[Array]:
        return subject.run(sample.mapped(lambda x: x.astype(np.float32) if is_inexact(x) else x))

    what = "the value, against float32's,"
    if subject.op.function is None:
        return expect_values(what, sample, actual, in_float32)
    # Each op of a composite rounds, and may overflow, on its own.
    if not all(is_inexact(y) and np.isfinite(y).all() for y in actual):
        return 0
    return expect_values(what, sample, actual, in_float32, slack=8)


def _value(subject: Subject, sample: Sample) -> int:
    actual = subject.run(sample)
    if any(epsilon(x) > EPSILON["float32"] for x in sample.arrays):
        return _halves(subject, sample, actual)
    return expect_values("the value", sample, actual, subject.truth)


def _lack_of_reference(subject: Subject) -> str:
    return "" if subject.checks.reference else "with no `reference`, only against its own float64"


@over(lambda subject: subject.samples, essential=True, remark=_lack_of_reference)
def values(subject: Subject, sample: Sample) -> int:
    return _value(subject, sample)


def reshaped(sample: Sample) -> Iterator[Sample]:
    """The sample as 0-d, empty and broadcast inputs, and at other sizes. Not all need be valid."""
    count = len(sample.shapes)
    if sample.pointwise:
        for shapes in ([()], [(0,)], [(2, 0, 3), (3,)], [(3, 1), (4,), ()], [(), (2, 3, 2)]):
            yield sample.drawn(shapes=(shapes * count)[:count])
    elif count:
        yield sample.drawn(shapes=[()] * count)
        yield sample.drawn(shapes=[(2, *shape) for shape in sample.shapes])
        for size_for in (lambda n: 0, lambda n: 1, lambda n: n + 3):
            yield from sample.each_resized(size_for)


def _shape_samples(subject: Subject) -> Iterator[Sample]:
    yield from subject.samples
    for sample in subject.per_case():
        yield from (x for x in reshaped(sample) if x.pointwise or _is_owed(subject, x))


def _is_owed(subject: Subject, sample: Sample) -> bool:
    """Whether the op must take a sample at shapes that no case gave. NumPy is no guide where it
    reads a 0-d array as a vector, or lets a bad index pass because the result is empty."""
    if not subject.defines(sample):
        return False
    if not any(sample.shapes):
        if subject.sizes_depend_on_data:
            return subject.accepts(sample)
        return [y.shape for y in subject.infer(sample)] == [y.shape for y in subject.truth(sample)]
    has_indices = any(x.dtype.kind in "iu" for x in sample.arrays) and kind_of(sample) != "i"
    return not (has_indices and any(0 in x for x in sample.shapes)) or subject.accepts(sample)


@over(_shape_samples)
def shapes(subject: Subject, sample: Sample) -> int:
    actual = subject.run(sample)
    real = [rt.Spec(y.shape, as_dtype(y.dtype)) for y in actual]
    if not subject.sizes_depend_on_data and (inferred := subject.infer(sample)) != real:
        raise Mismatch("the inferred shape or dtype is not the real one", real, inferred)
    if not any(sample is known for known in subject.samples):
        _reshaped_value(subject, sample, actual)
    if kind_of(sample) == "f" and subject.has_derivative(sample):
        inputs = [sample.operands[i] for i in subject.varying(sample)]
        for x, g in zip(inputs, as_arrays(pullback(subject, sample))):
            if (g.shape, g.dtype) != (x.shape, x.dtype):
                raise Mismatch(
                    "a gradient is not like its input", (x.shape, x.dtype), (g.shape, g.dtype)
                )
    return len(real)


def _reshaped_value(subject: Subject, sample: Sample, actual: list[Array]) -> None:
    if not sample.pointwise:
        _value(subject, sample)
        return
    if not actual[0].size:
        return
    # A pointwise reference need only take vectors of one length.
    expect_values("the value", sample.spread(), [y.ravel() for y in actual], subject.truth)


def _reversed(x: Array) -> Any:
    backwards = (slice(None, None, -1),) * x.ndim
    return rt.asarray(np.array(x[backwards], order="C"))[backwards]


def _strided(x: Array) -> Any:
    return rt.asarray(np.stack([np.zeros_like(x), x], -1))[..., 1]


LAYOUTS: dict[str, Callable[[Array], Any]] = {
    "contiguous": rt.asarray,
    "reversed": _reversed,
    "transposed": lambda x: rt.asarray(np.array(x.T, order="C")).T,
    "strided": _strided,
}


def _layout_samples(subject: Subject) -> Iterator[Sample]:
    for sample in subject.samples:
        if sample.arrays and all(epsilon(x) <= EPSILON["float32"] for x in sample.arrays):
            yield sample.drawn(shapes=[(5, 7)] * len(sample.shapes)) if sample.pointwise else sample


@over(_layout_samples)
def layouts(subject: Subject, sample: Sample) -> int:
    if not subject.accepts(sample):
        return 0
    expected, count = subject.run(sample), 0
    floor = 100 * epsilon(*sample.operands)
    for name, layout in LAYOUTS.items():
        operands = [layout(x) if isinstance(x, np.ndarray) else x for x in sample.operands]
        count += expect_same(
            f"the value of {name} inputs", expected, subject.call(sample, operands), floor
        )
        for before, after in zip(sample.operands, operands):
            if isinstance(before, np.ndarray):
                expect("an input, after the call,", before, after)
    count += _repeated(subject, sample, floor)
    if sample.pointwise and kind_of(sample) == "f":
        long = subject.run(sample.mapped(lambda x: np.resize(x, LONG)))
        expect_same(
            "the value within a long input", [np.resize(y, LONG) for y in expected], long, floor
        )
    return count


def _repeated(subject: Subject, sample: Sample, floor: float) -> int:
    """The last operand that the case gives as a shape, with stride 0 along its first axis."""
    given = enumerate(zip(sample.operands, sample.case.operands))
    for position in [i for i, (x, shape) in given if is_shape(shape) and x.ndim and x.size][-1:]:
        x, arrays, tensors = sample.operands[position], list(sample.operands), sample.tensors()
        arrays[position] = np.repeat(x[:1], len(x), 0)
        tensors[position] = rt.broadcast_to(rt.asarray(x[:1]), x.shape)
        if subject.accepts(dense := sample.having(arrays)):
            actual = subject.call(sample, tensors)
            return expect_same("the value of a broadcast input", subject.run(dense), actual, floor)
    return 0


@over(lambda subject: [x for x in subject.per_case() if x.arrays])
def inplace(subject: Subject, sample: Sample) -> int:
    def reusing(first: Any, *rest: Any, **attrs: Any) -> Any:
        spare = first * 1 if isinstance(first, rt.Tensor) and first.dtype.kind != "b" else first
        return subject.op.reusing(spare, *rest, **attrs)

    attrs, expected = subject.attrs(sample), subject.run(sample)
    count = expect_same(
        "the value in place", expected, as_tuple(reusing(*sample.tensors(), **attrs))
    )
    if isinstance(sample.operands[0], np.ndarray):
        first, *rest = sample.tensors()
        view = first[...]
        subject.op.reusing(first, *rest, **attrs)
        expect("a view of the first input, after a call in place,", sample.operands[0], view)
    if subject.has_derivative(sample):
        expected, actual = pullback(subject, sample), pullback(subject, sample, reusing)
        count += expect_same("the gradient in place", expected, actual)
    return count


def _composite_samples(subject: Subject) -> list[Sample]:
    if subject.op.function is None:
        raise Skip("it is not a composite")
    return list(subject.of_kind("fci"))


@over(_composite_samples)
def decomposition(subject: Subject, sample: Sample) -> int:
    op, attrs, floor = subject.op, subject.attrs(sample), 1e3 * epsilon(*sample.operands)
    tensors = sample.tensors()
    if op.promote is not None and all(isinstance(x, rt.Tensor) for x in tensors):
        tensors = list(map(rt.astype, tensors, op.promote(*[x.dtype for x in tensors])))
    results = as_tuple(op.function(*tensors, **attrs))
    count = expect_same("the value, against its function's,", results, subject.run(sample), floor)
    if op.rules is not None and kind_of(sample) == "f" and subject.has_derivative(sample):
        try:
            expected = as_arrays(pullback(subject, sample, op.function))
        except REFUSALS:
            return count  # which is why it has a rule of its own
        for y, g in zip(expected, as_arrays(pullback(subject, sample))):
            tolerance = 1e3 * rounding(y, epsilon(y), False)
            count += expect(
                "the gradient, against its function's,", y, g, tolerance, np.isfinite(y)
            )
    return count
