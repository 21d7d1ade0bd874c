"""A small tensor runtime that differentiates to any order."""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from . import conformance, distributed, fft, linalg, optim
    from .documented import *

from runtime_plugins.arithmetic import *
from runtime_plugins.comparison import *
from runtime_plugins.complexes import *
from runtime_plugins.contracting import *
from runtime_plugins.creation import *
from runtime_plugins.datatypes import *
from runtime_plugins.devices import *
from runtime_plugins.diagonals import *
from runtime_plugins.einsum import *
from runtime_plugins.exponential import *
from runtime_plugins.gathering import *
from runtime_plugins.hyperbolic import *
from runtime_plugins.indexing import *
from runtime_plugins.interpolation import *
from runtime_plugins.joining import *
from runtime_plugins.logic import *
from runtime_plugins.piecewise import *
from runtime_plugins.powers import *
from runtime_plugins.products import *
from runtime_plugins.ranges import *
from runtime_plugins.rearranging import *
from runtime_plugins.reductions import *
from runtime_plugins.rounding import *
from runtime_plugins.scans import *
from runtime_plugins.searching import *
from runtime_plugins.segments import *
from runtime_plugins.sets import *
from runtime_plugins.shaping import *
from runtime_plugins.sinc import *
from runtime_plugins.softmax import logcumsumexp, logsumexp
from runtime_plugins.sorting import *
from runtime_plugins.statistics import *
from runtime_plugins.trigonometric import *

from . import autograd, nn, random, special
from .autodiff.batching import vmap
from .autodiff.jacobians import hessian, jacfwd, jacobian, jacrev
from .autodiff.laplacian import laplacian
from .autodiff.taylor import jet
from .autodiff.transforms import grad, jvp, stop_gradient, value_and_grad, vjp
from .compiler import eager_rules as _eager_rules
from .compiler.jit import jit
from .compiler.program import Program, trace
from .core.dtypes import (
    DType,
    bfloat16,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from .core.dtypes import bool_ as bool
from .core.grad_mode import enable_grad, is_grad_enabled, no_grad
from .core.layout import Spec
from .core.memory import empty_cache
from .core.tensor import Tensor
from .core.threads import get_num_threads, set_num_threads
from .debugging import detect_nans
from .interop import from_dlpack, load, save
from .plugin.headers import get_include
from .plugin.registry import load_builtins as _load_builtins
from .plugin.registry import ops

_load_builtins()

__version__ = "0.1.0"

# Imported on first use, to start quickly.
_LAZY = ("conformance", "distributed", "fft", "linalg", "optim")
_SPELLINGS = {
    "bool_": "bool",
    "cat": "concat",
    "clamp": "clip",
    "from_numpy": "asarray",
    "manual_seed": "random.default_rng(seed)",
    "ndarray": "Tensor",
    "norm": "linalg.norm",
    "rand": "random.default_rng().uniform",
    "randn": "random.default_rng().normal",
    "tensor": "asarray",
}

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _LAZY:
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module 'runtime' has no attribute {name!r}{_advice(name)}")

    def _advice(name: str) -> str:
        """Where to find what other libraries keep at their top level."""
        if name in _SPELLINGS:
            return f"; use rt.{_SPELLINGS[name]}"
        home = next((each for each in (special, nn) if name in vars(each)), None)
        return "" if home is None else f"; use rt.{home.__name__.partition('.')[2]}.{name}"

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})
