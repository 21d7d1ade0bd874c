from typing import Any

import numpy as np

class DType:
    """The type of a tensor's elements. It compares equal to NumPy's dtype of the same name."""

    name: str
    char: str
    kind: str
    itemsize: int
    is_half: bool
    @property
    def dtype(self) -> np.dtype[Any]: ...

bool_: DType
int8: DType
uint8: DType
int16: DType
uint16: DType
int32: DType
uint32: DType
int64: DType
uint64: DType
float16: DType
bfloat16: DType
float32: DType
float64: DType
complex64: DType
complex128: DType
INTEGERS: tuple[DType, ...]
FLOATS: tuple[DType, ...]
COMPLEXES: tuple[DType, ...]
ALL: tuple[DType, ...]
BY_CHAR: dict[str, DType]

def as_dtype(value: object) -> DType: ...
def casts_safely(source: DType, target: DType) -> bool: ...
def promote_types(first: DType, second: DType) -> DType: ...
def promote_weak(strong: DType, weak: DType) -> DType: ...
def widened(dtype: DType) -> DType: ...
