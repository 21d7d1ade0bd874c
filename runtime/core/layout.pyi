from collections.abc import Sequence
from typing import Any, TypeAlias

from .dtypes import DType

_Ints: TypeAlias = tuple[int, ...]
MAX_DIMENSIONS: int

class Spec:
    """A shape and a dtype. A size is an int, None for any size, or a name shared by equal sizes."""

    shape: tuple[Any, ...]
    dtype: DType
    def __init__(self, shape: Sequence[Any], dtype: object = "float64") -> None: ...
    @property
    def ndim(self) -> int: ...

class Layout(Spec):
    strides: _Ints
    device: str
    size: int
    contiguous: bool
    dense: bool

def make_spec(shape: tuple[Any, ...], dtype: DType) -> Spec: ...
def make_layout(
    dtype: DType, shape: _Ints, strides: _Ints | None = None, device: str = "cpu"
) -> Layout: ...
def contiguous_strides(shape: _Ints) -> _Ints: ...
def broadcast_strides(shape: _Ints, strides: _Ints, target: _Ints) -> _Ints: ...
def nest(shape: _Ints, strides: list[_Ints], itemsizes: list[int]) -> list[_Ints]: ...
