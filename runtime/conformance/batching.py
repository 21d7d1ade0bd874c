"""The op under `vmap`, against a loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import runtime as rt

from .checks import over
from .comparing import expect_same
from .derivatives import Linearised
from .routes import floor_for, of_arrays, patterns, small_samples, with_derivatives
from .samples import Sample
from .subject import Subject, as_arrays, kind_of

BATCH = 3


@over(small_samples)
def vmap(subject: Subject, sample: Sample) -> int:
    subject.infer(sample)
    members = [sample, *[sample.drawn(stream) for stream in range(1, BATCH)]]
    if not all(map(subject.accepts, members)):
        members = [sample] * BATCH
    columns, count = list(zip(*[member.arrays for member in members])), 0
    for mapped in filter(any, patterns(len(columns), sample.rng())):
        function = (with_derivatives if all(mapped) else of_arrays)(subject, sample)
        rows = zip(*[c if m else c[:1] * BATCH for c, m in zip(columns, mapped)])
        looped = [as_arrays(function(*map(rt.asarray, row))) for row in rows]
        inputs = [rt.asarray(np.stack(c) if m else c[0]) for c, m in zip(columns, mapped)]
        axes = tuple(0 if m else None for m in mapped)
        expected, actual = [np.stack(ys) for ys in zip(*looped)], rt.vmap(function, axes)(*inputs)
        count += expect_same(f"vmap with in_axes={axes}", expected, actual, floor_for(sample))
    count += _nested(of_arrays(subject, sample), columns, floor_for(sample))
    if kind_of(sample) == "f" and subject.has_derivative(sample) and sample.size:
        count += _jacobians(Linearised(subject, sample), floor_for(sample))
    return count


def _nested(function: Callable[..., list[Any]], columns: list[Any], floor: float) -> int:
    """The outer `vmap` hands a batching rule inputs of a higher rank than any case has."""
    inputs = [rt.asarray(np.stack([column, column[::-1]])) for column in columns]
    rows = [as_arrays(rt.vmap(function)(*[x[i] for x in inputs])) for i in range(2)]
    expected = [np.stack(ys) for ys in zip(*rows)]
    return expect_same("vmap of vmap", expected, rt.vmap(rt.vmap(function))(*inputs), floor)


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
