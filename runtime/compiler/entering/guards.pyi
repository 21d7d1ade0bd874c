import enum
from typing import Any

class Place(enum.IntEnum):
    ITEM = 0
    CELL = 1
    ATTRIBUTE = 2
    CONTENTS = 3

MISSING: object

def read(place: Place, owner: Any, key: Any) -> Any: ...

class Guard:
    place: Place
    owner: Any
    key: Any
    value: Any
    def __init__(self, place: Place, owner: Any, key: Any = None) -> None: ...
    def holds(self) -> bool: ...
    def restore(self) -> None: ...

def all_hold(guards: list[Guard] | None) -> bool: ...
