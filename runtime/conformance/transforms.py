"""The op under `vmap`, under `jit`, and on the GPU."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import runtime as rt

from .checks import over
from .comparing import Mismatch, Skip, epsilon, expect_same
from .derivatives import Linearised
from .samples import Sample
from .subject import Subject, as_arrays, as_list, kind_of
from .values import expect_values, reshaped

BATCH = 3
MOST_PATTERNS = 16


def _of_arrays(subject: Subject, sample: Sample) -> Callable[..., list[Any]]:
    """The op as a function of those operands that are arrays."""

    def function(*tensors: Any) -> list[Any]:
        given = iter(tensors)
        operands = [next(given) if isinstance(x, np.ndarray) else x for x in sample.operands]
        return subject.call(sample, operands)

    return function


def _with_derivatives(subject: Subject, sample: Sample) -> Callable[..., list[Any]]:
    """As `_of_arrays`, followed by a derivative in each mode. It suits any sizes."""
    function = _of_arrays(subject, sample)
    if kind_of(sample) != "f" or not subject.has_derivative(sample):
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


def _tensors(sample: Sample, device: str | None = None) -> list[Any]:
    return [rt.asarray(x, device=device) for x in sample.arrays]


def _floor(sample: Sample) -> float:
    return 1e3 * epsilon(*sample.operands)


def _small_samples(subject: Subject) -> Iterator[Sample]:
    if not any(sample.arrays for sample in subject.samples):
        raise Skip("it takes no tensor")
    for sample in subject.per_case():
        if sample.pointwise:
            count = len(sample.operands)
            yield sample.drawn(shapes=[(2, 5), *[(5,)] * (count - 1)])
        elif sample.arrays:
            yield sample


def _patterns(count: int, rng: np.random.Generator) -> list[tuple[bool, ...]]:
    """Each way to choose among `count` things, from all to none; of too many ways, a selection
    that has every single choice."""
    if 2**count <= MOST_PATTERNS:
        return list(itertools.product((True, False), repeat=count))
    rows = [np.ones(count), *np.eye(count), *rng.integers(0, 2, (4, count)), np.zeros(count)]
    return list(dict.fromkeys(tuple(map(bool, row)) for row in rows))


@over(_small_samples)
def vmap(subject: Subject, sample: Sample) -> int:
    subject.infer(sample)
    members = [sample, *[sample.drawn(stream) for stream in range(1, BATCH)]]
    if not all(map(subject.accepts, members)):
        members = [sample] * BATCH
    columns, count = list(zip(*[member.arrays for member in members])), 0
    for mapped in filter(any, _patterns(len(columns), sample.rng())):
        function = (_with_derivatives if all(mapped) else _of_arrays)(subject, sample)
        rows = zip(*[c if m else c[:1] * BATCH for c, m in zip(columns, mapped)])
        looped = [as_arrays(function(*map(rt.asarray, row))) for row in rows]
        inputs = [rt.asarray(np.stack(c) if m else c[0]) for c, m in zip(columns, mapped)]
        axes = tuple(0 if m else None for m in mapped)
        expected, actual = [np.stack(ys) for ys in zip(*looped)], rt.vmap(function, axes)(*inputs)
        count += expect_same(f"vmap with in_axes={axes}", expected, actual, _floor(sample))
    if kind_of(sample) == "f" and subject.has_derivative(sample) and sample.size:
        count += _jacobians(Linearised(subject, sample), _floor(sample))
    return count


def _jacobians(at: Linearised, floor: float) -> int:
    """These batch the tangents and cotangents, while the op's own inputs stay single."""
    if not all(y.size and y.dtype.kind == "f" and np.isfinite(y).all() for y in at.outputs):
        return 0
    argnums = tuple(range(len(at.inputs)))
    forward, reverse = (
        [block for row in jacobian(at.function, argnums)(*at.inputs) for block in row]
        for jacobian in (rt.jacfwd, rt.jacrev)
    )
    reverse = [block.astype(like.dtype) for block, like in zip(reverse, forward)]
    return expect_same("jacrev, against jacfwd,", forward, reverse, floor)


def _specs(sample: Sample, unknown: Sequence[bool]) -> list[rt.Spec]:
    flags = iter(unknown)
    return [rt.Spec([None if next(flags) else n for n in x.shape], x.dtype) for x in sample.arrays]


def _fits(specs: Sequence[rt.Spec], arrays: Sequence[Any]) -> bool:
    return all(
        spec.ndim == x.ndim and all(n == m for n, m in zip(spec.shape, x.shape) if type(n) is int)
        for spec, x in zip(specs, arrays)
    )


@over(_small_samples)
def compiled(subject: Subject, sample: Sample) -> int:
    if not hasattr(rt, "jit"):
        raise Skip("rt.jit is missing")
    subject.infer(sample)
    variants = [sample, *sample.each_resized(lambda n: n + 2), *reshaped(sample)]
    variants = [x for x in variants if x is sample or (subject.defines(x) and subject.accepts(x))]
    count = 0
    for unknown in _patterns(sum(x.ndim for x in sample.arrays), sample.rng()):
        specs = _specs(sample, unknown)
        build = _with_derivatives if all(unknown) or not any(unknown) else _of_arrays
        function = build(subject, sample)
        jitted = rt.jit(function, specs)
        for variant in (x for x in variants if _fits(specs, x.arrays)):
            what = f"jit with specs {specs}, called at {[x.shape for x in variant.arrays]},"
            expected, actual = function(*_tensors(variant)), jitted(*_tensors(variant))
            count += expect_same(what, expected, actual, _floor(sample))
            if jitted.trace_count != 1:
                problem = f"{what} traced again: a rule or function treats an unknown size as known"
                raise Mismatch(problem, "1 trace", jitted.trace_count)
    return count


def _cuda_samples(subject: Subject) -> list[Sample]:
    try:
        rt.asarray(0.0, device="cuda")
    except Exception as error:
        raise Skip(f"no CUDA device ({str(error).splitlines()[0]})") from None
    return [sample for sample in subject.samples if sample.arrays]


@over(_cuda_samples)
def cuda(subject: Subject, sample: Sample) -> int:
    is_widest = any(sample.dtypes == x.dtypes for x in subject.per_case())
    function = (_with_derivatives if is_widest else _of_arrays)(subject, sample)
    try:
        results = as_list(function(*_tensors(sample, "cuda")))
    except (TypeError, NotImplementedError) as error:
        if is_widest and "cuda" in subject.op.devices:
            raise
        raise Skip(f"not on the GPU ({error})") from None
    if any(y.device == "cpu" for y in results):
        raise Mismatch("a result has left the device", "cuda", "cpu")

    def on_cpu(nudged: Sample) -> list[Any]:
        pairs = zip(nudged.arrays, sample.arrays)
        return as_arrays(function(*[rt.asarray(x.astype(like.dtype)) for x, like in pairs]))

    actual = as_arrays([y.to_device("cpu") for y in results])
    return expect_values("the GPU's result, against the CPU's,", sample, actual, on_cpu, slack=4)
