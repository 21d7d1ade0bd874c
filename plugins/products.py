"""NumPy's and PyTorch's other products, each a `contract` or a broadcast multiplication."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Tensor,
    as_tensor,
    broadcast_shapes,
    composite,
    hookimpl,
    ops_in,
    public_composite,
    replayed,
    require,
    same_shape,
    tensor_method,
)

from .axes import Ints, all_from_end, from_end
from .contracting import Labels

__all__ = [
    "addmm",
    "cross",
    "dot",
    "inner",
    "kron",
    "matrix_transpose",
    "outer",
    "tensordot",
    "vdot",
    "vecdot",
]

_PAIRS = [Case((3,), (3,)), Case((2, 3), (4, 3, 3)), Case((), (2,))]


@functools.lru_cache(maxsize=256)
def _pair_labels(left: int, right: int, axes: tuple[Ints, Ints]) -> Labels:
    """The labels that sum over pairs of axes, and put the rest of `left` before that of `right`."""
    shared = {j % right: i % left for i, j in zip(*axes)}
    second = tuple([shared.get(j, left + j) for j in range(right)])
    free = [label for label in range(left) if label not in second]
    return tuple(range(left)), second, (*free, *[label for label in second if label >= left])


def _paired(name: str, a: Tensor, b: Tensor, axes: tuple[Ints, Ints]) -> Tensor:
    left, right = a.shape, b.shape
    for i, j in zip(*axes):
        if left[i] is not right[j]:
            message = "{}: axis {} of shape {} and axis {} of shape {} differ in size"
            require(left[i] == right[j], message, name, i, left, j, right)
    return rt.ops.contract(a, b, labels=_pair_labels(len(left), len(right), axes))


_tensordot = composite(
    "tensordot",
    functools.partial(_paired, "tensordot"),
    reference=np.tensordot,
    cases=[Case((2, 3, 4), (4, 2), axes=((-3, -1), (-1, -2))), Case((2,), (3,), axes=((), ()))],
    doc="The sum of products over pairs of axes.",
)


@replayed
def tensordot(x1: Any, x2: Any, /, axes: int | Sequence[Any] = 2) -> Tensor:
    """Sums of products over the last `axes` of x1 and the first of x2, or over two axis lists."""
    a, b = as_tensor(x1), as_tensor(x2)
    if not isinstance(axes, (tuple, list)):
        if not 0 <= axes <= min(a.ndim, b.ndim):  # type: ignore[operator]
            raise ValueError(f"tensordot: cannot sum {axes} axes of {a.shape} and {b.shape}")
        axes = list(range(-axes, 0)), list(range(axes))  # type: ignore[arg-type, operator]
    if len(axes) == 2:
        pairs = (
            all_from_end("tensordot", axes[0], a.ndim),
            all_from_end("tensordot", axes[1], b.ndim),
        )
        if len(pairs[0]) == len(pairs[1]):
            return _tensordot(a, b, axes=pairs)
    raise ValueError(f"tensordot: expected two equally long lists of axes, got {axes}")


@replayed
@public_composite("a", "b", reference=np.dot, cases=_PAIRS)
def dot(a: Any, b: Any, /) -> Tensor:
    """`matmul` for vectors and matrices; in general, over a's last axis and b's second to last."""
    a, b = as_tensor(a), as_tensor(b)
    if not a.ndim or not b.ndim:
        return a * b
    return _paired("dot", a, b, ((-1,), (-2,) if b.ndim > 1 else (-1,)))


@replayed
@public_composite("a", "b", reference=np.inner, cases=_PAIRS)
def inner(a: Any, b: Any, /) -> Tensor:
    """The sum of products over the last axis of both, without conjugating."""
    a, b = as_tensor(a), as_tensor(b)
    return _paired("inner", a, b, ((-1,), (-1,))) if a.ndim and b.ndim else a * b


@replayed
@public_composite("a", "b", reference=np.outer, cases=[Case((3,), (2, 2))])
def outer(a: Any, b: Any, /) -> Tensor:
    """The matrix of all products of an element of a and one of b."""
    return rt.ops.reshape(a := as_tensor(a), shape=(a.size, 1)) * rt.ravel(b)


@replayed
@public_composite("a", "b", reference=np.vdot, cases=[Case((6,), (2, 3))])
def vdot(a: Any, b: Any, /) -> Tensor:
    """The dot product of the flattened tensors, of which the first is conjugated."""
    a, b = (x if x.ndim == 1 else rt.ravel(x) for x in map(as_tensor, (a, b)))
    return _paired("vdot", rt.conj(a) if a.dtype.kind == "c" else a, b, ((-1,), (-1,)))


@replayed
@public_composite("a", "b", reference=np.kron, cases=[Case((2, 3), (2, 2)), Case((2,), (3, 2))])
def kron(a: Any, b: Any, /) -> Tensor:
    """The Kronecker product: a copy of b for each element of a, scaled by it."""
    a, b = as_tensor(a), as_tensor(b)
    sizes = list(itertools.zip_longest(a.shape[::-1], b.shape[::-1], fillvalue=1))[::-1]
    left = rt.ops.reshape(a, shape=tuple([size for m, _ in sizes for size in (m, 1)]))
    right = rt.ops.reshape(b, shape=tuple([size for _, n in sizes for size in (1, n)]))
    return rt.ops.reshape(left * right, shape=tuple([m * n for m, n in sizes]))


@functools.lru_cache(maxsize=256)
def _vecdot_labels(left: int, right: int, axis: int) -> Labels:
    rest = [label for label in range(-max(left, right), 0) if label != axis]
    return tuple(range(-left, 0)), tuple(range(-right, 0)), tuple(rest)


def _sum_of_products(a: Tensor, b: Tensor, axis: int) -> Tensor:
    """The dot products along an axis; the first operand is conjugated, and other axes broadcast."""
    left, right = a.shape, b.shape
    shared = min(len(left), len(right))
    if not same_shape(left[-shared:], right[-shared:]):
        message = "vecdot: the shapes {} and {} differ along axis {}"
        require(left[axis] == right[axis], message, left, right, axis)
        common = broadcast_shapes(left[-shared:], right[-shared:])
        a, b = (rt.broadcast_to(x, (*x.shape[:-shared], *common)) for x in (a, b))
    labels = _vecdot_labels(len(left), len(right), axis)
    return rt.ops.contract(rt.conj(a) if a.dtype.kind == "c" else a, b, labels=labels)


_vecdot = composite(
    "vecdot",
    _sum_of_products,
    reference=np.linalg.vecdot,
    cases=[Case((2, 3), (3,), axis=-1), Case((2, 3, 1), (3, 4), axis=-2)],
)


@replayed
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    """The dot products along `axis`. x1 is conjugated, and the other axes broadcast."""
    a, b = as_tensor(x1), as_tensor(x2)
    return _vecdot(a, b, axis=from_end("vecdot", axis, min(a.ndim, b.ndim)))


@replayed
@public_composite(
    "x1", "x2", reference=np.linalg.cross, cases=[Case((2, 3), (3,)), Case((3, 2), (3, 1), axis=-2)]
)
def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    """The cross products of the 3-vectors along `axis`. The other axes broadcast."""
    a, b = as_tensor(x1), as_tensor(x2)
    axis = from_end("cross", axis, min(a.ndim, b.ndim))
    message = "cross: the shapes {} and {} must have size 3 along axis {}"
    require((a.shape[axis] == 3) & (b.shape[axis] == 3), message, a.shape, b.shape, axis)
    rest = [slice(None)] * (-axis - 1)
    (a0, a1, a2), (b0, b1, b2) = ([x[..., i, *rest] for i in range(3)] for x in (a, b))
    return rt.stack([a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0], axis)


def _scaled(x: Any, factor: Any) -> Any:
    return x if type(factor) is int and factor == 1 else factor * x


@replayed
@public_composite(
    "input",
    "mat1",
    "mat2",
    reference=lambda c, a, b, beta=1, alpha=1: beta * c + alpha * (a @ b),
    cases=[Case((4,), (2, 3), (3, 4)), Case((2, 4), (2, 3), (3, 4), beta=0.5, alpha=2.0)],
)
def addmm(input: Any, mat1: Any, mat2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """beta * input + alpha * (mat1 @ mat2). If beta is the number 0, input is not read."""
    product = _scaled(rt.matmul(mat1, mat2), alpha)
    return (
        product
        if type(beta) in (int, float) and beta == 0
        else product + _scaled(as_tensor(input), beta)
    )


@replayed
def matrix_transpose(x: Any, /) -> Tensor:
    """`x` with its last two axes exchanged."""
    x = as_tensor(x)
    require(x.ndim > 1, "matrix_transpose: expected two or more axes, got shape {}", x.shape)
    return rt.ops.permute_dims(x, axes=(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


tensor_method("mT", property(matrix_transpose, doc="This tensor with its last two axes exchanged."))
tensor_method("dot", dot)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
