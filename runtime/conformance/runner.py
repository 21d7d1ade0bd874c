"""Running the checks on one op, and making each failure small."""

from __future__ import annotations

import shlex
import warnings
from collections.abc import Iterable

import numpy as np

from ..core.dispatch import Op
from ..core.grad_mode import enable_grad
from ..plugin.registry import SCRIPT
from . import batching, closure, compiling, derivatives, devices, integers, special_points, values
from .checks import Check
from .comparing import Mismatch, Skip
from .report import A_RESULT, Failure, Report, Result
from .samples import Sample
from .subject import Subject

_CHECKS = [
    values.values,
    values.shapes,
    values.layouts,
    integers.integers,
    derivatives.derivatives,
    derivatives.complex_derivatives,
    derivatives.adjoint,
    derivatives.subsets,
    special_points.special,
    special_points.kinks,
    special_points.tails,
    closure.closure,
    derivatives.jet,
    derivatives.laplacian,
    batching.vmap,
    compiling.compiled,
    compiling.sizes,
    values.decomposition,
    values.inplace,
    devices.cuda,
]
CHECKS = tuple(each.name for each in _CHECKS)
DEVICES = ("cpu", "cuda")
MOST_SHRINKS = 12


def check(
    op: Op, *, seed: int = 0, only: str | Iterable[str] | None = None, device: str | None = None
) -> Report:
    """Run the checks named in `CHECKS`, or `only` some of them. The op need not be registered.

    With `device` "cpu" the GPU is left out. With "cuda" it is compared with the CPU and nothing
    else is done, and having no GPU is an error. By default it is compared if there is one.

    A fault of the op never raises here: it is in the report, whose `ok` is then False.
    """
    op = getattr(op, "op", op)  # of a `public_composite`
    if not isinstance(op, Op):
        raise TypeError(f"check: expected an op, such as rt.ops.tanh, and got {op!r:.60}")
    if seed < 0:
        raise ValueError(f"check: the seed cannot be negative, and is {seed}")
    subject = Subject(op, seed)
    names = set(CHECKS if only is None else [only] if isinstance(only, str) else only)
    if unknown := (names | set(subject.checks.skip)) - set(CHECKS):
        raise ValueError(f"check: no check is named {min(unknown)!r}; expected one of {CHECKS}")
    if device not in (None, *DEVICES):
        raise ValueError(f"check: the device is {device!r}; expected one of {DEVICES}")
    if device == "cuda":
        if reason := devices.why_no_gpu():
            raise RuntimeError(f"check: {reason}")
        names = {"cuda"}
    elif device == "cpu":
        names.discard("cuda")
    if not names:
        raise ValueError("check: no check is left to run; name another in `only`")
    with np.errstate(all="ignore"), warnings.catch_warnings(), enable_grad():
        warnings.simplefilter("ignore")
        results = [_result(each, subject) for each in _CHECKS if each.name in names]
    if only is None and device != "cuda" and not any(r.compared or r.failure for r in results):
        results[0] = _nothing_compared(subject, _CHECKS[0])
    return Report(op.name, tuple(results))


def _result(check: Check, subject: Subject) -> Result:
    if check.name in subject.checks.skip:
        return Result(check.name, "skip", reason=subject.checks.skip[check.name])
    try:
        samples = list(check.samples(subject))
    except Skip as skip:
        return Result(check.name, "skip", reason=str(skip))
    except Exception as error:
        return _failed(subject, check, None, error)
    count, reason = 0, ""
    for sample in samples:
        try:
            count += check.run(subject, sample)
        except Skip as skip:
            reason = reason or str(skip)
        except Exception as error:
            return _failed(subject, check, *_shrunk(check, subject, sample, error))
    if count:
        remark = check.remark(subject) or (reason and f"on some inputs {reason}")
        return Result(check.name, "pass", count, remark)
    if check.essential:
        return _nothing_compared(subject, check)
    return Result(check.name, "skip", reason=reason or "no sample suits it")


def _nothing_compared(subject: Subject, check: Check) -> Result:
    problem = "nothing was compared; give the op a `domain` where it is finite and smooth"
    return _failed(subject, check, None, Mismatch(problem))


def _shrunk(
    check: Check, subject: Subject, sample: Sample, error: Exception
) -> tuple[Sample, Exception]:
    """The simplest sample found that fails in the same way."""

    def first_failing(candidates: Iterable[Sample | None]) -> tuple[Sample, Exception] | None:
        for candidate in candidates:
            try:
                if candidate is not None and (candidate.pointwise or subject.defines(candidate)):
                    check.run(subject, candidate)
            except Exception as again:
                if candidate is not None and _cause(again) == _cause(error):
                    return candidate, again
        return None

    if not check.shrinks:
        return sample, error
    for _ in range(MOST_SHRINKS):
        found = first_failing(sample.smaller(getattr(error, "index", None)))
        if found is None:
            break
        sample, error = found
    return first_failing(map(sample.rounded, (0, 1, 2))) or (sample, error)


def _cause(error: Exception) -> tuple[type, str]:
    """Only the start of a message is the same for a smaller input."""
    return type(error), str(error)[:7]


def _failed(subject: Subject, check: Check, sample: Sample | None, error: Exception) -> Result:
    op, seed = subject.op, subject.seed
    line = f"runtime.conformance.check({op.name}, only={check.name!r}, seed={seed})"
    if op.plugin not in (None, SCRIPT):
        options = f"--op {op.name} --check {check.name} --seed {seed}"
        line = f"python -m runtime.conformance {shlex.quote(op.plugin)} {options}"
    if isinstance(error, Mismatch):
        problem = str(error)
        expected, actual = ("" if x is None else str(x) for x in (error.expected, error.actual))
    else:
        problem, expected = "it raised", A_RESULT
        actual = "; ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
    if subject.needs_cases:
        problem += "; if the op needs other shapes or attributes, give it `cases`"
    if check.name == "complex" and not subject.declares_dtypes:
        problem += "; if the op is for real input only, say so with `dtypes`"
    call = "" if sample is None else sample.as_text(op.name)
    return Result(check.name, "fail", failure=Failure(problem, call, expected, actual, line))
