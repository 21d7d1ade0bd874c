#!/usr/bin/env python3
"""The waits around a compiled step, beside JAX, and how time and memory grow with the job.

    python latency.py

Each wait is measured in a fresh process; the best of three counts. Exit status 0 means that every
target was met.
"""

from __future__ import annotations

import multiprocessing
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from libraries import COMPILED
from workloads import WORKLOADS, network_inputs

BURGERS = next(workload for workload in WORKLOADS if workload.name == "burgers")
IMPORTS = {
    "runtime": "import runtime as rt; rt.asarray([1.0]) + 1",
    "jax": "import jax.numpy as jnp; (jnp.asarray([1.0]) + 1).block_until_ready()",
}


def seconds(f: Callable[..., Any], *args: Any) -> float:
    start = time.perf_counter()
    f(*args)
    return time.perf_counter() - start


def in_new_process(f: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        return worker.submit(f, *args).result()


def burgers(name: str, spelling: str) -> tuple[Callable[..., Any], Callable[[int], list[Any]]]:
    """The compiled step, and its arguments for a number of points."""
    lib = COMPILED[name]()

    def arguments(points: int) -> list[Any]:
        arrays = network_inputs([2, *[20] * 8, 1], points)(np.random.default_rng(0))
        return [lib.array(array) for array in arrays]

    return lib.prepare(partial(BURGERS.spellings[spelling], lib)), arguments


def first_calls(name: str, spelling: str) -> tuple[float, float]:
    step, arguments = burgers(name, spelling)
    return seconds(step, *arguments(10_000)), seconds(step, *arguments(9_001))


def step_at(points: int) -> tuple[float, float]:
    """The seconds of a step, and the megabytes by which it raised the peak of memory."""
    step, arguments = burgers("runtime.jit", "tape")
    given = arguments(points)
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    best = min(seconds(step, *given) for _ in range(4))
    return best, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def first_call_of_chain(length: int) -> float:
    import runtime as rt

    def chain(x: Any, a: Any) -> Any:
        for _ in range(length // 3):
            x = rt.tanh(x * a + a)
        return x

    return seconds(rt.jit(chain), rt.ones(100), rt.ones(100))


def report(what: str, ours: float, peer: float, target: float) -> bool:
    times = f"jax {peer * 1e3:7.0f} ms  ours {ours * 1e3:5.0f} ms"
    print(f"{what:36} {times}  {peer / ours:5.1f}x of {target}x", flush=True)
    return peer / ours >= target


def main() -> int:
    def best(name: str, spelling: str) -> Any:
        return np.min([in_new_process(first_calls, name, spelling) for _ in range(3)], axis=0)

    met, peer = [], np.minimum(best("jax.jit", "forward"), best("jax.jit", "jet"))
    for spelling in ("tape", "forward", "jet"):
        ours = best("runtime.jit", spelling)
        met.append(report(f"first call, as {spelling}", ours[0], peer[0], 10))
        met.append(report(f"a new batch size, as {spelling}", ours[1], peer[1], 20))
    run = partial(subprocess.run, check=True)
    imports = [
        min(seconds(run, [sys.executable, "-c", code]) for _ in range(3))
        for code in IMPORTS.values()
    ]
    met.append(report("import and one op", *imports, 4))
    for points in (10_000, 100_000, 1_000_000):
        each, extra = in_new_process(step_at, points)
        print(
            f"{points:9,} points: {each / points * 1e9:.0f} ns a point, {extra:.0f} MB extra of 64"
        )
        met.append(extra < 64)
    for length in (1_000, 10_000, 100_000):
        each = in_new_process(first_call_of_chain, length) / length
        print(f"{length:9,} ops: the first call takes {each * 1e6:.0f} us an op")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
