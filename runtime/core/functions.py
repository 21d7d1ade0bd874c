"""Kernels that are Python functions of NumPy arrays, alone or with a native stand-in."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .dtypes import DType
from .function_plan import FunctionPlan
from .kernels import Attrs, Kernel, in_order
from .layout import Layout, make_layout
from .plans import Plan
from .routines import RoutinePlan
from .stacks import StackPlan, StackStep

ELEMENTS_PER_PART, MOST_PARTS = 1 << 15, 64


@dataclass(frozen=True)
class Function(Kernel):
    """Any Python function of read-only NumPy arrays. The compiler fuses around it.

    `extras` are what other plugins added for further dtypes; errors name those by their `label`.
    `writable` is for a function that writes nothing, but would copy an array marked read-only.
    """

    function: Callable[..., Any]
    widens: bool = True
    label: str | None = None
    writable: bool = False
    extras: Mapping[DType, Function] = field(default_factory=dict, compare=False)

    def plan(self, op: Any, inputs: Sequence[Layout], outputs: Any, attrs: Attrs) -> Plan:
        chosen = self.extras.get(inputs[0].dtype, self) if inputs else self
        return FunctionPlan(chosen.function, outputs, chosen.label or op.label, chosen.writable)


class Choice(NamedTuple):
    """A capsule of `int routine(char** data, const int64_t* sizes, int64_t part, int64_t parts)`.

    work: about as many elements as a copy would move in the same time.
    strided: the inputs that it reads as they lie. The others are made contiguous.
    order: the output's axes from the outermost in memory. For contiguous inputs, it is contiguous.
    rereads: each part reads all the input, so there is at most one for each thread.
    """

    routine: Any
    sizes: Sequence[int]
    work: int
    strided: Sequence[int] = ()
    order: Sequence[int] | None = None
    rereads: bool = False


@dataclass(frozen=True, kw_only=True)
class Routine(Function):
    """A `Function` with a compiled stand-in on the CPU, whose bits must not depend on `parts`.

    `choose(*layouts, **attrs)` gives a `Choice`, or None where there is no stand-in. `data` points
    to the inputs and then the output. With `updates`, the output starts as the first input and
    takes its place. After a status other than 0, `function` is called to raise the error.

    `independent(*layouts, **attrs)` lists the axes along which the work may be cut into blocks of
    rows, each as its position in every input and in the output, or None where one lacks it. If the
    output lacks it, the routine is an update that only adds.
    """

    choose: Callable[..., Choice | None]
    updates: bool = False
    independent: Callable[..., Sequence[tuple[int | None, ...]]] = lambda *layouts, **attrs: ()

    general_plan = Function.plan

    def plan(self, op: Any, inputs: Sequence[Layout], outputs: Any, attrs: Attrs) -> Plan:
        general = self.general_plan(op, inputs, outputs, attrs)
        shape, dtype = outputs[0].shape, outputs[0].dtype
        is_empty = 0 in (inputs[-1].shape if self.updates else shape)
        chosen = None if is_empty else self.choose(*inputs, **attrs)
        if chosen is None:
            return general
        result = in_order(dtype, shape, chosen.order or range(len(shape)))
        parts = min(chosen.work // ELEMENTS_PER_PART, MOST_PARTS)
        return RoutinePlan(chosen, parts, result, self.updates, general)


class Problem(NamedTuple):
    """What a `Stacked` kernel does once for each position along the axes `stack` of all operands.

    loop: a native loop, or the capsule of one. As for a generalised ufunc, `count` is a number of
        problems, and `strides` has each operand's from one to the next, and then all the others.
        Its context is a `Stack`; see `runtime/plugin/stacks.pxd`.
    arguments: integers for the context. An array, a loop or a capsule is passed as its address.
    work, workspace: as for a `Step`, for one problem.
    grain: how many problems the loop likes to get at once.
    """

    loop: Any
    stack: Sequence[int]
    arguments: Sequence[Any]
    work: int
    workspace: int = 0
    grain: int = 1
    uses_blas: bool = False


@dataclass(frozen=True, kw_only=True)
class Stacked(Function):
    """A `Function` of a stack of independent problems, with a compiled stand-in on the CPU.

    `choose(*layouts, **attrs)` gives a `Problem`, or None where there is no stand-in. It is not
    asked about empty operands. If the loop returns RT_BAD_VALUE, `function` has the last word.
    """

    choose: Callable[..., Problem | None]

    def plan(self, op: Any, inputs: Sequence[Layout], outputs: Any, attrs: Attrs) -> Plan:
        general = super().plan(op, inputs, outputs, attrs)
        results = [make_layout(spec.dtype, spec.shape) for spec in outputs]
        operands = [*inputs, *results]
        problem = self.choose(*inputs, **attrs) if all(x.size for x in operands) else None
        if problem is None:
            return general
        strides = [[n * x.dtype.itemsize for n in x.strides] for x in operands]
        axes = [(inputs[0].shape[i], *[each[i] for each in strides]) for i in problem.stack]
        others = [n for each in strides for i, n in enumerate(each) if i not in problem.stack]
        return StackPlan(StackStep(op.name, problem, axes, others, len(operands)), results, general)
