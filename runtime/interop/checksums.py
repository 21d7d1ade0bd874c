"""The CRC-32 of an array, as `zlib.crc32` gives it, on all threads."""

from __future__ import annotations

import functools
import zlib
from typing import Any

import numpy as np

from ..core.threads import get_num_threads

PIECE_BYTES = 1 << 20
# Polynomials over GF(2) as zlib writes them, with the constant term in the highest bit.
MODULUS, ONE, ALL_TERMS = 0xEDB88320, 1 << 31, 0xFFFFFFFF


def checksum(array: Any) -> int:
    """Of a contiguous array. A CRC is linear, so it follows from those of the pieces."""
    data = array.reshape(-1).view(np.uint8)
    if data.size < 2 * PIECE_BYTES:
        return zlib.crc32(data)
    from concurrent.futures import ThreadPoolExecutor

    odd = data.size % PIECE_BYTES
    with ThreadPoolExecutor(get_num_threads()) as pool:
        pieces = pool.map(zlib.crc32, [data[:odd], *data[odd:].reshape(-1, PIECE_BYTES)])
        return functools.reduce(lambda total, piece: _product(total, _shift()) ^ piece, pieces)


@functools.cache
def _shift() -> int:
    """What a CRC is multiplied by when a piece follows. zlib inverts its state at both ends."""
    return zlib.crc32(bytes(PIECE_BYTES), ONE ^ ALL_TERMS) ^ ALL_TERMS


def _product(a: int, b: int) -> int:
    result = 0
    for power in range(32):
        result ^= b if a & (ONE >> power) else 0
        b = (b >> 1) ^ (MODULUS if b & 1 else 0)
    return result
