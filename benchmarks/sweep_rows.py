"""One row of `sweep.py`, and how a library's worker process prepares and times it."""

from __future__ import annotations

import ast
import functools
import os
import tempfile
import timeit
import warnings
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from libraries import COMPILED, EAGER, Function, Library
from sweep_cases import Case

BATCH_SECONDS = 0.0005
DIGEST_ELEMENTS = 200
DIFFERENTIATED = ("x", "y", "z", "v", "u", "w", "a")
SHAPES = {8: (2, 4), 10_000: (100, 100), 4_000_000: (2000, 2000)}
SHORT_AXIS = 4
LARGEST_SIDE = {"linalg": 300, "products": 1000, "transforms": 1000}  # of `a`: their cost is cubic


@functools.cache
def names_in(source: str) -> frozenset[str]:
    nodes = ast.walk(ast.parse(source))
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name))


@functools.lru_cache(16)
def noise(name: str, size: int) -> np.ndarray:
    return np.random.default_rng(zlib.crc32(name.encode())).uniform(0.001, 0.999, size)


@dataclass(frozen=True)
class Row:
    case: Case
    gradient: bool
    compiled: bool
    dtype: str
    size: int
    layout: str  # contiguous, transposed, broadcast or short

    @property
    def job(self) -> str:
        """All that an eager peer's time depends on."""
        dtype = {"f": self.dtype, "i": "int32", "b": "bool"}[self.case.kind]
        direction = "gradient" if self.gradient else "forward"
        return f"{self.case.spellings[0]}  {direction} {dtype} {self.size} {self.layout}"

    def __str__(self) -> str:
        return f"{self.job} {'compiled' if self.compiled else 'eager'}"

    @property
    def shape(self) -> tuple[int, int]:
        short = self.size // SHORT_AXIS, SHORT_AXIS
        return short if self.layout == "short" else SHAPES[self.size]

    @property
    def side(self) -> int:
        return min(SHAPES[self.size][1], LARGEST_SIDE.get(self.case.group, self.size))

    def array(self, name: str) -> np.ndarray | None:
        """The variable of that name, as `sweep_cases` describes it."""
        (rows, columns), n = self.shape, self.size
        if name in ("x", "y", "z"):
            is_row = name == "y" and self.layout in ("broadcast", "short")
            low, high = self.case.domains["xyz".index(name)]
            x = (low + (high - low) * noise(name, n)).reshape(self.shape)
            x = x[0] if is_row else x.T if name == "x" and self.layout == "transposed" else x
            x = x > 0 if self.case.kind == "b" else x
            return x.astype({"f": self.dtype, "i": "int32", "b": "bool"}[self.case.kind], "C")
        if name == "a":
            m = noise(name, self.side**2).reshape(self.side, -1) - 0.5
            return (m @ m.T / self.side**1.5 + np.diag(np.linspace(0.5, 1.5, self.side))).astype(
                self.dtype
            )
        makers: dict[str, Function] = {
            "v": lambda: noise(name, n) + 0.5,
            "u": lambda: noise(name, n) + 0.5,
            "w": lambda: noise(name, columns) + 0.5,
            "p": lambda: noise(name, n).reshape(self.shape),
            "line": lambda: np.sort(noise(name, columns)) + 0.5,
            "zero": lambda: np.zeros(n),
            "b": lambda: noise(name, n).reshape(self.shape) < 0.5,
            "mask": lambda: noise(name, n) < 0.5,
            "order": lambda: noise(name, n).reshape(self.shape).argsort(),
            "i": lambda: (noise(name, n) * n).astype(int),
            "r": lambda: (noise(name, rows) * rows).astype(int),
            "c": lambda: (noise(name, rows) * columns).astype(int),
            "count": lambda: np.array(0),
            "key": lambda: np.array([0, 1], "uint32"),
        }
        found = makers[name]() if name in makers else None
        return found.astype(self.dtype) if found is not None and found.dtype == float else found


def _adam(xp: Any, x: Any, g: Any, mean: Any, square: Any, count: Any) -> Any:
    mean, square, count = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g, count + 1
    first, second = [(1 - beta**count).astype(x.dtype) for beta in (0.9, 0.999)]
    return x - 0.1 / first * mean / (xp.sqrt(square / second) + 1e-8), mean, square, count


def _sgd(x: Any, g: Any, velocity: Any, count: Any) -> Any:
    velocity = 0.9 * velocity + g
    return x - 0.1 * velocity, velocity, count + 1


def _put(x: np.ndarray, *args: Any) -> np.ndarray:
    np.put_along_axis(x := x.copy(), *args)
    return x


def _vocabulary(name: str) -> tuple[list[Any], dict[str, Any]]:
    """The modules in which a library's functions are looked up, and what it has besides."""
    if name == "runtime":
        from scipy import special

        import runtime as rt
        from runtime.plugin import elementwise

        adam, sgd = rt.optim.adam(0.1), rt.optim.sgd(0.1, 0.9)
        return [rt, rt.special, rt.nn], {
            "rng": rt.random.default_rng(0),
            "erfcx": elementwise("erfcx", special.erfcx, [lambda x, y: 2 * x * y - 2 / np.pi**0.5]),
            "adam_step": lambda x, g, m, s, k: adam.step(
                x, g, {"mean": m, "mean_square": s, "step": k}
            ),
            "sgd_step": lambda x, g, m, k: sgd.step(x, g, {"velocity": m, "step": k}),
        }
    if name == "numpy":
        from scipy import special

        steps = {"adam_step": functools.partial(_adam, np), "sgd_step": _sgd}
        return [np, special], {"rng": np.random.default_rng(0), "put_along_axis": _put, **steps}
    if name == "jax":
        import jax.scipy.special

        steps = {"adam_step": functools.partial(_adam, jax.numpy), "sgd_step": _sgd}
        return [jax.numpy, jax.nn, jax.scipy.special, jax.lax, jax], steps
    import torch

    def stepper(kind: Any, **settings: Any) -> Function:
        optimizer = functools.lru_cache(32)(lambda x: kind([x], 0.1, fused=True, **settings))

        def step(x: Any, g: Any, *_: Any) -> Any:
            x.grad = g
            optimizer(x).step()
            return x

        return step

    return [torch.func, torch.nn.functional, torch, torch.special], {
        "adam_step": stepper(torch.optim.Adam),
        "sgd_step": stepper(torch.optim.SGD, momentum=0.9),
    }


