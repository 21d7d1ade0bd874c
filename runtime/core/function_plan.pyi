from collections.abc import Callable, Sequence
from typing import Any

from .layout import Spec
from .plans import Plan

class FunctionPlan(Plan):
    def __init__(
        self,
        function: Callable[..., Any],
        specs: Sequence[Spec] | None,
        label: str,
        writable: bool = False,
    ) -> None: ...
