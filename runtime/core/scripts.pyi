from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

def replayed(function: _Function) -> _Function:
    """For a function whose ops follow from its tensors' specs and its other arguments."""

def fused(function: _Function) -> _Function:
    """`replayed`, for a function of several passes, which on large operands is compiled."""

def use_compiler(compiler: Callable[[Any, Any], Callable[..., Any]]) -> None: ...
