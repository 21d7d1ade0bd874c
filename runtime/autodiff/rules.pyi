from collections.abc import Callable
from typing import Any, TypeAlias

from ..core.dispatch import Op
from ..core.graph import Node
from .arithmetic import Cotangent

_Attrs: TypeAlias = dict[str, Any] | None

def check_integers(op: Op, source: Node, result: Node) -> int: ...
def operands_of(node: Node) -> tuple[Any, ...]: ...
def partial_of(op: Op, attrs: _Attrs, operands: tuple[Any, ...], position: int) -> Any: ...
def pull(
    op: Op,
    attrs: _Attrs,
    operands: tuple[Any, ...],
    g: Any,
    wanted: tuple[bool, ...],
    keep_masks: tuple[bool, ...],
) -> list[Cotangent | None]: ...
def push(op: Op, attrs: _Attrs, operands: tuple[Any, ...], tangents: tuple[Any, ...]) -> Any: ...
def use_compiler(runner: Callable[..., Any]) -> None: ...
