from .array import Array
from .loop import Loop
from .step import Step

class Reduction(Step):
    def __init__(
        self,
        name: str,
        loop: Loop,
        identity: Array,
        axes: list[tuple[int, ...]],
        accumulate: bool = False,
    ) -> None: ...
