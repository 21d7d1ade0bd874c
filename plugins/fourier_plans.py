"""How `native/fourier.pyx` transforms lines of a given length, and the tables that it reads."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from runtime.plugin import NativeLibrary, Problem

from .native import fourier

SHORT_LINES = dict(zip("fd", NativeLibrary("runtime_plugins.native.fourier").short_lines))
LANES, LARGEST_RADIX = fourier.LIMITS
VECTOR_BYTES = 4 * LANES
LONGEST_SHORT = 8192
# Lines too few to fill the lanes are folded into matrices from this length on.
SHORTEST_LONG, FEW_LINES = 128, 4

Side = tuple[int, int]  # a line's length, and 1 for real numbers or 2 for complex ones


class _Struct(np.ndarray):
    """A C struct of integers and pointers. It keeps alive the arrays that it points at."""

    fields: tuple[Any, ...]

    def __new__(cls, *fields: Any) -> _Struct:
        words = [x.ctypes.data if isinstance(x, np.ndarray) else x or 0 for x in fields]
        struct = np.array(words, np.int64).view(cls)
        struct.fields = fields
        return struct


def _radices(size: int) -> list[int] | None:
    """The factors of `size`, or None if one is too large."""
    found = []
    for radix in (4, 2, *range(3, LARGEST_RADIX + 1, 2)):
        while size % radix == 0:
            found.append(radix)
            size //= radix
    return found if size == 1 else None


def _smooth_size(least: int) -> int:
    odd = [3**i * 5**j for i in range(4) for j in range(4)]
    return min(n << ((least - 1) // n).bit_length() for n in odd)


def _roots(powers: Any, size: int, inverse: bool) -> Any:
    """Powers of the `size`-th root of 1. Quarter turns are split off, so that they are exact."""
    quarters = (8 * powers + size) // (2 * size)
    angles = (4 * powers - quarters * size) * (math.pi / 2 / size)
    roots = np.exp(1j * angles) * np.array([1, 1j, -1, -1j])[quarters % 4]
    return roots if inverse else roots.conj()


@functools.lru_cache(maxsize=64)
def _tables(size: int, halves: bool, to_reals: bool, inverse: bool, letter: str) -> tuple[Any, ...]:
    """The fields of a `Transform` from `passes` on."""
    points = padded = size // 2 if halves else size
    turns = chirp = response = None
    if halves:
        turns = _roots(np.arange(points // 2 + 1), size, inverse) * (1j if to_reals else -1j)
    if _radices(points) is None:
        padded, chirp = (
            _smooth_size(2 * points),
            _roots(np.arange(points) ** 2, 2 * points, inverse),
        )
        wave = np.concatenate([chirp, np.zeros(padded - 2 * points + 1), chirp[:0:-1]]).conj()
        response = np.fft.fft(wave) / padded  # the wave is even, so either direction gives this
    radices = np.array([*(_radices(padded) or ()), 0])
    tables = _roots(np.arange(padded), padded, inverse), turns, chirp, response
    roots, *others = [x if x is None else x.astype(letter.upper()) for x in tables]
    return padded, radices, roots, inverse, *others, 2 * max(padded, size) + LANES + 2


def _transform(
    size: int, source: Side, target: Side, inverse: bool, scale: float, letter: str
) -> tuple[_Struct, int]:
    """A `Transform`, and the workspace that it needs."""
    to_reals = target[1] == 1
    halves = size % 2 == 0 and (to_reals or source[1] == 1)
    factor = np.array(scale / 2 if halves and not to_reals else scale, letter)
    tables = _tables(size, halves, to_reals, inverse, letter)
    return _Struct(size, *source, *target, factor, *tables), 2 * tables[-1] * VECTOR_BYTES


@functools.lru_cache(maxsize=16)
def _twist(rows: int, columns: int, inverse: bool, letter: str) -> _Struct:
    coarse = _roots(np.arange(rows), rows, inverse).astype(letter.upper())
    fine = _roots(np.arange(columns), rows * columns, inverse).astype(letter.upper())
    first = _roots(np.outer(np.arange(rows), np.arange(LANES)), rows * columns, inverse)
    return _Struct(columns, coarse, fine, np.stack([first.real, first.imag], 1).astype(letter))


def choose(name: str, x: Any, n: int, axis: int, norm: str) -> Problem | None:
    """For the op `name`. None for a long line that has no two factors of a good size."""
    inverse, letter = name.startswith("i"), x.dtype.char.lower()
    read = min(x.shape[axis], n // 2 + 1 if name == "irfft" else n)
    source = read, 2 if x.dtype.kind == "c" else 1
    target = n // 2 + 1 if name == "rfft" else n, 1 if name == "irfft" else 2
    scale = n**-0.5 if norm == "ortho" else 1 / n if inverse == (norm == "backward") else 1
    stack = [i for i in range(x.ndim) if i != axis % x.ndim]
    loop, item = SHORT_LINES[letter], np.dtype(letter).itemsize
    work = n * (n.bit_length() + 4) * item // 2

    rows = next(k for k in range(math.isqrt(n), 0, -1) if n % k == 0)
    columns, is_lonely = n // rows, n >= SHORTEST_LONG and x.size <= FEW_LINES * x.shape[axis]
    if n <= LONGEST_SHORT and not is_lonely:
        transform, workspace = _transform(n, source, target, inverse, scale, letter)
        return Problem(loop, stack, (transform, 0, 0), work, workspace, LANES)
    if rows < FEW_LINES or columns > LONGEST_SHORT:
        return None
    # A whole real line is read where it lies; all others become whole complex lines first.
    width = 1 if source == (n, 1) and target[1] == 2 and x.strides[axis] == 1 else 2
    first, room = _transform(rows, (rows, width), (rows, 2), inverse, 1, letter)
    second, more = _transform(columns, (columns, 2), (columns, 2), inverse, scale, letter)
    twist = _twist(rows, columns, inverse, letter)
    room = max(room, more)
    arguments = item, *source, *target, loop, first, twist, second, room
    return Problem(fourier.__pyx_capi__["long_lines"], stack, arguments, work, room + 4 * n * item)
