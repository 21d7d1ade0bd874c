from typing import Any

__pyx_capi__: dict[str, Any]
LIMITS: tuple[int, int]
