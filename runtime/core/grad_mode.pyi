from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

class _GradMode:
    def __enter__(self) -> None: ...
    def __exit__(self, *error: object) -> None: ...
    def __call__(self, function: _Function) -> _Function: ...

class no_grad(_GradMode):
    """Pauses the tape on this thread, as a context manager or a decorator."""

class enable_grad(_GradMode):
    """Resumes the tape inside `no_grad`."""

def is_grad_enabled() -> bool:
    """Whether ops on this thread are recorded on the tape."""
