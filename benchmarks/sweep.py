#!/usr/bin/env python3
"""Time every op beside NumPy or SciPy, PyTorch and JAX, and list the rows from worst to best.

    python sweep.py [PATTERN ...] [--sample SECONDS] [--seed N] [--cache FILE] [--show N]

A row is a case of `sweep_cases.py`, forward or gradient, eager or compiled, in one dtype, size and
layout. It is chosen if its group and name match every pattern, as in `sweep.py tanh 'float32 8 '`.
Its ratio is the best peer's time over ours; for compiled rows, `jax.jit` takes eager JAX's place.
All rows take hours, so `--sample` takes them in a seeded random order until the time is up.
Exit status 0 means that every row ran, and agreed with a peer where one could run it.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import json
import math
import multiprocessing
import os
import random
import re
import statistics
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from compare import show
from sweep_cases import Case, all_cases
from sweep_rows import DIFFERENTIATED, SHAPES, Row, leaves, names_in, prepare, time_rows, worker

ROUNDS = 3
ROWS_AT_ONCE = 16
SETTLE_SECONDS = 0.02  # lets the last library's threads stop spinning
FAR_BEHIND = 3  # a peer that is this much slower than the best in one round runs no more rounds
LONG_CALL = 0.1  # seconds; such a call averages the noise, and is timed once
LOWEST_RATIO = 0.8
LARGE_BYTES = 8_000_000
BLAS_BOUND = re.compile(r"^(matmul|inner|tensordot|addmm)")


@dataclass
class Result:
    row: Row
    moved: int  # bytes read and written
    ours: float = math.inf
    peers: dict[str, float] = field(default_factory=dict)
    differing: list[str] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return min(self.peers.values()) / self.ours

    @property
    def misses_numpy(self) -> bool:
        return not self.row.compiled and self.ours > 1.1 * self.peers.get("numpy", math.inf) + 1e-6

    def is_due(self, name: str) -> bool:
        """Whether another round of this library could change what is reported."""
        seconds = self.ours if name.startswith("runtime") else self.peers.get(name, math.inf)
        if seconds == math.inf:
            return True
        best = min(self.peers.values(), default=seconds)
        return seconds < LONG_CALL and (seconds == self.ours or seconds <= FAR_BEHIND * best)

    def share_of_limit(self) -> str:
        """For a large row that takes about as long as memory or BLAS alone would."""
        if self.moved < LARGE_BYTES:
            return ""
        name, limit = "memory", copy_seconds(1 << self.moved.bit_length()) * self.moved
        if BLAS_BOUND.match(self.row.job):
            products = (2 if self.row.compiled else 3) if self.row.gradient else 1
            name, limit = "BLAS", products * product_seconds(self.row.side, self.row.dtype)
        return f"{limit / self.ours:.2f} of {name}" if 0.5 < limit / self.ours < 2 else ""

    def __str__(self) -> str:
        best = min(self.peers, key=self.peers.__getitem__)
        times = f"{show(self.ours):>10} {show(self.peers[best]):>10} {best:8}"
        return f"{self.ratio:6.2f}x {times} {self.row}  {self.share_of_limit()}".rstrip()


@functools.cache
def copy_seconds(moved: int) -> float:
    """Seconds per byte read or written, when all cores copy between buffers of that total size."""
    cores = os.cpu_count() or 1
    source, target = np.ones((2, cores, moved // 2 // cores + 1), "uint8")
    with ThreadPoolExecutor(cores) as pool:
        timer = timeit.Timer(lambda: list(pool.map(np.copyto, target, source)))
        return min(timer.repeat(7, 1)) / moved


@functools.cache
def product_seconds(side: int, dtype: str) -> float:
    a, b, out = np.ones((3, side, side), dtype)
    return min(timeit.repeat(lambda: np.matmul(a, b, out), repeat=7, number=1))


def has_gradient(case: Case) -> bool:
    if not case.may_differentiate or not names_in(case.spellings[0]) & set(DIFFERENTIATED):
        return False
    row = Row(case, False, False, "float64", min(SHAPES), "contiguous")
    call, _ = worker("runtime").bound(row, case.spellings[0])
    return leaves(call())[0].dtype.kind in "fc" and not case.spellings[0].startswith("nextafter")


def rows_of(case: Case) -> Iterator[Row]:
    names = names_in(case.spellings[0])
    layouts = ["contiguous", *["transposed"] * ("x" in names), *["broadcast"] * ("y" in names)]
    # To an elementwise op of one operand, a short axis is no different from a long one.
    layouts += ["short"] * ("x" in names and (case.group != "elementwise" or "y" in names))
    for choice in itertools.product(
        (False, True)[: 1 + has_gradient(case)],
        (False, True)[: 1 + case.compiles],
        ("float32", "float64")[: 1 + (case.kind == "f")],
        SHAPES,
        layouts,
    ):
        yield Row(case, *choice)


def libraries_of(row: Row) -> list[str]:
    """Ours, and then the peers."""
    mode = ".jit" * row.compiled
    return [f"runtime{mode}", *["numpy"] * (not row.gradient), "torch", f"jax{mode}"]


class Race:
    """A worker process for each library. `known` holds peers' times from earlier runs."""

    def __init__(self, peers: list[str], known: dict[str, float], verbose: bool) -> None:
        spawn = multiprocessing.get_context("spawn")
        self.pool = functools.cache(lambda name: ProcessPoolExecutor(1, spawn))
        self.peers, self.known, self.verbose = peers, known, verbose
        self.faults: list[str] = []

    def ask(self, name: str, job: Callable[..., Any], *args: Any) -> Any:
        return self.pool(name).submit(job, *args).result()

    def prepared(self, rows: list[Row]) -> dict[str, list[Result]]:
        """For each library, the results that it is ready to be timed for."""
        ready: dict[str, list[Result]] = {}
        digests = {}
        for name in ("runtime", "runtime.jit"):
            wanted = {row: None for row in rows if name in libraries_of(row)}
            for row, outcome in self.ask(name, prepare, name, wanted).items():
                if isinstance(outcome, str):
                    self.faults.append(f"{row}: {outcome}")
                else:
                    digests[row] = outcome[0]
                    ready.setdefault(name, []).append(Result(row, outcome[1]))
        results = {result.row: result for each in ready.values() for result in each}
        for name in self.peers:
            theirs = [row for row in results if name in libraries_of(row)]
            wanted = {row: digests[row] for row in theirs if f"{name} {row.job}" not in self.known}
            for row, outcome in (self.ask(name, prepare, name, wanted) if wanted else {}).items():
                if not isinstance(outcome, str):
                    ready.setdefault(name, []).append(results[row])
                elif outcome == "differs":
                    results[row].differing.append(name)
                else:
                    self.known[f"{name} {row.job}"] = math.inf
                if isinstance(outcome, str) and self.verbose:
                    print(f"{row}: {name} {outcome}")
            for row in theirs:
                if self.known.get(f"{name} {row.job}", math.inf) < math.inf:
                    results[row].peers[name] = self.known[f"{name} {row.job}"]
        return ready

    def run(self, rows: list[Row]) -> list[Result]:
        ready = self.prepared(rows)
        results = ready.get("runtime", []) + ready.get("runtime.jit", [])
        for _, name in itertools.product(range(ROUNDS), ready):
            due = [result for result in ready[name] if result.is_due(name)]
            time.sleep(SETTLE_SECONDS if due else 0)
            for result, seconds in zip(due, self.ask(name, time_rows, [r.row for r in due])):
                if name.startswith("runtime"):
                    result.ours = min(result.ours, seconds)
                else:
                    seconds = min(result.peers.get(name, seconds), seconds)
                    result.peers[name] = self.known[f"{name} {result.row.job}"] = seconds
        self.faults += [
            f"{r.row}: RESULTS DIFFER from {r.differing}"
            for r in results
            if r.differing and not r.peers
        ]
        return [result for result in results if result.peers]


