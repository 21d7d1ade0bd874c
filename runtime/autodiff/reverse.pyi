from typing import Any

from ..core.graph import Node

def on_tape() -> bool: ...
def sweep(
    roots: list[Node],
    seeds: list[Any],
    targets: list[Node],
    tape: bool = False,
    free: bool = False,
    masks: bool = False,
) -> list[Any]: ...
