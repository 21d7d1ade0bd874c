from .dtypes import DType
from .loop import Loop
from .step import Step

class Contraction(Step):
    def __init__(
        self,
        name: str,
        dtype: DType,
        tiles: Loop | None,
        axes: list[tuple[int, int, int, int]],
        terms: int = 1,
        accumulate: bool = False,
    ) -> None: ...

class WithOnes(Step):
    def __init__(self, product: Step, dtype: DType) -> None: ...
