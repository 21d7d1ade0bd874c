"""The functions that are not elementwise, beside NumPy's: python benchmarks/array_functions.py

A row is marked where it takes longer than NumPy's time plus 10% plus 1 us. With --gradient,
our time is that of a value and its gradient, and no row is marked.
"""

from __future__ import annotations

import argparse
import functools
import timeit
from typing import Any

import numpy as np

import runtime as rt

# v is a vector, m a square matrix, i a vector of indices into v, r one into m, and b a mask of v.
STATEMENTS = """
v[3]; m[1:, ::2]; m[1, 2]; m[:, None]; v[i]; m[r]; m[:, r]; m[r, r]; v[b]
v[3] = 1.0; v[2:5] = 0.0; m[1] = m[2]; v[i] = v; m[r, r] = 1.0; v[b] = 0.0
m.reshape(-1); m.T; xp.moveaxis(m, 0, 1); xp.expand_dims(v, 0); xp.flip(m); xp.diagonal(m)
xp.asarray([1.0, 2.0]); xp.zeros(n); xp.ones(n); xp.full_like(v, 2.0); xp.arange(n); xp.eye(side)
xp.linspace(0, 1, n); m.astype('float32'); xp.tril(m); xp.diag(m[0]); xp.roll(v, 2); xp.tile(v, 2)
xp.repeat(v, 2); xp.pad(m, 1); xp.pad(m, 1, 'edge'); xp.concatenate([m, m], 1); xp.stack([v, v])
xp.split(v, 2); xp.take(m, r, 1); xp.take_along_axis(m, order, 1); xp.take_along_axis(m, order, 0)
xp.bincount(i); xp.bincount(i, v); v.sum(); m.sum(0); m.mean(1); m.max(1); v.prod(); v.var()
m.std(0); b.any(); b.all(); xp.count_nonzero(b); v.cumsum(); m.cumsum(0); m.cumprod(1); xp.diff(v)
v.argmax(); m.argmin(0); xp.sort(v); xp.argsort(v); xp.argsort(v, stable=True); xp.median(v)
xp.searchsorted(line, v); xp.nonzero(b); xp.unique(i); xp.isin(i, r)
"""


@functools.cache
def data(side: int, dtype: str) -> dict[str, Any]:
    rng, n = np.random.default_rng(0), side * side
    m = rng.uniform(0.5, 1.6, (side, side)).astype(dtype)
    return {
        "m": m, "v": m.ravel(), "line": np.sort(m[0]), "order": m.argsort(), "b": m.ravel() > 1,
        "i": rng.integers(0, n, n), "r": rng.integers(0, side, side),
    }  # fmt: skip


def variables(xp: Any, side: int, dtype: str) -> dict[str, Any]:
    arrays = {name: xp.array(x) for name, x in data(side, dtype).items()}
    return {"xp": xp, "n": side * side, "side": side, **arrays}


def microseconds(statement: str, names: dict[str, Any]) -> float:
    timer = timeit.Timer(statement, globals=names)
    count = max(int(0.003 / min(timer.repeat(3, 1))), 1)
    return 1e6 * min(timer.repeat(3, count)) / count


def with_gradient(statement: str) -> str | None:
    """What differentiates the sum of an expression by v or m, if it has a derivative."""
    names = variables(rt, 4, "float64")
    name = "v" if "v" in compile(statement, "", "exec").co_names else "m"
    result = (
        None
        if " = " in statement
        else eval(statement, names | {name: names[name].requires_grad_()})
    )
    if not getattr(result, "requires_grad", False):
        return None
    return f"xp.value_and_grad(lambda {name}: ({statement}).sum())({name})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the statements that hold one of these")
    parser.add_argument("--dtype", default="float64")
    parser.add_argument("--sides", type=int, nargs="+", default=[4, 1000])
    parser.add_argument("--gradient", action="store_true")
    options = parser.parse_args()
    print(f"{'us, NumPy and ours':36}", *[f"{f'{n * n} elements':>22}" for n in options.sides])
    for statement in STATEMENTS.strip().replace("\n", "; ").split("; "):
        if options.words and not any(word in statement for word in options.words):
            continue
        own = with_gradient(statement) if options.gradient else statement
        if own is None:
            continue
        cells = []
        for side in options.sides:
            theirs = microseconds(statement, variables(np, side, options.dtype))
            ours = microseconds(own, variables(rt, side, options.dtype))
            slow = ours > 1.1 * theirs + 1 and not options.gradient
            cells.append(f"{theirs:10.2f}{ours:10.2f} {'*' if slow else ' '}")
        print(f"{statement:36}", *cells)


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main()
