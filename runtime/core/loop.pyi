from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .dtypes import DType

INSTRUCTION_SETS: tuple[str, ...]
INSTRUCTION_SET: str

class Loop:
    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]
    expression: str | None
    cost: int
    def with_attributes(self, attrs: dict[str, Any] | None) -> Loop: ...
    def with_context(self, context: bytes) -> Loop: ...
    def with_cost(self, cost: int) -> Self: ...

class UfuncLoop(Loop): ...

class PythonLoop(Loop):
    def __init__(
        self,
        function: Callable[..., Any],
        inputs: tuple[DType, ...],
        outputs: tuple[DType, ...],
        label: str,
        attrs: dict[str, Any] | None = None,
    ) -> None: ...

class NativeLibrary:
    """The kernels that a compiled module exports: `library.NAME` is its rt_kernels_NAME."""

    def __init__(self, module: str) -> None: ...
    def __getattr__(self, name: str) -> tuple[Loop, ...]: ...

def ufunc_loops(ufunc: np.ufunc) -> list[Loop]: ...
def blame_kernel(error: BaseException, label: str) -> None: ...
def checked_results(
    results: object, specs: Sequence[tuple[tuple[int, ...], DType]]
) -> list[NDArray[Any]]: ...
