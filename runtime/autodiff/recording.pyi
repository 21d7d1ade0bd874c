from collections.abc import Callable, Sequence
from typing import Any

from ..core.graph import Scope
from ..core.tensor import Tensor

class Recording:
    name: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    aux: tuple[Any, ...]
    input_tree: Any
    output_tree: Any
    def __init__(
        self,
        name: str,
        f: Callable[..., Any],
        primals: Sequence[Any],
        has_aux: bool = False,
        allow_int: bool = False,
    ) -> None: ...
    def within(self, scope: Scope) -> None: ...
    def like_inputs(self, leaves: list[Any]) -> tuple[Any, ...]: ...
    def like_outputs(self, leaves: list[Any]) -> Any: ...
    def value(self) -> Any: ...
    def check_holomorphic(self) -> None: ...
    def given(self, tree: Any, values: list[Tensor], structure: Any, what: str) -> list[Any]: ...
    def push(self, tangents: Sequence[Tensor | None]) -> list[Tensor]: ...
    def pull(self, cotangents: Sequence[Tensor | None], free: bool = False) -> list[Tensor]: ...
    def gradients(self, holomorphic: bool) -> tuple[Any, ...]: ...

def split_arguments(
    name: str,
    f: Callable[..., Any],
    argnums: int | Sequence[int],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> tuple[Callable[..., Any], Sequence[Any]]: ...
