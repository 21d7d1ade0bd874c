"""Linear algebra, FFTs, softmax and random numbers: python benchmarks/numerical_functions.py

Each cell has the microseconds of NumPy or SciPy, of ours, and of our value with its gradient. It is
marked where ours takes longer than theirs plus 10% plus 1 us.
"""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np
from array_functions import microseconds
from scipy import special

import runtime as rt

# m is a positive definite matrix, v one of its rows, and n its number of elements.
STATEMENTS = """
xp.linalg.solve(m, v); xp.linalg.inv(m); xp.linalg.det(m); xp.linalg.slogdet(m)[1]
xp.linalg.cholesky(m); xp.linalg.qr(m)[0]; xp.linalg.eigh(m)[1]; xp.linalg.eigvalsh(m)
xp.linalg.svd(m)[0]; xp.linalg.pinv(m); xp.linalg.matrix_power(m, 3); xp.linalg.trace(m)
xp.linalg.norm(m); xp.linalg.vector_norm(m, axis=1); xp.linalg.matrix_norm(m, ord=1)
xp.linalg.cross(m[:, :3], v[:3]); xp.dot(m, v); xp.vecdot(m, m); xp.tensordot(m, m, 1)
xp.outer(v, v); xp.kron(m, m[:2, :2]); xp.einsum('ij,ij->i', m, m); xp.einsum('ij,jk,k', m, m, v)
xp.fft.fft(m); xp.fft.rfft(m); xp.fft.irfft(m); xp.fft.fft2(m); xp.fft.fftshift(m)
special.softmax(m, 1); special.log_softmax(m, 1); special.logsumexp(m, 1)
rng.random(n, m.dtype); rng.standard_normal(n, m.dtype); rng.uniform(-1, 1, n); rng.normal(1, 2, n)
rng.integers(0, 1000, n); rng.permutation(n); rng.choice(v, n)
"""


def variables(xp: Any, side: int, dtype: str) -> dict[str, Any]:
    noise = np.random.default_rng(0).normal(size=(side, side))
    m = (noise @ noise.T / side**2 + np.eye(side)).astype(dtype)
    return {
        "xp": xp, "special": special if xp is np else rt.special, "rng": xp.random.default_rng(0),
        "m": xp.asarray(m), "v": xp.asarray(m[0]), "n": m.size,
    }  # fmt: skip


def cell(statement: str, side: int, dtype: str) -> str:
    theirs, ours = (microseconds(statement, variables(xp, side, dtype)) for xp in (np, rt))
    gradient = f"xp.grad(lambda m, v: xp.sum(xp.real({statement})), (0, 1))(m, v)"
    slope = (
        "" if "rng" in statement else f"{microseconds(gradient, variables(rt, side, dtype)):.1f}"
    )
    return f"{theirs:9.1f}{ours:9.1f}{'*' if ours > 1.1 * theirs + 1 else ' '}{slope:>9}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the statements that hold one of these")
    parser.add_argument("--dtype", default="float64")
    parser.add_argument("--sides", type=int, nargs="+", default=[4, 300])
    options = parser.parse_args()
    print(" " * 36, *[f"{f'{n} x {n}':>28}" for n in options.sides])
    for statement in STATEMENTS.strip().replace("\n", "; ").split("; "):
        if not options.words or any(word in statement for word in options.words):
            print(f"{statement:36}", *[cell(statement, n, options.dtype) for n in options.sides])


if __name__ == "__main__":
    main()
