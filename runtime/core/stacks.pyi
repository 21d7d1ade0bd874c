from typing import Any

from .layout import Layout
from .plans import Plan
from .step import Step

class StackStep(Step):
    def __init__(
        self, name: str, problem: Any, axes: list[Any], strides: list[int], operands: int
    ) -> None: ...

class StackPlan(Plan):
    def __init__(self, step: StackStep, outputs: list[Layout], fallback: Plan) -> None: ...
