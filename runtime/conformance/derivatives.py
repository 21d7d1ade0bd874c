"""Derivatives against numerical ones, and the modes against each other."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import runtime as rt

from .checks import over
from .comparing import DOUBLE, Array, Skip, epsilon, expect, expect_same, wide
from .lines import Function, Line
from .numerical import ORDERS
from .samples import Sample, noise
from .subject import Subject, as_arrays, kind_of

# Innermost first. Every mix to order 2, then the pure modes and the alternating ones.
MODES = ["F", "R", "FF", "FR", "RF", "RR", "FFF", "RRR", "RFR", "FFFF", "RRRR", "FRFR", "RFRF"]
WORDS = {"F": "forward", "R": "reverse"}


def nested(f: Function, modes: str) -> Function:
    """The derivative of a function that maps each element on its own, once per letter."""
    if not modes:
        return f
    inner = nested(f, modes[:-1])
    if modes[-1] == "F":
        return lambda t: rt.jvp(inner, (t,), (rt.ones_like(t),))[1]
    return lambda t: rt.vjp(inner, t)[1](rt.ones_like(t))[0]


def expect_modes(line: Line, modes: Sequence[str], floor: float | None = None) -> int:
    count = 0
    for word in modes:
        if line.known(len(word)).any():
            what = f"order {len(word)} ({' over '.join(WORDS[mode] for mode in reversed(word))})"
            count += line.expect(what, len(word), nested(line, word)(line.origin), floor)
    return count


def _on_tape(line: Line) -> int:
    t = line.origin.detach().requires_grad_()
    y, count = line(t), 0
    for order in range(1, ORDERS + 1):
        if y.requires_grad:
            options = {"create_graph": True, "allow_unused": True, "materialize_grads": True}
            (y,) = rt.autograd.grad(y, t, rt.ones_like(y), **options)
        else:
            y = line.origin
        count += line.expect(f"order {order} (on the tape)", order, y.detach())
    return count


def real_samples(subject: Subject) -> list[Sample]:
    return subject.differentiable("f")


def main_samples(subject: Subject) -> list[Sample]:
    """The real samples; of an op that takes only complex input, the complex ones."""
    takes_reals = any(subject.of_kind("f")) or not any(subject.of_kind("c"))
    return subject.differentiable("f" if takes_reals else "c")


def inexact_samples(subject: Subject) -> Iterator[Sample]:
    """The real samples, and the complex ones unless the op's rules refuse those."""
    for sample in subject.differentiable("fc"):
        if kind_of(sample) == "f" or not _refusal(subject, sample):
            yield sample


def _refusal(subject: Subject, sample: Sample) -> str | None:
    try:
        pullback(subject, sample)
    except (TypeError, NotImplementedError) as error:
        return f"its rules refuse complex input ({error})"
    except Exception:
        pass  # a fault, which the check itself will meet
    return None


def _orders_left_out(subject: Subject) -> str:
    lines = [Line.through(subject, sample) for sample in main_samples(subject)]
    for order in range(1, ORDERS + 1):
        if not any(line.known(order).any() for line in lines):
            return f"its reference is too noisy to give a derivative of order {order}"
    return ""


@over(main_samples, essential=True, remark=_orders_left_out)
def derivatives(subject: Subject, sample: Sample) -> int:
    line = Line.through(subject, sample)
    count = sum(expect_modes(axis, ["F", "R"]) for axis in line.axes())
    return count + expect_modes(line, MODES) + _on_tape(line)


@over(lambda subject: subject.differentiable("c"), name="complex")
def complex_derivatives(subject: Subject, sample: Sample) -> int:
    if reason := _refusal(subject, sample):
        raise Skip(reason)
    return expect_modes(Line.through(subject, sample), [*MODES[:6], "RFR", "FRFR"])


@over(inexact_samples)
def jet(subject: Subject, sample: Sample) -> int:
    line = Line.through(subject, sample)
    _, terms = rt.jet(line, (line.origin,), ([rt.ones_like(line.origin), None, None, None],))
    return sum(line.expect(f"order {k} (rt.jet)", k, term) for k, term in enumerate(terms, 1))


@over(main_samples)
def laplacian(subject: Subject, sample: Sample) -> int:
    line = Line.through(subject, sample)
    points = rt.zeros((*line.origin.shape, 2), line.origin.dtype)
    actual = rt.laplacian(lambda x: line(0.6 * x[..., 0] + 0.8 * x[..., 1]))(points)
    return line.expect("order 2 (rt.laplacian)", 2, actual)


