"""Products that sum over shared axes. One primitive, `contract`, is behind them all."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Contract,
    NativeLibrary,
    Op,
    Spec,
    Tensor,
    as_tensor,
    broadcast_shapes,
    common_dtype,
    common_size,
    hookimpl,
    linear,
    ops_in,
    public_composite,
    replayed,
    require,
    same_shape,
    tensor_method,
)

__all__ = ["matmul"]

Labels = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]

PRODUCTS: Contract = Contract(NativeLibrary("runtime_plugins.native.tiles").product)


def _contract_spec(a: Spec, b: Spec, labels: Labels) -> Spec:
    named = [label for operand in labels for label in set(operand)]
    valid = len(named) == sum(map(len, labels)) and all(named.count(k) > 1 for k in named)
    valid = valid and (a.ndim, b.ndim) == (len(labels[0]), len(labels[1]))
    require(valid, "the labels {} do not suit the shapes {} and {}", labels, a.shape, b.shape)
    sizes = dict(zip(labels[0], a.shape))
    for label, size in zip(labels[1], b.shape):
        message = "the shapes {} and {} differ along a shared axis"
        sizes[label] = common_size((sizes.get(label, size), size), message, a.shape, b.shape)
    return Spec([sizes[label] for label in labels[2]], a.dtype)


def _batched_contract(batched: tuple[bool, ...], a: Tensor, b: Tensor, labels: Labels) -> Tensor:
    new = max(labels[0] + labels[1], default=0) + 1
    extended = [(new, *old) if has else old for old, has in zip(labels, (*batched, True))]
    return _contract(a, b, labels=tuple(extended))


_contract: Op = linear(
    "contract",
    PRODUCTS,
    _contract_spec,
    [
        lambda g, a, b, labels: _contract(g, b, labels=(labels[2], labels[1], labels[0])),
        lambda g, a, b, labels: _contract(a, g, labels=(labels[0], labels[2], labels[1])),
    ],
    joint=False,
    promote=common_dtype,
    batch=_batched_contract,
    reference=lambda a, b, labels: np.einsum(a, labels[0], b, labels[1], labels[2]),
    cases=[
        Case((2, 3), (3, 4), labels=((0, 1), (1, 2), (0, 2))),
        Case((2, 3, 4), (4, 2), labels=((0, 1, 2), (2, 0), (1, 0))),
        Case((3,), (3,), labels=((0,), (0,), ())),
    ],
    doc="A two-operand einsum. Each label names one axis of at least two of a, b and the result.",
)


@functools.lru_cache(maxsize=256)
def _matmul_labels(left: int, right: int) -> Labels:
    batch = tuple(range(3, max(left, right) + 1))
    rows, columns = (0,) * (left > 1), (2,) * (right > 1)
    a, b = batch[len(batch) - max(left - 2, 0) :], batch[len(batch) - max(right - 2, 0) :]
    return (*a, *rows, 1), (*b, 1, *columns), (*batch, *rows, *columns)


@replayed
@public_composite(
    "x1", "x2", reference=np.matmul, cases=[Case((2, 3), (3, 4)), Case((3,), (2, 3, 4))]
)
def matmul(x1: Any, x2: Any, /) -> Tensor:
    """The matrix product. Leading axes broadcast, and a 1-d operand is a vector."""
    a, b = as_tensor(x1), as_tensor(x2)
    left, right, message = a.shape, b.shape, "matmul: cannot multiply the shapes {} and {}"
    if not left or not right:
        raise ValueError(message.format(left, right))
    require(left[-1] == right[-2 if len(right) > 1 else 0], message, left, right)
    shared = min(len(left), len(right))
    if shared > 2 and not same_shape(left[-shared:-2], right[-shared:-2]):
        for m, n in zip(left[-shared:-2], right[-shared:-2]):
            require((m == n) | (m == 1) | (n == 1), message, left, right)
        batch = broadcast_shapes(left[-shared:-2], right[-shared:-2])
        a, b = (rt.broadcast_to(x, (*x.shape[:-shared], *batch, *x.shape[-2:])) for x in (a, b))
    return _contract(a, b, labels=_matmul_labels(len(left), len(right)))


tensor_method("__matmul__", matmul)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
