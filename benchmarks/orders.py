#!/usr/bin/env python3
"""The k-th derivative of a network along one direction, for k from 1 to 10.

    python orders.py

Ours is `rt.jet` under `rt.jit`. The peers are `jax.experimental.jet` under `jax.jit`, and PyTorch's
tape, nested k times. A library drops out once a first call takes it more than PATIENCE seconds.
"""

from __future__ import annotations

import multiprocessing
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from libraries import COMPILED, EAGER, Library
from workloads import network, network_inputs, slope, taylor

INPUTS = network_inputs([1, 32, 32, 32, 1], 1024, "float64")
PATIENCE = 10


def by_jet(lib: Library, order: int, x: Any, *weights: Any) -> Any:
    return taylor(lib, partial(network, lib.xp.tanh, weights), x, [1.0], order)[1][-1]


def by_tape(lib: Library, order: int, x: Any, *weights: Any) -> Any:
    x = lib.track(x)
    y = network(lib.xp.tanh, weights, x)
    for _ in range(order):
        y = slope(lib, y, x)[:, 0]
    return y


ENTRIES = {"runtime.jit": by_jet, "jax.jit": by_jet, "torch": by_tape}


def measure(name: str, order: int) -> tuple[float, float, np.ndarray]:
    """In a worker: the seconds of the first call and of a later one, and the result."""
    lib = (EAGER | COMPILED)[name]()
    arrays = [lib.array(array) for array in INPUTS(np.random.default_rng(0))]
    call = partial(lib.prepare(partial(ENTRIES[name], lib, order)), *arrays)
    start = time.perf_counter()
    result = lib.to_numpy(call())
    first = time.perf_counter() - start
    later = timeit.repeat(call, number=1, repeat=2 if first > 1 and name == "torch" else 20)
    return first, min(later), result


def main() -> None:
    spawn = multiprocessing.get_context("spawn")
    workers = {name: ProcessPoolExecutor(1, spawn) for name in ENTRIES}
    print("order" + "".join(f"{name + ' ms (first)':>28}" for name in ENTRIES))
    for order in range(1, 11):
        cells, results = [], []
        for name in ENTRIES:
            if name not in workers:
                cells.append("-")
                continue
            first, later, result = workers[name].submit(measure, name, order).result()
            results.append(result)
            agrees = np.linalg.norm(result - results[0]) <= 1e-8 * np.linalg.norm(result)
            cells.append(f"{later * 1e3:.2f} ({first * 1e3:.0f})" + " DIFFERS" * (not agrees))
            if first > PATIENCE:
                workers.pop(name).shutdown()
        print(f"{order:5}" + "".join(f"{cell:>28}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
