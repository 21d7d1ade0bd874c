from typing import Any

ROUTINES: dict[str, Any]
