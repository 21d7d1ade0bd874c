"""`make fuzz`: random programs and junk arguments, for as long as asked.

Cases run in worker processes, so a crash or a hang is reported like any other finding, and the run
goes on. `--only KIND --first SEED --count 1` repeats one case.
"""

import argparse
import faulthandler
import importlib
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback

ROUND = 2000  # cases per process
MOST_SECONDS = 30  # of CPU, for one case
MOST_MEMORY = 4 << 30
INSTRUCTION_SETS = ("avx512", "avx2", "baseline")
MODULES = {"programs": "properties", "junk": "junk"}
SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")


def work(kind, seeds, folder, current, findings):
    faulthandler.enable()
    os.chdir(folder)
    os.environ.setdefault("RUNTIME_ISA", INSTRUCTION_SETS[seeds.start // ROUND % 3])
    module = importlib.import_module(MODULES[kind])
    if not SANITIZED:  # which reserves terabytes of addresses
        with open("/proc/self/statm") as sizes:
            limit = int(sizes.read().split()[0]) * resource.getpagesize() + MOST_MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    cases = [(seed, module.check, seed) for seed in seeds]
    if kind == "programs" and len(seeds) == ROUND:
        cases.append((seeds[-1], module.check_instruction_sets, seeds[:20]))
    for current.value, check, argument in cases:
        signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
        try:
            check(argument)
        except Exception:
            findings.value += 1
            print(f"FOUND {kind} {current.value}\n{traceback.format_exc(-6)}", flush=True)


def run(kind, seeds):
    """The number of findings among these seeds."""
    context = multiprocessing.get_context("spawn")
    current, findings = context.RawValue("q", 0), context.RawValue("q", 0)
    while seeds:
        current.value = -1
        with tempfile.TemporaryDirectory() as folder:
            worker = context.Process(target=work, args=(kind, seeds, folder, current, findings))
            worker.start()
            worker.join()
        if not worker.exitcode:
            break
        if current.value < 0:
            raise RuntimeError("the worker failed before its first case")
        how = "a hang" if worker.exitcode == -signal.SIGPROF else f"a crash ({worker.exitcode})"
        print(f"FOUND {kind} {current.value}: {how}", flush=True)
        findings.value += 1
        seeds = range(current.value + 1, seeds.stop)
    return findings.value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="start no round after this")
    parser.add_argument("--count", type=int, help="the cases of each kind, however long they take")
    parser.add_argument("--first", type=int, default=random.randrange(10**6) * ROUND, help="seed")
    parser.add_argument("--only", choices=list(MODULES))
    options = parser.parse_args()
    kinds = [options.only] if options.only else list(MODULES)
    end, done, findings = time.monotonic() + 60 * options.minutes, 0, 0
    while done < options.count if options.count else time.monotonic() < end:
        size = min(ROUND, options.count - done) if options.count else ROUND
        seeds = range(options.first + done, options.first + done + size)
        findings += sum(run(kind, seeds) for kind in kinds)
        done += size
        print(f"{done} {' and '.join(kinds)} from {options.first}: {findings} found", flush=True)
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
