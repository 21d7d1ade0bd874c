"""`python -m runtime.conformance [PLUGIN]`: exits with 1 if an op fails, 2 if none is checked."""

from __future__ import annotations

import argparse
import signal
import sys
from collections.abc import Sequence

from . import CHECKS, DEVICES, check, ops_of, table


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m runtime.conformance", description="Check ops.")
    parser.add_argument(
        "plugin",
        nargs="?",
        help="an installed plugin, 'builtin', a module or a .py file (default: all registered ops)",
    )
    parser.add_argument("--op", action="append", metavar="NAME", help="only this op (repeatable)")
    parser.add_argument(
        "--check",
        action="append",
        choices=CHECKS,
        metavar="NAME",
        help=f"only this check (repeatable): {', '.join(CHECKS)}",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the samples (default: 0)")
    parser.add_argument(
        "--device",
        choices=DEVICES,
        help="cpu: leave the GPU out; cuda: only compare it with the CPU (default: all there is)",
    )
    options = parser.parse_args(arguments)
    try:
        ops = ops_of(options.plugin)
    except LookupError as error:
        parser.error(str(error))
    if missing := set(options.op or ()) - {op.name for op in ops}:
        parser.error(f"{options.plugin or 'the registry'} has no op named {min(missing)!r}")
    chosen = [op for op in ops if not options.op or op.name in options.op]
    try:
        reports = [
            check(op, seed=options.seed, only=options.check, device=options.device) for op in chosen
        ]
    except (RuntimeError, ValueError) as error:
        parser.error(str(error))
    print(reports[0] if len(reports) == 1 else table(reports))
    return 0 if all(reports) else 1


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly when piped into `head`
    sys.exit(main())