class Worker:
    """One library in one mode, in a process of its own."""

    def __init__(self, name: str) -> None:
        warnings.simplefilter("ignore")
        self.library: Library = (EAGER | COMPILED)[name]()
        self.modules, self.extras = _vocabulary(name.partition(".")[0])
        self.folder = tempfile.TemporaryDirectory()

    def function(self, row: Row, source: str, parameters: list[str]) -> Function:
        (rows, columns), names = row.shape, names_in(source)
        space = {n: getattr(m, n) for m in self.modules[::-1] for n in names if hasattr(m, n)}
        space |= self.extras | {
            "n": row.size, "rows": rows, "columns": columns, "min_side": min(row.shape),
            "dtype": getattr(self.library.xp, row.dtype), "to_numpy": self.library.to_numpy,
            "path": os.path.join(self.folder.name, "saved.npy"),
        }  # fmt: skip
        *before, result = ["x = x.T"] * (row.layout == "transposed") + source.split("; ")
        exec(f"def f({', '.join(parameters)}): {'; '.join([*before, f'return {result}'])}", space)
        return space["f"]

    def bound(self, row: Row, source: str) -> tuple[Function, int]:
        """The call to time, and the bytes that it is given."""
        names = sorted(names_in(source))
        arrays = {name: x for name in names if (x := row.array(name)) is not None}
        f, args = self.function(row, source, list(arrays)), map(self.library.array, arrays.values())
        given, operands = sum(x.nbytes for x in arrays.values()), list(args)
        if row.gradient:
            y = self.library.to_numpy(leaves(f(*operands))[0])
            weights = noise("weights", y.size).reshape(y.shape).astype(y.real.dtype)
            wanted = tuple(i for i, name in enumerate(arrays, 1) if name in DIFFERENTIATED)
            f = self.library.grad(weighted(self.library.xp, f, y.dtype.kind == "c"), wanted)
            operands, given = [self.library.array(weights), *operands], given + weights.nbytes
        return functools.partial(self.library.prepare(f), *operands), given

    def digest(self, row: Row, result: Any) -> tuple[list[float], int]:
        """The shape and some elements of a result, and its bytes."""
        parts = [self.library.to_numpy(x) for x in leaves(result)]
        numbers: list[float] = []
        for x in parts if row.gradient else parts[:1]:
            some = x.flat[np.linspace(0, x.size - 1, min(x.size, DIGEST_ELEMENTS)).astype(int)]
            some = (some.real + some.imag).astype(float) if x.dtype.kind == "c" else some
            numbers += [*x.shape, *([] if row.case.group == "random" else some.tolist())]
        return numbers, sum(x.nbytes for x in parts)


def leaves(result: Any) -> list[Any]:
    if isinstance(result, (tuple, list, dict)):
        parts = result.values() if isinstance(result, dict) else result
        return [leaf for part in parts for leaf in leaves(part)]
    return [result]


def weighted(xp: Any, f: Function, is_complex: bool) -> Function:
    """A scalar loss. A plain sum would give every op the same cotangent, which hides its cost."""

    def loss(weights: Any, *operands: Any) -> Any:
        y = f(*operands)
        y = y[0] if isinstance(y, (tuple, list)) else y
        return xp.sum((xp.real(y) if is_complex else y) * weights)

    return loss


def agree(found: list[float], wanted: list[float], dtype: str) -> bool:
    if len(found) != len(wanted):
        return False
    tolerance = 1e-3 if dtype == "float32" else 1e-6
    scale = np.median(np.abs(np.nan_to_num(wanted))) if wanted else 0
    return bool(np.allclose(found, wanted, tolerance, tolerance * max(scale, 0.1), equal_nan=True))


worker = functools.cache(Worker)
_calls: dict[Row, Function] = {}


def prepare(name: str, wanted: dict[Row, list[float] | None]) -> dict[Row, Any]:
    """In a worker: get rows ready. For each, the digest and bytes moved, or why it cannot run.

    A peer is given our digest, and takes the first spelling that agrees with it.
    """
    _calls.clear()
    outcomes: dict[Row, Any] = {}
    for row, digest in wanted.items():
        for source in row.case.spellings[: 1 if digest is None else None]:
            try:
                call, read = worker(name).bound(row, source)
                found, written = worker(name).digest(row, call())
            except Exception as error:  # a peer may lack an op or a transform
                outcomes.setdefault(row, f"cannot run: {error!r:.100}")
                continue
            if digest is None or agree(found, digest, row.dtype):
                _calls[row], outcomes[row] = call, (found, read + written)
                break
            outcomes[row] = "differs"
    return outcomes


def time_rows(rows: list[Row]) -> list[float]:
    """In a worker: seconds per call, the best of a few short batches."""
    times = []
    for row in rows:
        timer = timeit.Timer(_calls[row])
        once = timer.timeit(1)
        once = timer.timeit(1) if once < 50 * BATCH_SECONDS else once
        calls = int(BATCH_SECONDS / once)
        times.append(min(once, *[t / calls for t in timer.repeat(4, calls)]) if calls else once)
    return times
