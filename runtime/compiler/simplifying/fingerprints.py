"""Recognising that two polynomials are multiples of each other, however they were written.

A fingerprint is the polynomial's value at a fixed random point, modulo a large prime, divided by
its weight: the sum of the sizes of its coefficients. Different polynomials of degree d agree with a
chance of d in 2**89. Terms that cancel still weigh, so a + (b - b), which may be NaN, is not a.
"""

from __future__ import annotations

import functools
import hashlib

PRIME = 2**89 - 1

Fingerprint = tuple[int, float]  # the residue, and the weight


@functools.lru_cache(maxsize=4096)
def _residue(number: float) -> int:
    numerator, denominator = number.as_integer_ratio()
    return numerator * inverse(denominator) % PRIME


@functools.lru_cache(maxsize=4096)
def inverse(residue: int) -> int:
    return pow(residue, -1, PRIME) if residue % PRIME else 0


@functools.lru_cache(maxsize=16384)
def variable(index: int) -> Fingerprint:
    digest = hashlib.blake2b(index.to_bytes(8), digest_size=16).digest()
    return int.from_bytes(digest) % PRIME, 1.0


def scaled(a: Fingerprint, factor: float) -> Fingerprint:
    return a[0] if factor > 0 else PRIME - a[0], a[1] * abs(factor)


def product(a: Fingerprint, b: Fingerprint) -> Fingerprint:
    return a[0] * b[0] % PRIME, a[1] * b[1]


def quotient(a: Fingerprint, b: Fingerprint) -> Fingerprint:
    return a[0] * inverse(b[0]) % PRIME, a[1] / b[1]


def total(a: Fingerprint, b: Fingerprint) -> Fingerprint:
    weight = a[1] + b[1]
    residue = a[0] * _residue(a[1]) + b[0] * _residue(b[1])
    return residue * inverse(_residue(weight)) % PRIME, weight


def key(a: Fingerprint) -> int:
    """What all multiples of a polynomial have in common."""
    return min(a[0], PRIME - a[0])


def ratio(a: Fingerprint, b: Fingerprint) -> float:
    """a / b, for fingerprints with the same key."""
    return a[1] / b[1] if a[0] == b[0] else -a[1] / b[1]
