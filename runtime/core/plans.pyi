from typing import Any

from .array import Array
from .dtypes import DType
from .layout import Layout
from .loop import Loop
from .step import Step

CASTS: dict[tuple[DType, DType], Loop]

class Plan:
    def run(self, arrays: tuple[Array, ...], attrs: dict[str, Any] | None) -> Any: ...

class StepPlan(Plan):
    def __init__(self, step: Step, outputs: tuple[Layout, ...], in_place: bool = False) -> None: ...

class ViewPlan(Plan):
    def __init__(self, offset: int, layout: Layout, copy: bool = False) -> None: ...

class IdentityPlan(Plan): ...

class AssemblyPlan(Plan):
    def __init__(self, layout: Layout, windows: list[tuple[Step, int]], overlay: bool) -> None: ...

def copied(array: Array) -> Array: ...
def copy_step(
    name: str,
    dtype: DType,
    shape: tuple[int, ...],
    source: tuple[int, ...],
    target: tuple[int, ...],
) -> Step: ...
def forget_plans() -> None: ...
