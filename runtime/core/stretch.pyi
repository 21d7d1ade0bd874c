from collections.abc import Sequence

from .loop import Loop
from .step import Step

class Stretch(Step):
    def __init__(
        self,
        name: str,
        axes: list[tuple[int, ...]],
        inputs: int,
        operands: int,
        itemsizes: list[int],
        instructions: Sequence[tuple[Loop, Sequence[int]]],
        footprints: list[int] | None = None,
    ) -> None: ...
    @property
    def scalars(self) -> set[int]: ...
