from typing import Any

ROUTINE: Any
