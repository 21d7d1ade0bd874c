from typing import Any

from ...core.layout import Layout
from ...core.step import Step

class RoutineStep(Step):
    def __init__(
        self,
        op: Any,
        attrs: dict[str, Any],
        layouts: list[Layout],
        accumulate: bool,
    ) -> None: ...
