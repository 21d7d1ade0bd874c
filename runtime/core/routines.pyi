from typing import Any

from .layout import Layout
from .plans import Plan
from .step import Step

class RoutinePlan(Plan):
    def __init__(
        self, choice: Any, parts: int, layout: Layout, updates: bool, fallback: Plan
    ) -> None: ...

class RoutineStep(Step):
    def __init__(
        self,
        op: Any,
        attrs: dict[str, Any],
        layouts: list[Layout],
        accumulate: bool,
    ) -> None: ...
