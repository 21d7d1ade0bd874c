"""Pytrees. optree is imported on first use, to keep `import runtime` quick."""

from __future__ import annotations

from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    import optree

    globals()[name] = getattr(optree, name)
    return globals()[name]
