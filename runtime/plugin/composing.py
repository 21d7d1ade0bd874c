"""Composites that are written as the function that users call."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, Unpack, cast

from ..core.graph import current_trace
from ..core.tensor import Tensor, contents, resolved
from .checks import CheckOptions
from .constructors import composite

F = TypeVar("F", bound=Callable[..., Any])


def public_composite(*operands: str, **checks: Unpack[CheckOptions]) -> Callable[[F], F]:
    """A decorator for a function of other ops: it keeps its signature, and gains an op, `.op`.

    The parameters that `operands` names are the op's inputs, of which the last may be left out,
    and the others its attributes. `ops_in` finds the op, and `rt.trace` shows it.
    """

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)

        def expansion(*inputs: Any, **attrs: Any) -> Any:
            if len(inputs) > len(operands):
                raise TypeError(f"{op.name}: expected the operands {operands}, got {len(inputs)}")
            call = signature.bind_partial(**attrs)
            call.arguments.update(zip(operands, inputs))
            return function(*call.args, **call.kwargs)

        @functools.wraps(function)
        def public(*args: Any, **kwargs: Any) -> Any:
            trace = current_trace()
            if trace is not None and trace.keeps_composites:
                attrs = dict(signature.bind(*args, **kwargs).arguments)
                inputs = [attrs.pop(name, None) for name in operands]
                given = [x for x in inputs if x is not None]
                has_gap = any(x is None for x in inputs[: len(given)])
                if not has_gap and not any(isinstance(x, Tensor) for x in attrs.values()):
                    return op(*given, **attrs)
            return function(*args, **kwargs)

        cast(Any, expansion).__signature__ = _as_an_op(signature, operands)
        op = composite(function.__name__, expansion, doc=function.__doc__, **checks)
        cast(Any, public).op = op
        return public

    return decorate


def _as_an_op(signature: inspect.Signature, operands: tuple[str, ...]) -> inspect.Signature:
    """The same parameters: the operands by position, and then the attributes by keyword."""
    inputs = [signature.parameters[name] for name in operands]
    attrs = [x for x in signature.parameters.values() if x.name not in operands]
    return inspect.Signature(
        [x.replace(kind=x.POSITIONAL_ONLY) for x in inputs]
        + [x.replace(kind=max(x.kind, x.KEYWORD_ONLY)) for x in attrs]
    )


def has_value(x: Tensor) -> bool:
    """Whether `x` can be read now, so that a composite may check it or take a shortcut."""
    return current_trace() is None and contents(resolved(x))[0] is not None
