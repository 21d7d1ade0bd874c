from collections.abc import Callable, Sequence
from typing import Any

from .dtypes import DType

kernel_finders: list[Callable[[], object]]

class Record:
    name: str
    kind: str
    kernel: Any
    function: Any
    shape_rule: Any
    promote: Any
    otherwise: Any
    rules: Any
    checks: Any
    arithmetic: str | None
    arity: int | Any
    defaults: dict[str, Any] | None
    dtypes: tuple[DType, ...] | None
    devices: dict[str, Any]
    differentiable: bool
    plugin: str | None
    def __init__(self, name: str, kind: str, **fields: Any) -> None: ...
    @property
    def label(self) -> str: ...
    def use_kernel(self, kernel: Any, dtypes: tuple[DType, ...] | None) -> None: ...
    def input_dtypes(
        self, given: tuple[DType, ...], weak: tuple[bool, ...] | None = None
    ) -> tuple[DType, ...]: ...

def as_tuple(results: Any) -> tuple[Any, ...]: ...
def one_or_tuple(results: Sequence[Any]) -> Any: ...
