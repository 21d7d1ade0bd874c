"""What the ops on stacks of matrices share: their constructor, shape checks and sample inputs."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    DType,
    Op,
    Spec,
    Stacked,
    Tensor,
    as_tensor,
    common_size,
    custom,
    replayed,
    require,
)

from .matrix_plans import Choose
from .promotion import inexact

Sampler = Callable[[np.random.Generator, Any], Any]


class _ForkGate:
    """Makes a fork wait for LAPACK: OpenBLAS stops its threads then, and a call in flight hangs."""

    def __init__(self) -> None:
        self.own, self.joining = threading.local(), threading.Lock()
        self.locks: weakref.WeakSet[Any] = weakref.WeakSet()
        self.held: list[Any] = []
        os.register_at_fork(before=self.close, after_in_parent=self.open, after_in_child=self.open)

    def lock(self) -> Any:
        """This thread's, so that threads do not wait for each other."""
        try:
            return self.own.lock
        except AttributeError:
            with self.joining:
                self.own.lock = threading.RLock()
                self.locks.add(self.own.lock)
            return self.own.lock

    def close(self) -> None:
        self.joining.acquire()
        self.held = [lock for lock in list(self.locks) if lock.acquire()]

    def open(self) -> None:
        while self.held:
            self.held.pop().release()
        self.joining.release()


_forks = _ForkGate()


def matrix_op(
    name: str, kernel: Callable[..., Any], shape: Any, choose: Choose, **record: Any
) -> Op:
    """A custom op on floating matrices.

    `kernel(xp, *arrays, **attrs)` gets NumPy or CuPy, wherever `choose` has no compiled loop.
    """

    def on_cpu(*arrays: Any, **attrs: Any) -> Any:
        with _forks.lock():
            return kernel(np, *arrays, **attrs)

    def on_cuda(*arrays: Any, **attrs: Any) -> Any:
        import cupy
        import cupyx

        with cupyx.errstate(linalg="raise"):
            return kernel(cupy, *arrays, **attrs)

    record.setdefault("batch", "leading")
    record.setdefault("promote", inexact)
    record.setdefault("reference", on_cpu)
    return custom(name, Stacked(on_cpu, choose=choose), shape, cuda=on_cuda, **record)


def as_matrices(name: str, x: Any) -> Tensor:
    x = as_tensor(x)
    require(x.ndim > 1, "{}: expected a matrix or a stack of them, got shape {}", name, x.shape)
    return x


def as_squares(name: str, x: Any) -> Tensor:
    x = as_matrices(name, x)
    require(x.shape[-2] == x.shape[-1], "{}: expected square matrices, got shape {}", name, x.shape)
    return x


def matrix_sizes(a: Spec) -> tuple[tuple[Any, ...], Any, Any]:
    """The shape of the stack, and the number of rows and of columns."""
    require(a.ndim > 1, "expected a matrix or a stack of them, got shape {}", a.shape)
    return a.shape[:-2], a.shape[-2], a.shape[-1]


def square_sizes(a: Spec) -> tuple[tuple[Any, ...], Any]:
    stack, *sizes = matrix_sizes(a)
    return stack, common_size(sizes, "expected square matrices, got shape {}", a.shape)


def square_spec(a: Spec) -> Spec:
    stack, n = square_sizes(a)
    return Spec((*stack, n, n), a.dtype)


@replayed
def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose of each matrix."""
    return rt.conj(x.mT) if x.dtype.kind == "c" else x.mT


@replayed
def hermitian_part(x: Tensor) -> Tensor:
    return 0.5 * (x + adjoint(x))


@replayed
def lower_half(x: Tensor) -> Tensor:
    """The lower triangle, with half of the diagonal."""
    return 0.5 * (rt.tril(x) + rt.tril(x, -1))


def diagonals(x: Tensor) -> Tensor:
    return rt.diagonal(x, axis1=-2, axis2=-1)


def identity_like(x: Tensor, dtype: DType | None = None) -> Tensor:
    """One identity matrix with as many columns as `x`."""
    return rt.eye(x.shape[-1], dtype=dtype or x.dtype, device=x.device)


def spread(*shape: int) -> Sampler:
    """For the conformance kit: matrices whose singular values are well apart and away from 0."""

    def sample(rng: np.random.Generator, dtype: Any) -> Any:
        noise = rng.uniform(-0.2, 0.2, (2, *shape))
        matrices = noise[0] + np.eye(shape[-2], shape[-1]) * np.arange(1, shape[-1] + 1)
        return (matrices + 1j * noise[1] if np.dtype(dtype).kind == "c" else matrices).astype(dtype)

    return sample


def positive_definite(*shape: int) -> Sampler:
    def sample(rng: np.random.Generator, dtype: Any) -> Any:
        matrices = spread(*shape)(rng, dtype)
        return ((matrices + matrices.conj().mT) / 2).astype(dtype)

    return sample
