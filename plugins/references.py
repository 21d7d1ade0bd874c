"""References for the conformance kit that need an optional package."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any


def from_scipy(name: str) -> Callable[..., Any]:
    """A function of `scipy.special`, which is imported at the first call."""

    def reference(*operands: Any, **attrs: Any) -> Any:
        return getattr(importlib.import_module("scipy.special"), name)(*operands, **attrs)

    return reference
