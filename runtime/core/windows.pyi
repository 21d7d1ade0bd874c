from collections.abc import Callable
from typing import Any, TypeAlias

from .dispatch import Op
from .plans import Plan
from .step import Step
from .tensor import Tensor

_Ints: TypeAlias = tuple[int, ...]

def basic_index(x: Tensor, key: Any) -> tuple[Any, ...] | None: ...
def window_view(shape: _Ints, strides: _Ints, index: tuple[Any, ...]) -> tuple[int, _Ints]: ...
def read_window(read: Op, otherwise: Callable[..., Tensor], x: Tensor, key: Any) -> Tensor: ...
def write_window(
    write: Op,
    stretching: Callable[..., Tensor],
    otherwise: Callable[..., Tensor],
    x: Tensor,
    key: Any,
    value: Any,
) -> Tensor: ...

class GeneralPlan(Plan): ...
class WindowPlan(GeneralPlan): ...

class WindowUpdatePlan(GeneralPlan):
    def __init__(self, step_for: Callable[[_Ints], Step]) -> None: ...
