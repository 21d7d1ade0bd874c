"""Collectives over MPI. Each is linear, and its transpose is another collective.

The ops are not registered: every rank must call them together, so nothing may try one on its own.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

import runtime as rt
from runtime.plugin import Op, Spec, Tensor, as_tensor, has_value, linear, widened

__all__ = ["all_gather", "all_reduce", "broadcast", "rank", "world_size"]


def _mpi() -> Any:
    try:
        from mpi4py import MPI
    except ImportError as error:
        raise ImportError("rt.distributed needs: pip install mpi4py mpich") from error
    return MPI


def _agree(comm: Any, call: str) -> None:
    """Raise on every rank unless all make the same call; MPI would hang or mix up the bytes."""
    code = zlib.crc32(call.encode())
    extremes = np.array([code, -code], np.int64)
    comm.Allreduce(_mpi().IN_PLACE, extremes, _mpi().MAX)
    if extremes[0] != -extremes[1]:
        calls = comm.allgather(call)
        other = next(rank for rank, theirs in enumerate(calls) if theirs != calls[0])
        raise ValueError(
            "every rank must make the same call, and differentiate it too if any does:\n"
            f"  rank 0: {calls[0]}\n  rank {other}: {calls[other]}"
        )


def _collective(
    name: str, exchange: Callable[..., None], shape: Callable[..., Any], transpose: Callable[[], Op]
) -> Op:
    """An op whose kernel is `exchange(comm, source, target, root)`, with a target of zeros."""

    def kernel(x: np.ndarray, handle: int, ranks: int, root: int) -> np.ndarray:
        comm, target = _mpi().Comm.fromhandle(handle), np.zeros(shape(x.shape, ranks), x.dtype)
        _agree(comm, f"the exchange {name} of {x.shape} {x.dtype}, root {root}")
        exchange(comm, np.ascontiguousarray(x), target, root)
        return target

    return linear(
        name,
        kernel,
        lambda x, handle, ranks, root: Spec(shape(x.shape, ranks), x.dtype),
        [lambda g, x, **attrs: transpose()(g, **attrs)],
    )


def _send_from_root(comm: Any, source: np.ndarray, target: np.ndarray, root: int) -> None:
    if comm.rank == root:
        target[...] = source
    comm.Bcast(target, root)


_all_reduce: Op = _collective(
    "all_reduce",
    lambda comm, source, target, root: comm.Allreduce(source, target),
    lambda shape, ranks: shape,
    lambda: _all_reduce,
)
_broadcast: Op = _collective(
    "broadcast", _send_from_root, lambda shape, ranks: shape, lambda: _reduce_to_root
)
_reduce_to_root: Op = _collective(
    "reduce_to_root",
    lambda comm, source, target, root: comm.Reduce(
        source, target if comm.rank == root else None, root=root
    ),
    lambda shape, ranks: shape,
    lambda: _broadcast,
)
_all_gather: Op = _collective(
    "all_gather",
    lambda comm, source, target, root: comm.Allgather(source, target),
    lambda shape, ranks: (ranks, *shape),
    lambda: _reduce_scatter,
)
_reduce_scatter: Op = _collective(
    "reduce_scatter",
    lambda comm, source, target, root: comm.Reduce_scatter_block(source, target),
    lambda shape, ranks: shape[1:],
    lambda: _all_gather,
)


def _communicator(comm: Any) -> Any:
    if comm is not None and not (isinstance(comm, _mpi().Intracomm) and comm):
        raise TypeError(f"comm must be a live mpi4py intracommunicator, got {comm!r:.60}")
    return _mpi().COMM_WORLD if comm is None else comm


def rank(comm: Any = None) -> int:
    """This process's number, from 0."""
    return _communicator(comm).rank


def world_size(comm: Any = None) -> int:
    """The number of processes."""
    return _communicator(comm).size


def _exchange(
    name: str, op: Op, tree: Any, comm: Any, finish: Callable[..., Tensor], root: int = 0
) -> Any:
    """Runs `op` once per dtype, on the leaves laid end to end, and then `finish(result, leaf)`."""
    import optree

    values, structure = optree.tree_flatten(tree)
    leaves = [as_tensor(value) for value in values]
    if not all(map(has_value, leaves)):
        raise RuntimeError(
            f"{name} cannot run inside jit, trace or vmap, where ranks could fall out of step; "
            "call it between compiled steps"
        )
    comm = _communicator(comm)
    specs = ", ".join(f"{x.shape} {x.dtype}" for x in leaves)
    _agree(comm, f"{name} of {structure.paths()} with {specs}")
    results: dict[int, Tensor] = {}
    for dtype in dict.fromkeys(x.dtype for x in leaves):
        group = {i: x for i, x in enumerate(leaves) if x.dtype is dtype}
        packed = rt.concat([x.to_device("cpu").reshape(-1) for x in group.values()])
        # MPI has no half floats, and adds no bools.
        packed = packed.astype(rt.int64 if dtype is rt.bool else widened(dtype))
        packed, start = op(packed, handle=comm.handle, ranks=comm.size, root=root), 0
        for i, x in group.items():
            part = packed[..., start : start + x.size].reshape(packed.shape[:-1] + x.shape)
            results[i], start = finish(part, x).to_device(x.device), start + x.size
    return structure.unflatten(results[i] for i in range(len(leaves)))


def _as_given(result: Tensor, x: Tensor) -> Tensor:
    return result.astype(x.dtype)


def all_reduce(
    tree: Any, op: Literal["sum", "mean", "max", "min"] = "sum", *, comm: Any = None
) -> Any:
    """Each leaf combined over the ranks, on every rank."""
    name = f"all_reduce ({op})"
    if op in ("max", "min"):  # on all values, so that ties share the gradient
        fold = getattr(rt, op)
        return _exchange(name, _all_gather, tree, comm, lambda y, x: _as_given(fold(y, axis=0), x))
    if op not in ("sum", "mean"):
        raise ValueError(f"all_reduce: op must be 'sum', 'mean', 'max' or 'min', got {op!r:.60}")

    def finish(total: Tensor, x: Tensor) -> Tensor:
        total = total / world_size(comm) if op == "mean" else total
        return _as_given(total, x) if x.dtype.kind == "f" else total

    return _exchange(name, _all_reduce, tree, comm, finish)


def broadcast(tree: Any, root: int = 0, *, comm: Any = None) -> Any:
    """The tree of rank `root`, on every rank. The others give one of the same shapes and dtypes."""
    if root not in range(world_size(comm)):
        raise ValueError(f"broadcast: root must be a rank below {world_size(comm)}, got {root!r}")
    return _exchange(f"broadcast from {root}", _broadcast, tree, comm, _as_given, int(root))


def all_gather(tree: Any, *, comm: Any = None) -> Any:
    """Each leaf from all ranks, stacked in their order along a new first axis, on every rank."""
    return _exchange("all_gather", _all_gather, tree, comm, _as_given)
