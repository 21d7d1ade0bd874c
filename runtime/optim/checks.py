"""What optimisers require of their parameters and settings."""

from __future__ import annotations

import math
import numbers
from typing import Any

from ..core import trees
from ..core.convert import as_tensor
from ..core.tensor import Tensor


def in_range(name: str, low: float = 0, below: float = math.inf, **settings: Any) -> None:
    """Check settings that are numbers. A tensor may be traced, and then has no value to check."""
    for key, value in settings.items():
        if not isinstance(value, (numbers.Real, Tensor)):
            raise TypeError(f"{name}: {key} must be a number, got {value!r:.60}")
        if not isinstance(value, Tensor) and not low <= float(value) < below:
            raise ValueError(f"{name}: {key} must be in [{low}, {below}), got {value}")


def parameters(name: str, params: Any) -> tuple[list[Tensor], Any]:
    """The leaves of a pytree of parameters, as tensors, and its structure."""
    leaves, structure = trees.tree_flatten(params)
    if not leaves:
        raise ValueError(f"{name}: there are no parameters in {params!r:.60}")
    tensors = [as_tensor(leaf) for leaf in leaves]
    for position, x in enumerate(tensors):
        if x.dtype.kind not in "fc":
            raise TypeError(
                f"{name}: {structure.accessors()[position].codify('params')} is {x.dtype}; "
                "parameters must be floats, such as 2.0 for 2"
            )
    return tensors, structure
