from collections.abc import Iterable
from enum import IntEnum
from typing import Any, Self

from .array import Array
from .layout import Spec

class NodeKind(IntEnum):
    SOURCE = 0
    APPLY = 1
    PICK = 2
    ALIAS = 3
    STOP = 4
    SIZE = 5

class Scope:
    open: bool
    serial: int
    trace: Any
    def __init__(self, jit: bool = False) -> None: ...
    def before_update(self, tensor: Any) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...

# Which fields are set depends on `kind`; those that may be None are marked with `| Any`.
class Node(Spec):
    kind: NodeKind
    op: Any
    inputs: tuple[Node, ...]
    attrs: dict[str, Any] | Any
    array: Array | Any
    device: str
    serial: int
    index: int
    detail: Any
    scope: Scope | None
    tape: Scope | None
    trace: Scope | None
    owner: Any
    origin: Any
    leaf: bool
    weak: bool
    no_grad: bool
    derived: bool
    @property
    def live(self) -> bool: ...
    @property
    def taped(self) -> bool: ...

class deriving:
    def __enter__(self) -> None: ...
    def __exit__(self, *error: object) -> None: ...

def current_scope() -> Scope: ...
def current_trace() -> Any: ...
def current_watcher() -> Any: ...
def set_watcher(watcher: Any) -> None: ...
def ancestors(roots: Iterable[Node], oldest: int = 0, live_only: bool = False) -> list[Node]: ...
def set_recording(no_grad: bool, deriving: bool) -> tuple[bool, bool]: ...
