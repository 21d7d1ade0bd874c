"""A kernel's source, and the arguments of one launch, before any memory has an address."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ..compiler.tasks import Buffer, Ref

# These agree with include/runtime/cuda.cuh and its rt_workspace.
THREADS = 256
ENOUGH_BLOCKS = 1024  # a constant, so that every GPU sums in the same order
MOST_REDUCTIONS = 8
PARTIALS_BYTES = 2 * ENOUGH_BLOCKS * 32 * 16  # for one reduction: blocks, their results, itemsize
WORKSPACE_BYTES = 8192 + MOST_REDUCTIONS * PARTIALS_BYTES


class ScalarFunction(NamedTuple):
    """An op's scalar expression, for one signature."""

    name: str
    text: str
    label: str
    can_fail: bool
    has_attributes: bool


class Kernel(NamedTuple):
    name: str
    text: str
    functions: tuple[ScalarFunction, ...]


class Word(NamedTuple):
    """An argument that only a call knows: `nbytes` at a place in a buffer, or else its address."""

    buffer: Buffer
    offset: int
    nbytes: int = 0


class Failure(NamedTuple):
    """An argument by which a kernel tells that this op failed."""

    name: str


class Launch(NamedTuple):
    kernel: Kernel
    grid: tuple[int, int, int]
    words: list[int | Word | Failure]
    label: str


class LibraryCall(NamedTuple):
    """`function(gpu, *addresses)`, which no graph can hold."""

    function: Callable[..., None]
    words: list[int | Word | Failure]
    label: str


def address_of(ref: Ref) -> Word:
    return Word(ref.buffer.storage, ref.offset * ref.buffer.dtype.itemsize)


def words_of(data: bytes) -> list[int]:
    padded = data + bytes(-len(data) % 8)
    return [word for (word,) in struct.iter_unpack("q", padded)]


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def make_kernel(
    kind: str, words: int, lines: Iterable[str], functions: Iterable[ScalarFunction] = ()
) -> Kernel:
    """A kernel that is named after its text. Lines that open or close a brace set the indent."""
    body, depth = [], 1
    for line in lines:
        depth -= line.startswith("}")
        body.append("    " * depth + line)
        depth += line.endswith("{")
    name = f"{kind}_{fingerprint(words, body)}"
    head = f"RT_KERNEL {name}(const __grid_constant__ rt_arguments<{words}> p) {{"
    return Kernel(name, "\n".join([head, *body, "}"]), tuple(dict.fromkeys(functions)))


def translation_unit(launches: Sequence[Launch]) -> str:
    kernels = dict.fromkeys([launch.kernel for launch in launches])
    functions = dict.fromkeys([each.text for kernel in kernels for each in kernel.functions])
    parts = ["#include <runtime/cuda.cuh>", *functions, *[kernel.text for kernel in kernels]]
    return "\n\n".join(parts) + "\n"
