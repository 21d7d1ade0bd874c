"""The device "cuda": generated kernels, launched through CuPy.

A program's way is `stages` (what runs where), `grouping` (what shares a kernel), `nests` and
`products` (source and arguments), `linking` (memory), `machine` (launches). An eager op is a
program of one op. Only `driver` calls CuPy, so all up to `linking` works without it.
"""

from . import dlpack
from .driver import connect
from .eager import plan
from .moves import plan_move
from .programs import schedule, source

__all__ = ["connect", "dlpack", "plan", "plan_move", "schedule", "source"]
