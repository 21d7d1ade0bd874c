"""The graph that the compiler works on: operations on strided values, each computed once.

A value's axes have names where a tensor's have positions. An axis is named by its size and by how
many of that size precede it, and a value has no axis along which it is constant. So transposing,
broadcasting and adding an axis mostly give the very same value, and hide nothing from the algebra.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from ...core.array import Array, from_scalar
from ...core.dtypes import DType
from ...core.layout import make_layout
from ...core.sizes import frozen
from ...core.tensor import contents, from_contents
from ..tasks import Buffer, Ints

MOST_FOLDED = 256  # elements of a constant that is computed while compiling
_PLACES = 128


@functools.lru_cache(maxsize=4096)
def names_of(shape: Ints) -> Ints:
    """The name of each axis, or 0 for one of size 1. Longer axes have larger names."""
    return tuple([n * _PLACES + shape[:i].count(n) if n > 1 else 0 for i, n in enumerate(shape)])


def size_of(name: int) -> int:
    return name // _PLACES or 1


def volume_of(names: Iterable[int]) -> int:
    return math.prod([name // _PLACES for name in names])


class Value:
    """A walk through a buffer, with a stride per name. Equal walks are one object.

    `order` has the names from the outermost in memory to the innermost. `number` is the value of a
    constant scalar. `factors` is a narrower value and another, whose product this is.
    """

    __slots__ = (
        "buffer", "dtype", "factors", "index", "maker", "names", "number", "offset", "order",
        "strides",
    )  # fmt: skip

    def __init__(
        self, index: int, buffer: Buffer, offset: int, strides: dict[int, int], maker: Any
    ) -> None:
        self.index, self.buffer, self.offset, self.strides = index, buffer, offset, strides
        self.maker: Operation | None = maker
        self.dtype, self.names, self.order = buffer.dtype, frozenset(strides), tuple(strides)
        self.number: Any = None
        self.factors: tuple[Value, Value] | None = None

    def along(self, names: Ints) -> Ints:
        """The strides of a tensor whose axes have these names."""
        return tuple([self.strides.get(name, 0) for name in names])

    @property
    def is_constant(self) -> bool:
        source = self.buffer.source
        return type(source) is Array and source.layout.device == "cpu"

    def tensor(self, shape: Ints, names: Ints) -> Any:
        """A constant, as a tensor."""
        layout = make_layout(self.dtype, shape, self.along(names))
        return from_contents(self.buffer.source.view(self.offset, layout), None)


class Operation:
    """A task, while its axes still have names. `derived` says that it may be reassociated."""

    __slots__ = (
        "attrs", "axes", "base", "cuts", "derived", "disjoint", "index", "inputs", "kind", "op",
        "outputs", "shapes",
    )  # fmt: skip

    def __init__(
        self, index: int, kind: str, op: Any, attrs: Any, axes: Ints, inputs: Sequence[Value]
    ) -> None:
        self.index, self.kind, self.op, self.attrs = index, kind, op, attrs
        self.axes, self.inputs = axes, inputs
        self.outputs: Sequence[Value] = ()
        self.derived = self.disjoint = False
        self.base: Value | None = None
        self.shapes: list[Ints] = []  # of a call's operands
        self.cuts: Sequence[tuple[int | None, ...]] = ()  # where a call's rows are independent


class Graph:
    """Makes values, and hands out the earlier one where there is an equal one.

    `axes` orders the axes of a result in memory, unless one operand has them all.
    """

    def __init__(self) -> None:
        self.values: dict[Any, Value] = {}
        self.operations: dict[Any, Sequence[Value]] = {}
        self.axes: Ints = ()
        self.made: list[Operation] = []

    def value(
        self, buffer: Buffer, offset: int, names: Ints, strides: Ints, maker: Any = None
    ) -> Value:
        moving = [(-abs(step), name, step) for name, step in zip(names, strides) if name and step]
        steps = {name: step for _, name, step in sorted(moving)}
        key = (buffer, offset, *steps.items())
        value = self.values.get(key)
        if value is None:
            value = Value(len(self.values), buffer, offset, steps, maker)
            if not steps and value.is_constant and not value.dtype.is_half:
                return self.scalar(value.tensor((), ()).item(), value.dtype)
            self.values[key] = value
        return value

    def fresh(self, dtype: DType, order: Ints, maker: Operation) -> Value:
        steps, size = [], 1
        for name in reversed(order):
            steps.append((name, size))
            size *= name // _PLACES
        steps.reverse()
        value = Value(len(self.values), Buffer(dtype, size), 0, dict(steps), maker)
        self.values[value.buffer, 0, *steps] = value
        return value

    def scalar(self, number: Any, dtype: DType) -> Value:
        key = (dtype.char, repr(number))
        if key not in self.values:
            buffer = Buffer(dtype, 1, from_scalar(number, dtype))
            self.values[key] = value = Value(len(self.values), buffer, 0, {}, None)
            value.number = number
        return self.values[key]

    def constant(self, array: Array, names: Ints) -> Value:
        layout = array.layout
        small = layout.size <= MOST_FOLDED and layout.device == "cpu" and not layout.dtype.is_half
        key = (layout, names, array.numpy().tobytes() if small else id(array))
        if key not in self.values:
            buffer = Buffer(layout.dtype, layout.size, array)
            self.values[key] = self.value(buffer, 0, names, layout.strides)
        return self.values[key]

    def moved(self, value: Value, old: Ints, new: Ints, starts: Sequence[int]) -> Value:
        """`value` from `starts` on, under other names."""
        strides = value.along(old)
        offset = value.offset + sum([start * step for start, step in zip(starts, strides)])
        result = self.value(value.buffer, offset, new, strides, value.maker)
        if value.factors and not result.factors and result.names:
            a, b = (self.moved(factor, old, new, starts) for factor in value.factors)
            result.factors = (a, b) if a.names and a.names != result.names else None
        return result

    def operation(
        self, kind: str, op: Any, attrs: Any, axes: Ints, inputs: Sequence[Value]
    ) -> Operation:
        self.made.append(Operation(len(self.made), kind, op, attrs, axes, inputs))
        return self.made[-1]

    def unlink(self) -> None:
        """Break the cycles between operations and values, so that they go without the collector."""
        for made in self.made:
            made.inputs = made.outputs = ()

    def map(
        self, op: Any, attrs: Any, inputs: tuple[Value, ...], dtypes: Any, derived: bool = False
    ) -> Sequence[Value]:
        if op.arithmetic in ("+", "*") and inputs[0].index > inputs[1].index:
            inputs = inputs[::-1]
        key = (op, inputs, frozen(attrs) if attrs else None)
        outputs = self.operations.get(key)
        if outputs is None:
            axes = self.axes_of(inputs)
            outputs = self.folded(op, attrs, inputs, axes) if inputs[0].maker is None else None
            if outputs is None:
                made = self.operation("map", op, attrs, axes, inputs)
                outputs = made.outputs = [self.fresh(dtype, axes, made) for dtype in dtypes]
                made.derived = derived
                if op.arithmetic == "*" and inputs[0].names != inputs[1].names:
                    a, b = sorted(inputs, key=lambda x: (len(x.names), -max(x.names, default=0)))
                    outputs[0].factors = (a, b) if a.names else None
            self.operations[key] = outputs
        elif not derived and outputs[0].maker is not None:
            outputs[0].maker.derived = False
        return outputs

    def arithmetic(self, op: Any, a: Value, b: Value) -> Value:
        """A step of a derivative."""
        return self.map(op, None, (a, b), (a.dtype,), True)[0]

    def axes_of(self, inputs: Sequence[Value]) -> Ints:
        widest, names = inputs[0], inputs[0].names
        for x in inputs:
            if not x.names <= names:
                widest, names = x, names | x.names
        if widest.names == names:
            return widest.order
        return tuple(dict.fromkeys([n for n in (*self.axes, *sorted(names)) if n in names]))

    def folded(
        self, op: Any, attrs: Any, inputs: Sequence[Value], axes: Ints
    ) -> list[Value] | None:
        if not all(x.is_constant for x in inputs) or volume_of(axes) > MOST_FOLDED:
            return None
        shape = tuple(map(size_of, axes))
        try:
            results = op(*[x.tensor(shape, axes) for x in inputs], **(attrs or {}))
        except (ArithmeticError, ValueError):
            return None  # it raises when it runs, if its result is needed
        arrays: Any = [contents(y)[0] for y in (results if type(results) is tuple else [results])]
        return [self.constant(array, axes) for array in arrays]

    def gathered(
        self, kind: str, op: Any, attrs: Any, inputs: tuple[Value, ...], axes: Ints, kept: int
    ) -> Value:
        """A reduction or a contraction along all but the first `kept` of `axes`."""
        moving = frozenset().union(*[x.names for x in inputs])
        order = tuple([name for name in axes[:kept] if name in moving])
        summed = tuple([name for name in axes[kept:] if name])
        key = (op.kernel.combine if kind == "reduce" else op, inputs, frozenset(summed))
        if key not in self.operations:
            made = self.operation(kind, op, attrs, order + summed, inputs)
            self.operations[key] = made.outputs = [self.fresh(inputs[0].dtype, order, made)]
        return self.operations[key][0]


def needed(outputs: Iterable[Value]) -> list[Operation]:
    """The operations that `outputs` depend on, in the order of their making, but inputs first."""
    sources: dict[Operation, list[Operation]] = {}
    stack = [value.maker for value in outputs if value.maker is not None]
    while stack:
        made = stack.pop()
        if made not in sources:
            inputs = made.inputs if made.base is None else (*made.inputs, made.base)
            sources[made] = [x.maker for x in inputs if x.maker is not None]
            stack.extend(sources[made])
    stack, order = sorted(sources, key=lambda made: -made.index), []
    while stack:
        waiting = [made for made in sources.get(stack[-1], ()) if made in sources]
        if waiting:
            stack.extend(waiting)
        elif sources.pop(made := stack.pop(), None) is not None:
            order.append(made)
    return order
