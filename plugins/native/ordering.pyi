from typing import Any

LONGEST_RANKS: int
ROUTINES: dict[str, Any]

def numpy_function(dtype: Any, name: str) -> int: ...
