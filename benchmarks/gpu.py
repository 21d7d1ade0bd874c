#!/usr/bin/env python3
"""Time `runtime` on a GPU beside CuPy, PyTorch and JAX, and check that all agree on the result.

    python gpu.py [bandwidth] [eager] [training]

Each time is that of calls queued back to back, with one wait at the end. Peers run with their
defaults, under which JAX multiplies float32 matrices in TF32.
Exit status 0 means that every chosen target was met.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from compare import show
from libraries import COMPILED, EAGER, Library
from workloads import WORKLOADS, Workload, nth_derivative, one, uniform

ROUNDS = 5
ROUND_SECONDS = 0.1
COMPILE_SECONDS = 20  # after which a library tries no further spelling of a workload
LARGE = 1 << 27  # float32 elements, far more than any GPU's cache holds

EAGER_OPS = ["add-8", "broadcast-add", "tanh-4M", "sum-rows-4M", "remainder"]
MATMUL = one("matmul-1024", "eager", 1, uniform(*[(1024, 1024)] * 2), lambda lib, a, b: a @ b)

Result = tuple[float, np.ndarray]  # seconds per call, and all that a call returns


def synchronize(result: Any = None) -> None:
    """All libraries share one CUDA context, so this waits for whichever has queued work."""
    import cupy

    cupy.cuda.runtime.deviceSynchronize()


class OnDevice:
    """A namespace whose `asarray` makes its arrays on the GPU."""

    def __init__(self, xp: Any) -> None:
        vars(self).update(vars(xp), asarray=partial(xp.asarray, device="cuda"))


def ours(compiled: bool) -> Library:
    library = COMPILED["runtime.jit"]() if compiled else EAGER["runtime"]()
    library.xp = OnDevice(library.xp)
    library.array, library.wait = library.xp.asarray, synchronize
    library.to_numpy = lambda x: np.asarray(x.detach().to_device("cpu"))
    return library


def cupy_library() -> Library:
    import cupy

    conversions = {"array": cupy.asarray, "to_numpy": cupy.asnumpy}
    return Library(xp=cupy, prepare=lambda f: f, wait=synchronize, **conversions)


def torch_library() -> Library:
    library = EAGER["torch"]()
    library.xp = OnDevice(library.xp)
    library.array, library.wait = library.xp.asarray, synchronize
    library.to_numpy = lambda x: x.detach().cpu().numpy()
    return library


def jax_library() -> Library:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    library = COMPILED["jax.jit"]()
    library.array = partial(jax.device_put, device=jax.devices("cuda")[0])
    library.prepare, library.wait = jax.jit, jax.block_until_ready
    return library


def seconds_per_call(call: Callable[[], Any], wait: Callable[[Any], Any]) -> float:
    def timed(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            result = call()
        wait(result)
        return (time.perf_counter() - start) / calls

    timed(3)
    calls = max(3, int(ROUND_SECONDS / timed(10)))
    return min(timed(calls) for _ in range(ROUNDS))


def best(name: str, library: Library, workload: Workload) -> Result:
    """The library's fastest spelling. One that it lacks a transform for is left out."""
    arrays = [library.array(x) for x in workload.inputs(np.random.default_rng(0))]
    found, deadline = [], time.perf_counter() + COMPILE_SECONDS
    # Tape and Hessian spellings are the slowest to compile, and come last.
    for key in sorted(workload.spellings, key=lambda key: key in ("tape", "hessian")):
        if found and time.perf_counter() > deadline:
            print(f"    {name} {key}: left out, as compiling has taken {COMPILE_SECONDS} s")
            continue
        call = partial(library.prepare(partial(workload.spellings[key], library)), *arrays)
        try:
            result = call()
        except AttributeError:
            continue
        parts = result if isinstance(result, (list, tuple)) else [result]
        values = np.concatenate([library.to_numpy(part).ravel() for part in parts])
        found.append((seconds_per_call(call, library.wait), values))
    return min(found, key=lambda result: result[0])


def race(name: str, own: Result, peer: str, theirs: Result, target: float) -> bool:
    ratio = theirs[0] / own[0]
    agree = np.linalg.norm(own[1] - theirs[1]) <= 1e-2 * np.linalg.norm(theirs[1])
    line = f"{name:16} {peer:8} {show(theirs[0]):>10}  ours {show(own[0]):>10}  {ratio:.2f}x"
    print(f"{line} of {target}x" + ("" if agree else "  RESULTS DIFFER"), flush=True)
    return bool(agree) and ratio >= target


def bandwidth() -> Iterator[bool]:
    """A fused derivative reads and writes what a copy does, so their times compare directly."""
    import cupy

    library, points = ours(compiled=True), np.linspace(-3, 3, LARGE, dtype=np.float32)
    source, x = cupy.asarray(points), library.array(points)
    copy = seconds_per_call(partial(cupy.copyto, cupy.empty_like(source), source), synchronize)
    print(f"a copy moves {2 * points.nbytes / copy / 1e9:.0f} GB/s")
    third = partial(library.prepare(partial(nth_derivative("tanh", 3), library)), x)
    step = LARGE // 1024
    t = np.tanh(points[::step].astype(np.float64))
    own = seconds_per_call(third, synchronize), library.to_numpy(third()[::step])
    yield race("jit-tanh-d3", own, "copy", (copy, (1 - t * t) * (6 * t * t - 2)), 0.85)


def eager() -> Iterator[bool]:
    library, peer = ours(compiled=False), cupy_library()
    for workload in [*[w for w in WORKLOADS if w.name in EAGER_OPS], MATMUL]:
        own, theirs = best("ours", library, workload), best("cupy", peer, workload)
        yield race(workload.name, own, "cupy", theirs, 1)


def training() -> Iterator[bool]:
    library, peers = (
        ours(compiled=True),
        {"torch": (torch_library(), 3), "jax.jit": (jax_library(), 1)},
    )
    for workload in [w for w in WORKLOADS if w.group == "pinn"]:
        own = best("ours", library, workload)
        for name, (peer, target) in peers.items():
            yield race(workload.name, own, name, best(name, peer, workload), target)


def main() -> int:
    groups = {group.__name__: group for group in (bandwidth, eager, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chosen", nargs="*", help=f"of {', '.join(groups)}; default all")
    chosen = parser.parse_args().chosen or list(groups)
    if unknown := set(chosen) - set(groups):
        parser.error(f"there is no group {min(unknown)}")
    ours(compiled=False).array(0.0)  # without a GPU, this says what to install
    met = [ok for name in chosen for ok in groups[name]()]
    print(f"{sum(met)} of {len(met)} met their target")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
