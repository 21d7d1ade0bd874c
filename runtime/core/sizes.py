"""Sizes that are unknown while a function is traced.

Each trace keeps a table of expressions over its symbols. Binding evaluates it from top to bottom,
and on the way checks the trace's guards (a failure means: trace again) and constraints (a failure
is the caller's error).
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class Guard(NamedTuple):
    size: Size
    value: Any


class Constraint(NamedTuple):
    condition: Size
    error: type[Exception]
    message: str
    details: tuple[Any, ...]


class SizeTable:
    """The symbols of one trace and all that was derived from, assumed of or required of them."""

    def __init__(self) -> None:
        self.entries: list[Size | Guard | Constraint] = []
        self.open = True
        self.op = ""  # whose shape rule is running
        self._known: dict[Any, Any] = {}

    def symbol(self, name: str, hint: int | None, named: bool = False) -> Size:
        """A new unknown size; `hint` is its value in the call that is being traced, if any."""
        size = Size(self, None, (), hint)
        size.name, size.named = name, named
        return size

    def close(self) -> None:
        """End the trace. Its sizes let go of the table, so that the two form no cycle."""
        self.open, self._known = False, {}
        for entry in self.entries:
            if type(entry) is Size:
                entry.table = _ENDED

    def first_time(self, key: Any) -> bool:
        new = key not in self._known
        self._known.setdefault(key, None)
        return new

    def bind(self, symbols: Mapping[int, Any]) -> list[Any] | None:
        """The value of each entry, given the symbols' by position; None if a guard fails.

        The values may be sizes of another trace, which then takes over guards and constraints.
        """
        values: list[Any] = []
        for entry in self.entries:
            value = None
            if isinstance(entry, Guard):
                if values[entry.size.index] != entry.value:
                    return None
            elif isinstance(entry, Constraint):
                condition = values[entry.condition.index]
                if condition is not True:
                    details = evaluate(entry.details, values)
                    require(condition, entry.message, *details, error=entry.error)
            elif entry.function is None:
                value = symbols[entry.index]
            else:
                arguments = [values[a.index] if type(a) is Size else a for a in entry.arguments]
                value = derive(entry.function, *arguments)
                if entry.is_float and type(value) is Size:
                    value.is_float = True
            values.append(value)
        return values


_ENDED = SizeTable()
_ENDED.open = False


def _forward(function: Callable[[Any, Any], Any]) -> Callable[[Size, Any], Any]:
    def method(self: Size, other: Any) -> Any:
        if isinstance(other, np.ndarray) and other.ndim:
            return function(self._specialise(), other)
        other = _number(other)
        return other if other is NotImplemented else _apply(function, self, other)

    return method


def _reflected(function: Callable[[Any, Any], Any]) -> Callable[[Size, Any], Any]:
    def method(self: Size, other: Any) -> Any:
        if isinstance(other, np.ndarray) and other.ndim:
            return function(other, self._specialise())
        other = _number(other)
        return other if other is NotImplemented else _apply(function, other, self)

    return method


class Size:
    """An int-like value that depends on unknown sizes. Equal expressions are one object.

    Arithmetic and comparisons stay symbolic. Using one where Python needs a number (`range`, `if`,
    a dict key, NumPy) takes its value in the current call, and another value traces again.
    """

    __slots__ = (
        "arguments",
        "function",
        "hint",
        "index",
        "is_float",
        "is_key",
        "name",
        "named",
        "table",
    )
    __array_priority__ = 50  # so that NumPy's scalars leave arithmetic to us

    def __init__(
        self,
        table: SizeTable,
        function: Callable[..., Any] | None,
        arguments: tuple[Any, ...],
        hint: Any,
    ) -> None:
        self.table, self.function, self.arguments, self.hint = table, function, arguments, hint
        self.index, self.name, self.named, self.is_float = len(table.entries), "", False, False
        self.is_key = False
        table.entries.append(self)

    def _specialise(self) -> Any:
        _check_open(self)
        if self.hint is None:
            raise TypeError(
                f"the size {self} is unknown in this trace, and Python needs its value here; "
                "give that size in the Spec, or use rt.jit, which traces again when it changes"
            )
        if self.table.first_time(("guard", self.index)):
            self.table.entries.append(Guard(self, self.hint))
        return self.hint

    def __index__(self) -> int:
        return int(operator.index(self._specialise()))

    def __int__(self) -> int:
        return int(self._specialise())

    def __float__(self) -> float:
        return float(self._specialise())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._specialise(), dtype)

    def __bool__(self) -> bool:
        return bool((self if self.function in _CONDITIONS else self != 0)._specialise())

    def __hash__(self) -> int:
        self.is_key = True
        return hash(self._specialise())

    def __eq__(self, other: object) -> Any:
        # What a cache stored under this key may hold sizes of this trace, so others must miss it.
        foreign = type(other) is Size and other.table is not self.table
        if self.is_key and (foreign or not self.table.open):
            return False
        return self._equals(other)

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Size:
        return self

    def __abs__(self) -> Any:
        return derive(abs, self)

    __add__, __radd__ = _forward(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _forward(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _forward(operator.mul), _reflected(operator.mul)
    __floordiv__, __rfloordiv__ = _forward(operator.floordiv), _reflected(operator.floordiv)
    __truediv__, __rtruediv__ = _forward(operator.truediv), _reflected(operator.truediv)
    __mod__, __rmod__ = _forward(operator.mod), _reflected(operator.mod)
    __pow__, __rpow__ = _forward(operator.pow), _reflected(operator.pow)
    __and__, __rand__ = _forward(operator.and_), _reflected(operator.and_)
    __or__, __ror__ = _forward(operator.or_), _reflected(operator.or_)
    _equals, __ne__ = _forward(operator.eq), _forward(operator.ne)
    __lt__, __le__ = _forward(operator.lt), _forward(operator.le)
    __gt__, __ge__ = _forward(operator.gt), _forward(operator.ge)

    def __repr__(self) -> str:
        return _text(self, depth=3)

    def __format__(self, spec: str) -> str:
        return format(self._specialise(), spec) if spec else repr(self)


_SIGNS: dict[Any, str] = {
    operator.add: "+", operator.sub: "-", operator.floordiv: "//", operator.truediv: "/",
    operator.mod: "%", operator.pow: "**", operator.and_: "&", operator.or_: "|",
    operator.eq: "==", operator.ne: "!=", operator.lt: "<", operator.le: "<=",
    operator.gt: ">", operator.ge: ">=",
}  # fmt: skip
_REFLEXIVE = {
    operator.eq: True, operator.le: True, operator.ge: True,
    operator.ne: False, operator.lt: False, operator.gt: False,
}  # fmt: skip
_CONDITIONS = set(_REFLEXIVE)


def _text(size: Any, depth: int) -> str:
    if not isinstance(size, Size):
        return repr(size)
    if size.function is None:
        return size.name
    if not depth:
        return "?"
    parts = [_text(argument, depth - 1) for argument in size.arguments]
    if size.function is _product:
        return "*".join(part for part in parts if part != "1")
    if size.function in _SIGNS:
        return f"({f' {_SIGNS[size.function]} '.join(parts)})"
    return f"{size.function.__name__.strip('_')}({', '.join(parts)})"


def _number(value: Any) -> Any:
    if isinstance(value, (Size, int, float)):
        return value
    return value.item() if type(value).__module__ == "numpy" and not value.ndim else NotImplemented


def _check_open(size: Size) -> None:
    if not size.table.open:
        raise RuntimeError(f"the size {size} escaped from a trace that has ended")


def _product(*factors: int) -> int:
    return math.prod(factors)


def _factors(value: Any) -> tuple[int, list[Size]]:
    if not isinstance(value, Size):
        return value, []
    if value.function is _product:
        return value.arguments[0], list(value.arguments[1:])
    return 1, [value]


def _multiplied(coefficient: int, factors: list[Size]) -> Any:
    if not factors or not coefficient:
        return coefficient
    if coefficient == 1 and len(factors) == 1:
        return factors[0]
    return derive(_product, coefficient, *sorted(factors, key=lambda size: size.index))


def _is_float(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, Size) and value.is_float)


def _apply(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Arithmetic, with just enough algebra for reshapes and splits to infer known sizes."""
    if a is b and function in _REFLEXIVE:
        return _REFLEXIVE[function]
    negative_power = function is operator.pow and isinstance(b, int) and b < 0
    if _is_float(a) or _is_float(b) or function is operator.truediv or negative_power:
        result = derive(function, a, b)
        result.is_float = function not in _CONDITIONS
        return result
    if function in (operator.add, operator.sub) and type(b) is int and b == 0:
        return a
    if function is operator.add and type(a) is int and a == 0:
        return b
    if function is operator.mul:
        (p, left), (q, right) = _factors(a), _factors(b)
        return _multiplied(p * q, left + right)
    if function in (operator.floordiv, operator.mod):
        (p, left), (q, right) = _factors(a), _factors(b)
        for factor in right:
            position = next((i for i, size in enumerate(left) if size is factor), None)
            if position is None:
                return derive(function, a, b)
            del left[position]
        if q and p % q == 0:
            return _multiplied(p // q, left) if function is operator.floordiv else 0
    return derive(function, a, b)


def frozen(value: Any) -> Any:
    """A hashable stand-in that tells 1 from 1.0 and 0.0 from -0.0, and specialises no size."""
    kind = type(value)
    if kind is int or kind is str or value is None:
        return value
    if kind is tuple or kind is list:
        return tuple([item if type(item) is int else frozen(item) for item in value])
    if kind is Size:
        return (Size, value.index)
    if kind is dict:
        return (dict, *[(key, frozen(item)) for key, item in value.items()])
    if kind is slice:
        return (slice, frozen(value.start), frozen(value.stop), frozen(value.step))
    if isinstance(value, (float, complex)):
        return (kind, repr(value))
    return (kind, value if kind.__hash__ is not None else id(value))


def evaluate(value: Any, values: Sequence[Any] | None) -> Any:
    """`value` with each size in it, also inside tuples, replaced by its value, or by its hint."""
    kind = type(value)
    if kind is Size:
        return value.hint if values is None else values[value.index]
    if kind is tuple or kind is list:
        return kind([item if type(item) is int else evaluate(item, values) for item in value])
    if kind is dict:
        return {key: evaluate(item, values) for key, item in value.items()}
    if kind is slice:
        return slice(*evaluate((value.start, value.stop, value.step), values))
    return value


def derive(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` for a pure function of sizes, put off until they are known."""
    unknown = [argument for argument in arguments if type(argument) is Size]
    if not unknown:
        return function(*arguments)
    table = unknown[0].table
    for size in unknown:
        _check_open(size)
        if size.table is not table:
            raise RuntimeError(f"the sizes {unknown} belong to different traces")
    key = (function, frozen(arguments))
    if key not in table._known:
        hinted = all(size.hint is not None for size in unknown)
        hint = function(*evaluate(arguments, None)) if hinted else None
        table._known[key] = Size(table, function, arguments, hint)
    return table._known[key]


def require(
    condition: Any, message: str, *details: Any, error: type[Exception] = ValueError
) -> None:
    """Raise `error(message.format(*details))` unless `condition` holds: now, or once it is known.

    Combine conditions on sizes with `&` and `|`; `and` and `or` would specialise them.
    """
    if type(condition) is not Size:
        if not condition:
            raise error(message.format(*_shown(details)))
        return
    if condition.hint is not None and not condition.hint:
        raise error(message.format(*evaluate(details, None)))
    table = condition.table
    if table.first_time(("constraint", condition.index)):
        if table.op and not message.startswith(f"{table.op}:"):
            message = f"{table.op}: {message}"
        table.entries.append(Constraint(condition, error, message, details))


def _shown(value: Any) -> Any:
    if type(value) is Size and value.hint is not None:
        return value.hint
    return tuple([_shown(item) for item in value]) if type(value) is tuple else value
