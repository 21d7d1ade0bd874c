"""The graph that the compiler works on: primitive ops at known sizes, each computed once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..core.array import Array, from_scalar
from ..core.dtypes import DType
from ..core.sizes import broadcast_shapes, frozen

Shape = tuple[int, ...]


class Value:
    """`op` on `inputs`; or without an op a source, or output `source` of its only input.

    A `source` is the position of an input, a constant array, or a size. An op with several outputs
    has no shape. `number` is the value of a constant scalar. Attributes may hold unknown sizes.
    """

    __slots__ = ("attrs", "derived", "dtype", "index", "inputs", "number", "op", "shape", "source")

    def __init__(
        self, index: int, op: Any, inputs: tuple[Value, ...], attrs: Any, shape: Any, dtype: Any
    ) -> None:
        self.index, self.op, self.inputs, self.attrs = index, op, inputs, attrs
        self.shape, self.dtype = shape, dtype
        self.source: Any = None
        self.number: Any = None
        self.derived = False


class Graph:
    """Makes values, and hands out the earlier one where there is an equal one."""

    def __init__(self) -> None:
        self.known: dict[Any, Value] = {}

    def source(self, key: Any, source: Any, shape: Shape, dtype: DType, *inputs: Value) -> Value:
        if key not in self.known:
            self.known[key] = Value(len(self.known), None, inputs, None, shape, dtype)
            self.known[key].source = source
        return self.known[key]

    def scalar(self, number: Any, dtype: DType, array: Array | None = None) -> Value:
        key = (dtype.char, repr(number))
        if key not in self.known:
            self.source(key, array or from_scalar(number, dtype), (), dtype).number = number
        return self.known[key]

    def apply(
        self, op: Any, inputs: tuple[Value, ...], attrs: Any, shape: Any, dtype: Any, derived: bool
    ) -> Value:
        if op.arithmetic in ("+", "*") and inputs[0].index > inputs[1].index:
            inputs = inputs[::-1]
        key = (op, inputs, attrs and frozen(attrs))
        value = self.known.get(key)
        if value is None:
            value = self.known[key] = Value(len(self.known), op, inputs, attrs, shape, dtype)
            value.derived = derived
        elif not derived:
            value.derived = False
        return value

    def arithmetic(self, op: Any, a: Value, b: Value) -> Value:
        """A step of a derivative."""
        return self.apply(op, (a, b), None, joint_shape(a, b), a.dtype, True)


def joint_shape(*values: Value) -> Shape:
    shape: Shape = values[0].shape
    for value in values:
        if value.shape and value.shape != shape:
            shape = broadcast_shapes(shape, value.shape)
    return shape


def needed(outputs: Iterable[Value]) -> list[Value]:
    """The values that `outputs` depend on, inputs first."""
    found, stack = set(), list(outputs)
    while stack:
        value = stack.pop()
        if value not in found:
            found.add(value)
            stack.extend(value.inputs)
    return sorted(found, key=lambda value: value.index)
