from collections.abc import Sequence

class Step:
    name: str
    work: int
    workspace: int
    uses_blas: bool
    def execute_at(self, addresses: Sequence[int]) -> None: ...

def merge_axes(axes: list[tuple[int, ...]]) -> list[tuple[int, ...]]: ...
