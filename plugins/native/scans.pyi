from typing import Any

KINDS: dict[str, int]
ROUTINES: dict[str, Any]