class Linearised:
    """The op at a sample as a function of its varying operands, with a random tangent for each,
    and a random cotangent for each floating-point result."""

    def __init__(
        self, subject: Subject, sample: Sample, op: Callable[..., Any] | None = None
    ) -> None:
        self.positions, rng = subject.varying(sample), sample.rng()
        self.function = subject.function(sample, self.positions, op)
        self.inputs = [rt.asarray(sample.operands[i]) for i in self.positions]
        self.outputs = as_arrays(self.function(*self.inputs))
        self.tangents = [rt.asarray(noise(rng, np.asarray(x))) for x in self.inputs]
        self.cotangents = [rt.asarray(noise(rng, y)) for y in self.outputs]

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(y).all() for y in self.outputs)

    def push(self, *tangents: Any) -> list[Any]:
        return rt.jvp(self.function, self.inputs, tangents)[1]

    def pull(self, *cotangents: Any) -> list[Any]:
        return list(rt.vjp(self.function, *self.inputs)[1](list(cotangents)))


def pullback(subject: Subject, sample: Sample, op: Callable[..., Any] | None = None) -> list[Any]:
    """The inputs' cotangents for a seeded random one, of the op or of what stands in for it."""
    at = Linearised(subject, sample, op)
    return at.pull(*at.cotangents)


def finite_part(subject: Subject, sample: Sample) -> Sample:
    """Of a pointwise sample, the points where the op has a value."""
    if not sample.pointwise:
        return sample
    finite = np.all([np.isfinite(y) for y in subject.run(sample)], 0)
    return sample.mapped(lambda x: x[finite])


def _products(first: Sequence[Any], second: Sequence[Any]) -> Array:
    pairs = zip(as_arrays(first), as_arrays(second))
    return np.concatenate([(wide(a).conj() * wide(b)).ravel() for a, b in pairs])


@over(inexact_samples)
def adjoint(subject: Subject, sample: Sample) -> int:
    sample = finite_part(subject, sample)
    samples = [sample]
    if sample.pointwise and sample.size > 12:
        count = len(sample.operands)
        samples.append(sample.drawn(shapes=[(3, 1), *[(4,), ()] * count][:count]))
    return sum(_adjoint(Linearised(subject, each)) for each in samples)


def _adjoint(at: Linearised) -> int:
    forward = _products(at.cotangents, at.push(*at.tangents))
    reverse = _products(at.pull(*at.cotangents), at.tangents)
    if not at.is_finite or not np.isfinite(forward).all():
        return 0
    relative = 1e-9 if epsilon(*at.outputs, *as_arrays(at.inputs)) == DOUBLE else 1e-4
    tolerance = relative * (np.abs(forward).sum() + np.abs(reverse).sum() + 1e-4)
    what = "<vjp(w), v>, which must equal <w, jvp(v)>,"
    return expect(what, forward.real.sum(), reverse.real.sum(), tolerance)


def _subsets(count: int) -> list[tuple[int, ...]]:
    """All proper, non-empty subsets; of more than five items, those with one or all but one."""
    sizes = range(1, count) if count <= 5 else (1, count - 1)
    return [chosen for size in sizes for chosen in itertools.combinations(range(count), size)]


def _only(values: Sequence[Any], chosen: Sequence[int], rest: Function) -> list[Any]:
    return [x if i in chosen else rest(x) for i, x in enumerate(values)]


@over(main_samples)
def subsets(subject: Subject, sample: Sample) -> int:
    sample = finite_part(subject, sample)
    at = Linearised(subject, sample)
    if len(at.inputs) == len(at.outputs) == 1:
        raise Skip("it has one differentiable input and one result")
    if not at.is_finite:
        return 0
    everything, count = at.pull(*at.cotangents), 0
    floor = 1e3 * epsilon(*at.outputs)
    for chosen in _subsets(len(at.inputs)):
        positions = [at.positions[i] for i in chosen]
        function = subject.function(sample, positions)
        inputs, tangents = ([values[i] for i in chosen] for values in (at.inputs, at.tangents))
        expected = [everything[i] for i in chosen]
        actual = rt.vjp(function, *inputs)[1](at.cotangents)
        count += expect_same(f"the gradient by inputs {positions} alone", expected, actual, floor)
        expected = at.push(*_only(at.tangents, chosen, rt.zeros_like))
        actual = rt.jvp(function, inputs, tangents)[1]
        count += expect_same(f"the tangent from inputs {positions} alone", expected, actual, floor)
    for chosen in _subsets(len(at.outputs)):
        expected = at.pull(*_only(at.cotangents, chosen, rt.zeros_like))
        actual = at.pull(*_only(at.cotangents, chosen, lambda _: None))
        count += expect_same(
            f"the gradient from results {list(chosen)} alone", expected, actual, floor
        )
    return count
