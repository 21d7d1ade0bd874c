"""An op's parameters, for `help` and `inspect.signature`, from the functions in its record."""

from __future__ import annotations

import inspect
from inspect import Parameter, Signature
from typing import Any

ANYTHING = Signature(
    [Parameter("operands", Parameter.VAR_POSITIONAL), Parameter("attrs", Parameter.VAR_KEYWORD)]
)


def signature_of(op: Any) -> Signature:
    if op.kind == "elementwise":
        operands = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in _operand_names(op)]
        attrs = [Parameter(k, Parameter.KEYWORD_ONLY, default=v) for k, v in op.defaults.items()]
        return Signature(operands + attrs)
    try:
        model = inspect.signature(op.function or op.shape_rule or op.kernel.function)
    except (AttributeError, ValueError):
        return ANYTHING
    # The annotations would speak of specs or NumPy arrays.
    return Signature([x.replace(annotation=x.empty) for x in model.parameters.values()])


def _operand_names(op: Any) -> list[str]:
    """As a rule calls them; failing that x, y and z."""
    plain = ["x", "y", "z", *[f"x{i}" for i in range(3, op.arity)]][: op.arity]
    for rule in filter(inspect.isfunction, op.rules.partials):
        names = list(inspect.signature(rule).parameters)[: op.arity]
        if rule.__code__.co_argcount > op.arity and not any(n.startswith("_") for n in names):
            return names
    return [f"{name}_" if name in op.defaults else name for name in plain]
