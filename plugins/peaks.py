"""The constant by which a reduction is shifted or scaled, so that its terms cannot overflow."""

from __future__ import annotations

import math

import numpy as np

import runtime as rt
from runtime.plugin import FLOATS, Op, Tensor, custom, hookimpl

from .piecewise import maximum
from .reductions import CASES, reduce_by, reduced_spec

peak = custom(
    "peak",
    reduce_by(maximum, lambda dtype: -math.inf),
    reduced_spec,
    differentiable=False,
    batch="leading",
    dtypes=FLOATS,
    reference=lambda x, axes, keepdims: np.max(x, axes, keepdims=keepdims, initial=-math.inf),
    cases=CASES,
    doc="The maximum, as a constant without a derivative; -inf of no elements.",
)


def without_axes(y: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    """The result of a reduction that kept its axes, without them unless `keepdims`."""
    if keepdims:
        return y
    return rt.ops.reshape(
        y, shape=tuple([n for i, n in enumerate(y.shape, -y.ndim) if i not in axes])
    )


@hookimpl
def runtime_ops() -> list[Op]:
    return [peak]
