from collections.abc import Sequence

from ...core.dtypes import DType
from ...core.loop import Loop

def merge_arithmetic(
    dtype: DType,
    scalar: Sequence[bool],
    operations: Sequence[tuple[str, int] | tuple[str, int, int]],
    outputs: Sequence[int],
) -> Loop: ...
