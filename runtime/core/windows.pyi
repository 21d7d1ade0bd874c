from collections.abc import Callable
from typing import Any, TypeAlias

from .plans import Plan
from .step import Step
from .tensor import Tensor

_Ints: TypeAlias = tuple[int, ...]

def basic_index(x: Tensor, key: Any) -> tuple[Any, ...] | None: ...
def window(shape: _Ints, strides: _Ints, index: tuple[Any, ...]) -> tuple[int, _Ints, _Ints]: ...

class GeneralPlan(Plan): ...
class WindowPlan(GeneralPlan): ...

class WindowUpdatePlan(GeneralPlan):
    def __init__(self, step_for: Callable[[_Ints], Step]) -> None: ...
