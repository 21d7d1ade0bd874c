from typing import Any

from ..program import Program
from .guards import Guard

def is_input(leaf: Any) -> bool: ...
def takes_shortcuts(tensors: list[Any]) -> bool: ...

class Shortcut:
    def __init__(
        self, program: Program, plan: Any, guards: list[Guard], has_leaves: bool
    ) -> None: ...

class Entry:
    program: Program | None
    _shortcuts: dict[Any, Shortcut]
    _static: tuple[int, ...]
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
