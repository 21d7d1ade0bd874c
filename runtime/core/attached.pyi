# Written by tools/write_stubs.py. Run `make stubs` rather than edit it.

from typing import Any

from .tensor import Tensor

class Attached:
    """What plugins give `Tensor` through `tensor_method`."""

    @property
    def T(self) -> Tensor:
        """This tensor with its axes reversed."""
    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any, /) -> Any:
        """Runs a NumPy function as ours of the same name."""
    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        """Runs a NumPy or SciPy ufunc as our op."""
    def __copy__(self, /) -> Tensor:
        """The same value, through which gradients flow back to this tensor."""
    def __deepcopy__(self, /, memo: Any) -> Tensor:
        """Of a leaf, a leaf of its own with the same `.grad`. Otherwise the same as a shallow copy."""
    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A DLPack capsule over this tensor's memory, or with `copy=True` over a copy."""
    def __dlpack_device__(self, /) -> tuple[int, int]:
        """This tensor's device, as DLPack numbers it."""
    def __reduce__(self, /) -> Any:
        """For pickle: the value, the device and `requires_grad`, but not `.grad`."""
    def abs(self, /) -> Tensor:
        """The absolute value. Its slope at 0 is 0."""
    def astype(self, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Tensor:
        """`x` converted to `dtype`. Complex to real keeps the real part."""
    def backward(
        self,
        /,
        gradient: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        """Add the gradient, weighted by `gradient`, to the `.grad` of each leaf, or of `inputs`."""
    def clip(self, /, min: Any = None, max: Any = None) -> Tensor:
        """x limited to the range from `min` to `max`. On a bound, the gradient goes to x."""
    def conj(self, /) -> Tensor:
        """The complex conjugate."""
    def conjugate(self, /) -> Tensor:
        """The complex conjugate."""
    def cos(self, /) -> Tensor:
        """The cosine."""
    def dot(self, *operands: Any, **attrs: Any) -> Tensor:
        """`matmul` for vectors and matrices; in general, over a's last axis and b's second to last."""
    def exp(self, /) -> Tensor:
        """e to the power x."""
    @property
    def imag(self) -> Tensor:
        """The imaginary part, which is 0 for a real x."""
    def log(self, /) -> Tensor:
        """The natural logarithm."""
    def max(self, /, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        """The largest element over `axis`. Ties share the gradient equally."""
    def mean(self, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
        """The arithmetic mean over `axis`, by default over all."""
    def min(self, /, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        """The smallest element over `axis`. Ties share the gradient equally."""
    def pow(self, y: Any, /) -> Tensor:
        """x to the power y. An integer to a negative integer power raises."""
    @property
    def real(self) -> Tensor:
        """The real part."""
    def reshape(self, /, *shape: Any) -> Tensor:
        """This tensor with another shape, given as a tuple or size by size."""
    def round(self, /, decimals: int = 0) -> Tensor:
        """x rounded to `decimals` places. A tie goes to the even neighbour."""
    def sin(self, /) -> Tensor:
        """The sine."""
    def sqrt(self, /) -> Tensor:
        """The square root."""
    def square(self, /) -> Tensor:
        """x * x."""
    def sum(self, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
        """The sum over `axis`, by default over all. It is pairwise along every axis."""
    def tanh(self, /) -> Tensor:
        """The hyperbolic tangent. Its derivatives stay accurate where it has saturated."""
    def to_device(self, device: Any, /, *, stream: Any = None) -> Tensor:
        """This tensor on `device`."""
