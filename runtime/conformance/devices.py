"""The op on the GPU, against the CPU."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import runtime as rt

from ..core.kernels import Transfer
from ..plugin.listing import devices_of
from .checks import over
from .comparing import Array, Mismatch, Skip
from .routes import inputs_of, of_arrays, with_derivatives
from .samples import Sample
from .subject import Subject, as_arrays
from .values import expect_values


@functools.cache
def why_no_gpu() -> str | None:
    try:
        rt.asarray(0.0, device="cuda")
    except Exception as error:
        return f"there is no CUDA device ({str(error).splitlines()[0]})"
    return None


def _samples(subject: Subject) -> list[Sample]:
    if reason := why_no_gpu():
        raise Skip(reason)
    if "cuda" not in devices_of(subject.op):
        raise Skip("it has no CUDA kernel")
    if isinstance(subject.op.kernel, Transfer):
        raise Skip("it chooses the device itself")
    samples = [sample for sample in subject.samples if sample.arrays]
    if not samples:
        raise Skip("it takes no tensor")
    return samples


@over(_samples)
def cuda(subject: Subject, sample: Sample) -> int:
    """Values in every dtype; in the widest, also both derivatives, and all of that compiled."""
    is_widest = subject.is_widest(sample)
    function = (with_derivatives if is_widest else of_arrays)(subject, sample)

    def on_cpu(nudged: Sample) -> list[Array]:
        pairs = zip(nudged.arrays, sample.arrays)
        return as_arrays(function(*[rt.asarray(x.astype(like.dtype)) for x, like in pairs]))

    def compared(what: str, results: list[Any]) -> int:
        if any(y.device == "cpu" for y in results):
            raise Mismatch(f"{what} has left the device", "cuda", "cpu")
        actual = as_arrays([y.to_device("cpu") for y in results])
        return expect_values(f"{what}, against the CPU's,", sample, actual, on_cpu, slack=4)

    inputs = inputs_of(sample, "cuda")
    try:
        results = function(*inputs)
    except (TypeError, NotImplementedError) as error:
        # The GPU may lack a dtype, or an op that a composite is made of.
        if is_widest and subject.op.function is None:
            raise
        raise Skip(f"not on the GPU ({error})") from None
    count = compared("the GPU's result", results)
    if is_widest:
        with contextlib.suppress(Skip):
            subject.infer(sample)
            count += compared("the GPU's compiled result", rt.jit(function)(*inputs))
    return count
