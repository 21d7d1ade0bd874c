from typing import Any

ROUTINES: dict[str, Any]

def numpy_function(dtype: Any, name: str) -> int: ...
