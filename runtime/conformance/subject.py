"""The op under test, and what its record says it accepts."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

import runtime as rt

from ..core.dispatch import Op
from ..core.dtypes import DType, as_dtype
from ..core.functions import Function
from ..core.graph import Scope
from ..core.op import as_tuple
from ..core.tensor import placeholder
from ..plugin.checks import Case, Checks, Interval
from ..plugin.listing import dtypes_of
from ..plugin.rules import Partials, Transposes
from .comparing import Array, Skip, is_inexact, wide
from .samples import Sample, is_shape

POINTS = 128
DEFAULT_SHAPES = [(5,), (3, 4), (4, 4), (2, 3, 3)]
USUAL_DTYPES = ["float64", "float32", "float16", "bfloat16", "complex128", "complex64", "int64"]
# What an op raises to say that it does not take an input.
REFUSALS = (TypeError, ValueError, IndexError, ZeroDivisionError, NotImplementedError)

Signature = tuple[DType, ...]


def as_arrays(results: Any) -> list[Array]:
    return [np.asarray(result) for result in as_tuple(results)]


class Subject:
    """Calls the op and its reference, and works out from the record which samples to draw."""

    def __init__(self, op: Op, seed: int) -> None:
        self.op, self.seed = op, seed
        self.checks: Checks = op.checks or Checks()
        self.domain = self.checks.domain
        self.is_elementwise = op.kind == "elementwise"
        self.declares_dtypes = self.is_elementwise or op.dtypes is not None
        self.needs_cases = False
        self.lines: dict[Any, Any] = {}  # numerical derivatives, which several checks share

    def call(self, sample: Sample, operands: Sequence[Any] | None = None) -> list[Any]:
        operands = sample.tensors() if operands is None else operands
        return list(as_tuple(self.op(*operands, **sample.case.attrs)))

    def run(self, sample: Sample) -> list[Array]:
        return as_arrays(self.call(sample))

    def accepts(self, sample: Sample) -> bool:
        try:
            self.call(sample)
        except REFUSALS:
            return False
        return True

    def attrs(self, sample: Sample) -> dict[str, Any]:
        return (self.op.defaults or {}) | sample.case.attrs

    def reference(self, sample: Sample) -> list[Array]:
        """The truth for the operands as they are; without a reference, the op's own result."""
        if self.checks.reference is None:
            return self.run(sample)
        attrs = {} if isinstance(self.checks.reference, np.ufunc) else self.attrs(sample)
        operands = sample.mapped(np.copy).operands
        if self.op.promote is not None and len(sample.arrays) == len(operands):
            dtypes = self.op.promote(*[as_dtype(x.dtype) for x in operands])
            operands = tuple(x.astype(dtype.dtype) for x, dtype in zip(operands, dtypes))
        try:
            return as_arrays(self.checks.reference(*operands, **attrs))
        except Exception as error:
            error.add_note("in the reference")
            raise

    def truth(self, sample: Sample) -> list[Array]:
        """The reference in double precision, if it has that."""
        with contextlib.suppress(TypeError):
            return self.reference(sample.mapped(wide))
        return self.reference(sample.narrowed())

    def infer(self, sample: Sample) -> list[rt.Spec]:
        """The results' specs, as a trace finds them without data."""
        with Scope() as scope:
            operands = [
                placeholder(rt.Spec(x.shape, x.dtype), scope) if isinstance(x, np.ndarray) else x
                for x in sample.operands
            ]
            try:
                return [rt.Spec(y.shape, y.dtype) for y in self.call(sample, operands)]
            except TypeError as error:
                if "depends on the data" in str(error):
                    raise Skip("the size of its result depends on the data") from None
                raise

    @cached_property
    def sizes_depend_on_data(self) -> bool:
        try:
            self.infer(self.samples[0])
        except Skip:
            return True
        return False

    def sample(self, case: Case, dtypes: Signature | DType, pointwise: bool = False) -> Sample:
        count = len(case.operands)
        domains: Any = [self.domain] * count if np.ndim(self.domain) == 1 else list(self.domain)
        domains = (domains + domains[-1:] * count)[:count]
        intervals: list[Interval] = [(float(low), float(high)) for low, high in domains]
        dtypes = dtypes if isinstance(dtypes, tuple) else (dtypes,) * count
        return Sample(case, dtypes, tuple(intervals), self.seed, pointwise).drawn()

    @cached_property
    def signatures(self) -> Sequence[Signature | DType]:
        """The dtypes to try, widest first: one for each input, or one for all."""
        op = self.op
        found: list[Any] = list(dtypes_of(op))
        if self.is_elementwise:
            found = list(op.kernel.signatures)
            if op.otherwise is not None:
                found += [(dtype,) * op.arity for dtype in (rt.complex64, rt.complex128)]
        elif op.dtypes is None and (op.function is not None or isinstance(op.kernel, Function)):
            found = [as_dtype(name) for name in USUAL_DTYPES]

        def rank(signature: Any) -> list[tuple[int, int]]:
            return sorted(("fciub".index(d.kind), -d.itemsize) for d in as_tuple(signature))

        return sorted(dict.fromkeys(found), key=rank)

    @cached_property
    def cases(self) -> list[tuple[Case, bool]]:
        """Each case, and whether it is pointwise."""
        found: list[tuple[Case, bool]] = []
        for case in self.checks.cases or self._default_cases():
            count = len(case.operands) or self.op.arity or 0
            points = Case(*[(POINTS,)] * count, **case.attrs)
            is_plain = count and all(map(is_shape, case.operands))
            is_new = all(known.attrs != case.attrs for known, pointwise in found if pointwise)
            if is_plain and (self.is_elementwise or self._acts_pointwise(points)):
                found += [(points, True)] * is_new
            else:
                found.append((case, False))
        return found

    def _default_cases(self) -> list[Case]:
        if self.is_elementwise:
            return [Case()]
        count = self._arity()
        cases = [Case(*[shape] * count) for shape in DEFAULT_SHAPES]
        cases += [Case((4, 4), *[(4,)] * (count - 1))] * (count > 1)
        samples = [self.sample(case, self.signatures[0]) for case in cases]
        samples = [sample for sample in samples if self.accepts(sample) or self.defines(sample)]
        if self.domain is Checks.domain and any(
            np.isnan(y).any() for x in samples if self.accepts(x) for y in self.run(x)
        ):
            self.domain = (0.1, 0.9)
        self.needs_cases = not samples
        return [sample.case for sample in samples] or cases[:1]  # which then shows what is wrong

    def defines(self, sample: Sample) -> bool:
        """Whether the shape rule and the reference both take `sample`, so that the op must."""
        try:
            with contextlib.suppress(Skip):
                self.infer(sample)
            return bool(self.truth(sample))
        except Exception:
            return False

    def _arity(self) -> int:
        """How many operands to try; two more than it names, if it takes any number."""
        for form in self._rule_forms:
            if form and not callable(form):
                return len(form)
        op = self.op
        function: Any = op.function or getattr(op.kernel, "function", None)
        if isinstance(function, np.ufunc):
            return function.nin
        if op.function is None and op.shape_rule and not inspect.isfunction(function):
            function = op.shape_rule
        parameters = inspect.signature(function).parameters.values()
        required = [p for p in parameters if p.kind < p.KEYWORD_ONLY and p.default is p.empty]
        return len(required) + any(p.kind is p.VAR_POSITIONAL for p in required)

    def _acts_pointwise(self, case: Case) -> bool:
        """Whether an op of another kind broadcasts, and maps each element on its own."""
        base = self.sample(case, self.signatures[0])
        sample = base.drawn(shapes=[(2, 3), *[(3,)] * (len(case.operands) - 1)])
        spread = sample.spread()
        try:
            whole, flat = self.run(sample), self.run(spread)
            single = [self.run(spread.having(point)) for point in zip(*spread.operands)]
            return all(
                (y.shape, z.shape) == ((2, 3), (6,))
                and np.allclose(y.ravel(), z, equal_nan=True)
                and np.allclose(z, np.reshape(parts, 6), equal_nan=True)
                and not parts[0].ndim
                for y, z, parts in zip(whole, flat, zip(*single))
            )
        except Exception:
            return False

    @cached_property
    def samples(self) -> list[Sample]:
        """Every case in every dtype. A dtype that the op did not declare, it may refuse."""
        found = []
        for case, pointwise in self.cases:
            varies = any(is_shape(x) or callable(x) for x in case.operands)
            for position, dtypes in enumerate(self.signatures if varies else self.signatures[:1]):
                try:
                    sample = self.sample(case, dtypes, pointwise)
                except Exception:
                    if position == 0:
                        raise
                    continue  # the case's own function cannot make this dtype
                if position == 0 or self._must_take(sample):
                    found.append(sample)
        return found

    def _must_take(self, sample: Sample) -> bool:
        """Whether the op is answerable for this dtype: it declared it, or does not refuse it."""
        try:
            if self.declares_dtypes and sample.dtypes[0].kind in "fc":
                self.op.input_dtypes(sample.dtypes)
            else:
                self.call(sample)
                self.truth(sample)
        except REFUSALS:
            return False
        except Exception:
            pass  # a fault, which the checks will meet
        return True

    def of_kind(self, kinds: str) -> Iterator[Sample]:
        """Per case, the sample in the widest dtype of each of `kinds`, such as "fc"."""
        for _, group in itertools.groupby(self.samples, lambda sample: id(sample.case)):
            samples = list(group)
            for kind in kinds:
                yield from itertools.islice((x for x in samples if kind_of(x) == kind), 1)

    def per_case(self) -> list[Sample]:
        """Each case once, in its widest dtype."""
        groups = itertools.groupby(self.samples, lambda sample: id(sample.case))
        return [next(group) for _, group in groups]

    def is_widest(self, sample: Sample) -> bool:
        return any(sample.case is x.case and sample.dtypes == x.dtypes for x in self.per_case())

    @property
    def _rule_forms(self) -> list[Any]:
        """Each is one rule for all inputs, a rule per input, or None."""
        rules = self.op.rules
        if type(rules) is Partials:
            return [rules.partials]
        if type(rules) is Transposes:
            return [rules.transposes]
        return [] if rules is None else [rules.jvp, rules.vjp]

    def has_rule(self, position: int) -> bool:
        """Whether the op states a derivative by this input."""
        if self.op.rules is None or not self.op.differentiable:
            return self.op.function is not None
        forms = filter(None, self._rule_forms)
        return any(callable(form) or form[position] is not None for form in forms)

    def varying(self, sample: Sample) -> list[int]:
        """The positions of the operands to differentiate by. Data that a case fixes stays fixed."""
        floats = [i for i, x in enumerate(sample.operands) if is_inexact(x) and self.has_rule(i)]
        given = sample.case.operands
        return [i for i in floats if is_shape(given[i]) or callable(given[i])] or floats

    def has_derivative(self, sample: Sample) -> bool:
        return bool(self.varying(sample)) and any(map(is_inexact, self.run(sample)))

    def differentiable(self, kinds: str = "f") -> list[Sample]:
        """The samples of `of_kind` that have a derivative."""
        samples = list(self.of_kind(kinds))
        if not samples:
            raise Skip(f"it takes no {'complex' if kinds == 'c' else 'floating-point'} input")
        samples = [x for x in samples if not self.accepts(x) or any(map(is_inexact, self.run(x)))]
        if not samples:
            raise Skip("its results are not floating-point")
        if not any(map(self.varying, samples)):
            raise Skip("it states no derivative")
        return [sample for sample in samples if self.varying(sample)]

    def function(
        self, sample: Sample, positions: Sequence[int], op: Callable[..., Any] | None = None
    ) -> Callable[..., list[Any]]:
        """The op's floating-point results, as a function of the operands at `positions`."""

        def partial(*values: Any) -> list[Any]:
            operands = sample.tensors(values[0].device)
            for position, value in zip(positions, values):
                operands[position] = value
            results = as_tuple((op or self.op)(*operands, **self.attrs(sample)))
            return [y for y in results if y.dtype.kind in "fc"]

        return partial


def kind_of(sample: Sample) -> str:
    """The highest kind of dtype among the operands: "c", "f", or "i" for integers and bools."""
    kinds = {x.dtype.kind for x in sample.arrays if is_inexact(x)}
    return "c" if "c" in kinds else "f" if kinds else "i"
