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
    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        """The module `runtime`."""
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
    def all(self, /, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        """Whether no element over `axis` is 0."""
    def any(self, /, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        """Whether some element over `axis` is not 0."""
    def argmax(self, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        """The index of the first largest element along `axis`, by default as if `x` were flat."""
    def argmin(self, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        """The index of the first smallest element along `axis`, by default as if `x` were flat."""
    def argsort(
        self, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
    ) -> Tensor:
        """The indices that sort `x` along `axis`. If `stable`, equal elements keep their order."""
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
    def clone(self, /) -> Tensor:
        """A tensor that later updates of `x`, or of memory that it shares, leave alone."""
    def conj(self, /) -> Tensor:
        """The complex conjugate."""
    def conjugate(self, /) -> Tensor:
        """The complex conjugate."""
    def copy(self, /) -> Tensor:
        """A tensor that later updates of `x`, or of memory that it shares, leave alone."""
    def cos(self, /) -> Tensor:
        """The cosine."""
    def cumprod(self, /, axis: int | None = None, dtype: Any = None) -> Tensor:
        """The running product along `axis`, by default of all elements in order."""
    def cumsum(self, /, axis: int | None = None, dtype: Any = None) -> Tensor:
        """The running sum along `axis`, by default of all elements in order."""
    def diagonal(self, /, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        """The diagonal `offset` places above the main one of two axes, as a new last axis."""
    def dot(self, b: Any, /) -> Tensor:
        """`matmul` for vectors and matrices; in general, over a's last axis and b's second to last."""
    def exp(self, /) -> Tensor:
        """e to the power x."""
    def flatten(self, /) -> Tensor:
        """A copy of the elements in order, as a vector."""
    @property
    def imag(self) -> Tensor:
        """The imaginary part, which is 0 for a real x."""
    def index_add(self, /, axis: int, index: Any, source: Any, *, alpha: Any = 1) -> Tensor:
        """A new tensor: `x` with `alpha * source` added to the slices that `take` reads."""
    def log(self, /) -> Tensor:
        """The natural logarithm."""
    @property
    def mT(self) -> Tensor:
        """This tensor with its last two axes exchanged."""
    def masked_fill(self, /, mask: Any, value: Any) -> Tensor:
        """A new tensor: `x` with `value` where `mask` is true."""
    def max(self, /, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        """The largest element over `axis`. Ties share the gradient equally."""
    def mean(self, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
        """The arithmetic mean over `axis`, by default over all."""
    def min(self, /, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        """The smallest element over `axis`. Ties share the gradient equally."""
    def nonzero(self, /) -> tuple[Tensor, ...]:
        """Per axis, the indices of the elements that are not 0. This cannot be traced."""
    def numpy(self, /) -> Any:
        """The values as a read-only NumPy array, as from `np.asarray`."""
    def pow(self, y: Any, /) -> Tensor:
        """x to the power y. An integer to a negative integer power raises."""
    def prod(self, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
        """The product over `axis`, by default over all. Its derivatives are exact at zeros."""
    def ravel(self, /) -> Tensor:
        """The elements of `x` in order, as a vector."""
    @property
    def real(self) -> Tensor:
        """The real part."""
    def repeat(self, /, repeats: Any, axis: int | None = None) -> Tensor:
        """Each slice of `x` along `axis`, or each element, `repeats` times: one count, or one each."""
    def reshape(self, /, *shape: Any) -> Tensor:
        """This tensor with another shape, given as a tuple or size by size."""
    def round(self, /, decimals: int = 0) -> Tensor:
        """x rounded to `decimals` places. A tie goes to the even neighbour."""
    def scatter_add(self, /, axis: int, index: Any, source: Any) -> Tensor:
        """`put_along_axis` with reduce="add", and arguments in the order of PyTorch."""
    def sin(self, /) -> Tensor:
        """The sine."""
    def sqrt(self, /) -> Tensor:
        """The square root."""
    def square(self, /) -> Tensor:
        """x * x."""
    def squeeze(self, /, axis: Any = None) -> Tensor:
        """`x` without the axes `axis`, which must have size 1; by default, without all that have."""
    def std(
        self, /, axis: Any = None, *, correction: Any = 0, keepdims: bool = False, ddof: Any = None
    ) -> Tensor:
        """The square root of `var`. Where it is 0, so is its slope."""
    def sum(self, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
        """The sum over `axis`, by default over all. It is pairwise along every axis."""
    def swapaxes(self, /, axis1: int, axis2: int) -> Tensor:
        """`x` with two axes exchanged."""
    def take(self, /, indices: Any, axis: int | None = None) -> Tensor:
        """The slices of `x` at `indices` along `axis`; by default, its elements as if it were flat."""
    def tanh(self, /) -> Tensor:
        """The hyperbolic tangent. Its derivatives stay accurate where it has saturated."""
    def to_device(self, device: Any, /, *, stream: Any = None) -> Tensor:
        """This tensor on `device`, "cpu" or "cuda". Gradients flow back."""
    def topk(self, /, k: Any, axis: int = -1, largest: bool = True, sorted: bool = True) -> Any:
        """The `k` largest or smallest elements along `axis`, best first, and their indices."""
    def trace(self, /, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        """The sum of a diagonal of two axes."""
    def transpose(self, /, *axes: Any) -> Tensor:
        """This tensor with its axes reversed, or in an order given as a tuple or axis by axis."""
    def unsqueeze(self, /, axis: Any = 0) -> Tensor:
        """`x` with axes of size 1 at the positions `axis` of the result."""
    def var(
        self, /, axis: Any = None, *, correction: Any = 0, keepdims: bool = False, ddof: Any = None
    ) -> Tensor:
        """The squared deviations over `axis`, divided by their number less `correction` (or `ddof`)."""
