"""Optimisers over pytrees, their schedules, and the bridge to `scipy.optimize`.

A lower-case optimiser is a pure function. Its namesake in capitals updates leaves of the tape in
place, as in PyTorch.
"""

from .bridge import for_scipy
from .clipping import clip_by_global_norm, clip_by_value, global_norm
from .first_order import Optimizer, adam, adamw, sgd
from .flat import ravel
from .in_place import LBFGS, SGD, Adam, AdamW
from .quasi_newton import Result, lbfgs
from .schedules import cosine_decay, exponential_decay, linear_decay, piecewise_constant, warmup

__all__ = [
    "LBFGS", "SGD", "Adam", "AdamW", "Optimizer", "Result", "adam", "adamw", "clip_by_global_norm",
    "clip_by_value", "cosine_decay", "exponential_decay", "for_scipy", "global_norm", "lbfgs",
    "linear_decay", "piecewise_constant", "ravel", "sgd", "warmup",
]  # fmt: skip
