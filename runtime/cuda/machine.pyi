from collections.abc import Callable
from typing import Any

from ..core.array import Array
from ..core.layout import Layout
from ..core.plans import Plan
from .driver import Gpu

def empty(gpu: Gpu, layout: Layout) -> Array: ...
def is_private(holder: list[Any]) -> bool: ...

class Step:
    def __init__(
        self,
        target: tuple[int, int, int, int] | Callable[..., None],
        words: list[int],
        patches: list[tuple[int, int, int]],
        label: str,
    ) -> None: ...

class Executable(Plan):
    summary: str
    def __init__(
        self,
        gpu: Gpu,
        steps: list[Step],
        constants: list[Array],
        fresh: list[Layout],
        entries: list[tuple[int, int, int]],
        results: list[tuple[int, int, Layout]],
        failures: list[str],
        summary: str,
    ) -> None: ...
    def profile(self, arrays: tuple[Array, ...]) -> list[tuple[str, float]]: ...

class EagerPlan(Plan):
    def __init__(
        self, executable: Executable, update: Callable[[], Executable] | None = None
    ) -> None: ...
