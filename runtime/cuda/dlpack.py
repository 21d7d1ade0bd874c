"""The GPU as an `interop.dlpack.Device`. Our stream is the legacy default, numbered 1."""

from __future__ import annotations

from typing import Any

from ..core.array import Array
from .driver import connect

STREAM, NO_WAIT = 1, -1


def index() -> int:
    return connect().index


def hand_over(stream: Any) -> None:
    """Make the consumer's `stream` wait for the work that has been queued."""
    if stream is not None and (type(stream) is not int or stream < NO_WAIT):
        raise ValueError(f"__dlpack__: a CUDA stream is None or an int from -1 up, got {stream!r}")
    # 0 is ambiguous, and so forbidden, but older PyTorch means the legacy stream by it.
    if stream is not None and stream > STREAM:
        connect().make_wait(stream)


class _Borrowed:
    """The producer may reuse its memory on any stream, so our kernels must finish first."""

    def __init__(self, array: Array) -> None:
        self.array, self.wait = array, connect().synchronize

    def __del__(self) -> None:
        self.wait()


def adopt(array: Array) -> Array:
    if array.address % array.layout.dtype.itemsize:
        raise BufferError("from_dlpack: the GPU cannot read elements at an unaligned address")
    return Array.wrap(array.layout, array.address, _Borrowed(array), True)