def summarize(label: str, results: list[Result]) -> None:
    mean = statistics.geometric_mean(r.ratio for r in results)
    low, missed = sum(r.ratio < LOWEST_RATIO for r in results), sum(r.misses_numpy for r in results)
    print(f"{label:14}{len(results):6}{mean:15.2f}x{low:12}{missed:18}")


def report(results: list[Result], shown: int) -> None:
    results = sorted(results, key=lambda result: result.ratio)
    print(f"{'ratio':>7} {'ours':>10} {'best peer':>10}", *results[:shown], sep="\n")
    print("\nSlower than NumPy by more than 10% plus 1 us:")
    for result in [result for result in results if result.misses_numpy][:shown]:
        print(f"        {show(result.ours):>10} {show(result.peers['numpy']):>10} {result.row}")
    print(f"\n{'':14}  rows  geometric mean  under {LOWEST_RATIO}x  over NumPy's bound")
    groupings: list[Callable[[Row], str]] = [
        lambda row: row.case.group,
        lambda row: f"{'jit' if row.compiled else 'eager'} {'grad' if row.gradient else 'value'}",
        lambda row: f"{row.size:9,}",
        lambda row: row.layout,
        lambda row: "all",
    ]
    for label_of in groupings:
        for label in sorted({label_of(result.row) for result in results}):
            summarize(label, [result for result in results if label_of(result.row) == label])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="regular expressions that a row must all match")
    parser.add_argument("--sample", type=float, default=math.inf, metavar="SECONDS")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", default="numpy,torch,jax,jax.jit")
    parser.add_argument("--cache", type=Path, help="a file in which peers' times are kept")
    parser.add_argument("--show", type=int, default=40, help="how many of the worst rows to list")
    parser.add_argument("--verbose", action="store_true", help="tell what peers cannot run")
    args = parser.parse_args()
    end = time.monotonic() + args.sample
    rows = [row for case in all_cases() for row in rows_of(case)]
    rows = [r for r in rows if all(re.search(p, f"{r.case.group} {r}") for p in args.patterns)]
    random.Random(args.seed).shuffle(rows)
    cached = args.cache is not None and args.cache.exists()
    known = json.loads(args.cache.read_text()) if cached else {}
    race = Race(args.peers.split(","), known, args.verbose)
    results: list[Result] = []
    for start in range(0, len(rows), ROWS_AT_ONCE):
        results += race.run(rows[start : start + ROWS_AT_ONCE])
        if args.cache is not None:
            args.cache.write_text(json.dumps(race.known))
        print(f"{len(results)} rows", end="\r", file=sys.stderr, flush=True)
        if time.monotonic() > end:
            break
    report(results, args.show)
    print(f"\nTimed {len(results)} of {len(rows)} rows.", *race.faults, sep="\n")
    return 1 if race.faults or not results else 0


if __name__ == "__main__":
    sys.exit(main())
