"""An op along a line through a sample: the one function whose derivatives are compared.

With a random direction `v` and random weights `w`, it is `Re <w, op(x + t v)>` of a real `t`. The
weights reach the op's rules as a cotangent. A pointwise sample has a `t` for each point.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import runtime as rt

from .comparing import DOUBLE, Array, Mismatch, epsilon, expect, is_inexact, typical, wide
from .numerical import derivatives
from .samples import LARGEST, Sample, noise, shown
from .subject import Subject

Function = Callable[[Any], Any]


class Line:
    def __init__(self, subject: Subject, sample: Sample, only: int | None = None) -> None:
        """Along all differentiable operands, or `only` along the one at that position."""
        self.subject, self.sample = subject, sample
        self.positions = subject.varying(sample) if only is None else [only]
        self.starts = [sample.operands[i] for i in self.positions]
        outputs, rng = subject.run(sample), sample.rng()
        self.results = [i for i, y in enumerate(outputs) if is_inexact(y)]
        self.weights = [noise(rng, outputs[i]) for i in self.results]
        self.finite = [np.isfinite(outputs[i]) for i in self.results]
        self.directions = [self._direction(rng, i) for i in self.positions]
        self.precision = epsilon(*self.starts, *outputs)
        real = np.float64 if epsilon(*self.starts) == DOUBLE else np.float32
        self.origin = rt.asarray(np.zeros(self.starts[0].shape if sample.pointwise else (), real))
        self._function = subject.function(sample, self.positions)
        noisiness = epsilon(*subject.truth(sample))
        self.expected, self.error = derivatives(
            self._values, self._radius(), noisiness, self._reach()
        )

    @staticmethod
    def through(subject: Subject, sample: Sample) -> Line:
        """The line for `sample`, which is computed once."""
        if id(sample) not in subject.lines:
            subject.lines[id(sample)] = Line(subject, sample)
        return subject.lines[id(sample)]

    def axes(self) -> list[Line]:
        """If several operands vary, a line along each, where a small partial cannot hide."""
        positions = self.positions if len(self.positions) > 1 else []
        return [Line(self.subject, self.sample, position) for position in positions]

    def _direction(self, rng: np.random.Generator, position: int) -> Array:
        x, (low, high) = self.sample.operands[position], self.sample.domains[position]
        if callable(self.sample.case.operands[position]):
            # A difference of two such operands keeps their structure, such as symmetry.
            step = np.subtract(*[self.sample.drawn(stream).operands[position] for stream in (1, 2)])
            return np.asarray(step / max(np.abs(step).max(initial=0), 1))
        return np.asarray(noise(rng, x) * min(high - low, 2) / 2)

    def _radius(self) -> Array:
        if not self.sample.pointwise:
            return np.array([0.5])
        return np.clip(np.min(np.abs(self.starts), 0) / 4, 0.5, LARGEST).astype(float)

    def _reach(self) -> Array | None:
        """Near a singularity at 0, only a window as small as the point itself is smooth."""
        if not self.sample.pointwise:
            return None
        nearest = np.min(np.abs(self.starts), 0)
        return np.where(nearest > 0, nearest / 4, np.inf)

    def __call__(self, t: Any) -> Any:
        """The function, in ops."""
        points = [rt.asarray(x) + t * rt.asarray(v) for x, v in zip(self.starts, self.directions)]
        total = None
        for y, weight, finite in zip(self._function(*points), self.weights, self.finite):
            y = y if finite.all() else rt.where(rt.asarray(finite), y, 0)
            term = (y * rt.asarray(weight.conj())).astype(t.dtype)
            term = term if self.sample.pointwise else rt.sum(term)
            total = term if total is None else total + term
        return total

    def _values(self, offsets: Array, chosen: Array) -> Array:
        """The function, from the reference."""
        if not self.sample.pointwise:
            return np.array([[self._weighted(t, ...).sum()] for t in offsets[:, 0]])
        flat = self._weighted(offsets.ravel(), np.tile(chosen, len(offsets)))
        return np.broadcast_to(flat, offsets.size).reshape(offsets.shape)

    def _weighted(self, t: Any, chosen: Any) -> Array:
        operands = list(self.sample.mapped(lambda x: x[chosen]).operands)
        for position, direction in zip(self.positions, self.directions):
            operands[position] = wide(operands[position]) + t * wide(direction)[chosen]
        try:
            outputs = self.subject.truth(self.sample.having(operands))
            terms = [
                np.where(finite[chosen], outputs[i] * wide(weight)[chosen].conj(), 0).real
                for i, weight, finite in zip(self.results, self.weights, self.finite)
            ]
        except Exception:
            return np.array(np.nan)  # the window has left what the reference takes
        return np.sum(terms if self.sample.pointwise else [term.sum() for term in terms], 0)

    def known(self, order: int) -> Array:
        """Where the numerical derivative is accurate enough to judge by."""
        enough = 1e-4 if self.precision == DOUBLE else 1e-1
        accurate = self.error[order] <= enough * np.abs(self.expected[: order + 1]).max(0)
        return accurate & np.all(self.finite, 0) if self.sample.pointwise else accurate

    def expect(self, what: str, order: int, actual: Any, floor: float | None = None) -> int:
        """Compare one derivative. `floor` is the size below which its error counts as absolute."""
        expected, known = self.expected[order], self.known(order)
        floor = typical(expected[known], True) if floor is None else floor
        lower = np.abs(self.expected[1:order]).max(0, initial=0)
        relative = 2e-7 if self.precision == DOUBLE else 1e-3
        tolerance = self.error[order] + relative * (np.abs(expected) + floor + lower / 100)
        actual, unit = wide(np.asarray(actual)).reshape(-1), self._unit(order)
        try:
            return expect(what, expected / unit, actual / unit, tolerance / np.abs(unit), known)
        except Mismatch as mismatch:
            if not self._is_plain and self.sample.size <= 16:
                along, weights = (", ".join(map(shown, x)) for x in (self.directions, self.weights))
                mismatch.args = (f"{mismatch}, along {along} and weighted by {weights}",)
            raise

    @property
    def _is_plain(self) -> bool:
        arrays = self.directions + self.weights
        return self.sample.pointwise and len(arrays) == 2 and all(map(np.isrealobj, arrays))

    def _unit(self, order: int) -> Any:
        """What to divide by, so that a failure shows the op's own derivative if it has but one."""
        return self.weights[0] * self.directions[0] ** order if self._is_plain else 1.0
