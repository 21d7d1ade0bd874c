from typing import Any

from .layout import Layout
from .plans import Plan

class RoutinePlan(Plan):
    def __init__(
        self, choice: Any, parts: int, layout: Layout, updates: bool, fallback: Plan
    ) -> None: ...
