from typing import Any

from ...core.array import Array
from ...core.layout import Layout
from ...core.plans import Plan
from ...core.step import Step

class Steps:
    steps: list[Step]
    labels: list[str]
    def __init__(self, entries: list[tuple[Any, list[Any], str]]) -> None: ...

class Blocks(Step):
    def __init__(
        self,
        start: Steps,
        full: Steps,
        last: Steps,
        rows: int,
        height: int,
        lanes: int,
        scratch: int,
    ) -> None: ...

class EagerCall(Step):
    def __init__(
        self, op: Any, attrs: dict[str, Any], views: list[Any], results: list[int]
    ) -> None: ...

class Executable(Plan):
    summary: str
    def __init__(
        self,
        steps: Steps,
        allocations: list[list[tuple[int, Layout]]],
        releases: list[list[int]],
        initial: list[Array | None],
        arena: Layout,
        results: list[tuple[int, int, Layout]],
        summary: str,
    ) -> None: ...
    def profile(self, arrays: tuple[Array, ...]) -> list[tuple[str, float]]: ...
