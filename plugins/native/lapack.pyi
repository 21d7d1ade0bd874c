from typing import Any

import numpy as np

__pyx_capi__: dict[str, Any]

def entry(gufunc: np.ufunc, letter: str) -> tuple[int, int] | None: ...
