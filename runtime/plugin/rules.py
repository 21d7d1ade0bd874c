"""The derivative rules in an op's record. `runtime.autodiff` turns each form into both modes."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Rule = Callable[..., Any]
Batch = Rule | Literal["leading"] | None

OUTPUT = 1 << 63
INPUTS = OUTPUT - 1


class Selected(NamedTuple):
    """A derivative that is `value` where `mask` is true, and exactly 0 elsewhere.

    Unlike a product with 0, this also silences a NaN or an infinity met further on.
    """

    mask: Any
    value: Any = 1


@dataclass(frozen=True)
class Partials:
    """Of an elementwise op: per input, a number, `rule(*inputs, out, **attrs)`, or None."""

    partials: Sequence[Any]

    def reads(self) -> tuple[int, ...]:
        return tuple(_reads(partial, len(self.partials), skip=0) for partial in self.partials)


@dataclass(frozen=True)
class Transposes:
    """Of a linear op: `rule(g, *inputs, **attrs)` per input, or one rule that returns a list."""

    transposes: Sequence[Rule | None] | Rule
    joint: bool
    accumulate: Rule | None
    passes_masks: bool
    batch: Batch
    overwrite: Rule | None = None

    def reads(self) -> tuple[int, ...]:
        if callable(self.transposes):
            return (0,)
        if not self.joint:
            return tuple(INPUTS & ~(1 << i) for i in range(len(self.transposes)))
        return (sum(1 << i for i, rule in enumerate(self.transposes) if rule is None),)


@dataclass(frozen=True)
class Products:
    """Of any other op: Jacobian-vector or vector-Jacobian products, per input or all at once."""

    jvp: Sequence[Rule | None] | Rule | None
    vjp: Sequence[Rule | None] | Rule | None
    batch: Batch
    takes_masks: bool = False

    def reads(self) -> tuple[int, ...]:
        forms: list[Any] = [form for form in (self.jvp, self.vjp) if form is not None]
        if not forms or any(callable(form) for form in forms):
            return (INPUTS | OUTPUT,)
        arity = len(forms[0])
        return tuple(_reads(a, arity, 1) | _reads(b, arity, 1) for a, b in zip(forms[0], forms[-1]))


def _reads(rule: Any, arity: int, skip: int) -> int:
    """A bit for each of the inputs and the output that `rule` mentions. The rest are not saved."""
    if not callable(rule):
        return 0
    if not inspect.isfunction(rule) or rule.__code__.co_argcount < skip + arity + 1 or arity > 62:
        return INPUTS | OUTPUT
    code = rule.__code__
    used = set(code.co_cellvars)
    for instruction in dis.get_instructions(code):
        if "FAST" in instruction.opname:
            names = instruction.argval
            used.update(names if isinstance(names, tuple) else (names,))
    *inputs, out = code.co_varnames[skip : skip + arity + 1]
    return sum(1 << i for i, name in enumerate(inputs) if name in used) | (out in used) * OUTPUT
