from .tensor import Tensor

def as_tensor(value: object) -> Tensor:
    """`value` itself if it is a tensor; else a new one, with NumPy's choice of dtype."""

def from_data(value: object, dtype: object = None) -> Tensor:
    """A copy of a number, an array or nested lists."""

def shared_with(value: object, dtype: object = None) -> Tensor:
    """A tensor over the memory of a NumPy array or a buffer, which its owner may still change."""

def unshared(tensor: Tensor) -> Tensor:
    """A new handle on the same value, in memory that nobody outside can write to."""
