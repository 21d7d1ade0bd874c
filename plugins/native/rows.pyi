from typing import Any

KINDS: dict[str, int]
ROUTINE: Any
LONGEST_ROW: int
