"""Calls of every public function with arguments drawn blindly. Any may be refused, but properly."""

import contextlib
import inspect
import io
import math
import random
import warnings

import numpy as np

import runtime as rt

REFUSALS = (
    TypeError,
    ValueError,
    IndexError,
    ArithmeticError,
    MemoryError,
    RuntimeError,
    BufferError,
)
FAULTS = (RecursionError, NotImplementedError)

TENSORS = [
    "rt.asarray(1.5)", "rt.asarray(2)", "rt.zeros(0)", "rt.zeros((0, 3))",
    "rt.zeros((2, 0), 'int64')", "rt.arange(3.0)", "rt.arange(3)", "rt.asarray([-9, 2**62, 0])",
    "rt.eye(3)", "rt.ones((2, 3))", "rt.ones((3, 2), 'float32')[::-1].T",
    "rt.ones((2, 3, 3), 'float16')", "rt.ones(3, 'bfloat16')", "rt.asarray([True, False, True])",
    "rt.asarray([1j, math.nan, math.inf])", "rt.ones(3, 'uint8')", "rt.full((3, 3), math.nan)",
    "rt.ones((1,) * 32)", "rt.broadcast_to(rt.ones(1, 'int8'), (2, 3))",
    "rt.ones((3, 3)).requires_grad_()", "np.ones((2, 3))[:, ::-1]", "np.arange(3, dtype='>i4')",
]  # fmt: skip
OTHERS = [
    "None", "True", "0", "1", "-1", "2", "3", "-4", "70", "2**40", "-2**63", "2**64", "0.5", "-0.0",
    "1e308", "math.nan", "-math.inf", "1j", "''", "'junk'", "'ij->i'", "'cpu'", "b'x'", "...", "()",
    "(0,)", "(0, 0)", "(1, 0)", "(-1, -1)", "(2, 3)", "(2**40, 2**40)", "(None, 1)", "(1.5,)",
    "(1,) * 70", "[]", "[1, 2]", "[[1], [2, 3]]", "[rt.ones(3), rt.ones(2)]", "(rt.ones(3),)",
    "{}", "{'a': 1}", "{1}", "slice(None, None, 0)", "slice(2**70, None, -2**70)", "range(3)",
    "object()", "float", "rt.float32", "rt.int8", "rt.bool", "rt.Tensor", "np.float32(2)",
    "np.asarray(['a'])", "np.asarray([None])", "rt.Spec((None,))", "rt.sin", "rt.sum",
    "lambda *a, **k: None", "lambda *a: a", "iter([1])",
]  # fmt: skip

# What `object` gives every class, and what only NumPy calls.
_NOT_PUBLIC = set(dir(object)) - {"__eq__", "__lt__", "__format__", "__repr__"}
_NOT_PUBLIC |= {"__array_ufunc__", "__array_function__"}


def public_functions():
    """An expression for each. `rt.distributed` is left out, since it would start MPI."""
    spaces = ["rt", "rt.autograd", "rt.fft", "rt.linalg", "rt.nn", "rt.optim", "rt.random"]
    found = []
    for space in [*spaces, "rt.special", "rt.random.default_rng(0)"]:
        owner = eval(space)
        names = [name for name in getattr(owner, "__all__", dir(owner)) if name[0] != "_"]
        found += [f"{space}.{name}" for name in names if callable(getattr(owner, name))]
    methods = [name for name in dir(rt.Tensor) if name[:2] == "__" or name[0] != "_"]
    methods = [name for name in methods if callable(getattr(rt.Tensor, name))]
    found += [f"TENSOR.{name}" for name in methods if name not in _NOT_PUBLIC]
    methods = ["__call__", "decompose", "profile", "graphviz"]
    found += [f"rt.trace(rt.sin, rt.ones(3)).{name}" for name in methods]
    found.remove("rt.Program")  # only `trace` and `jit` make one
    return [*found, "rt.jit(rt.add)", "rt.jit(rt.sum, rt.Spec((None,)), 1)"]


FUNCTIONS = public_functions()


def _parameters(function):
    try:
        found = inspect.signature(eval(function)).parameters.values()
    except (TypeError, ValueError):
        return None
    return [p for p in found if p.kind is not p.VAR_KEYWORD]


def junk_call(seed):
    """The text of a call. It mostly fits the signature, so that it gets past the first check."""
    draw = random.Random(seed)
    function = FUNCTIONS[seed % len(FUNCTIONS)]
    function = function.replace("TENSOR", draw.choice([x for x in TENSORS if x[0] == "r"]))

    def value(tensors):
        return draw.choice(TENSORS if draw.random() < tensors else OTHERS)

    parameters, arguments = _parameters(function), []
    if parameters is None or draw.random() < 0.05:
        return f"{function}({', '.join(value(0.6) for _ in range(draw.randint(0, 3)))})"
    for p in parameters:
        if p.kind is p.VAR_POSITIONAL:
            arguments += [value(0.7) for _ in range(draw.randint(0, 3))]
        elif p.default is p.empty and p.kind is not p.KEYWORD_ONLY:
            arguments.append(value(0.5 if arguments else 0.7))
        elif p.kind is not p.POSITIONAL_ONLY and (p.default is p.empty or draw.random() < 0.35):
            arguments.append(f"{p.name}={value(0.1)}")
    return f"{function}({', '.join(arguments)})"


def check(seed):
    """It may write files, so run it in a folder of its own."""
    call, threads = junk_call(seed), rt.get_num_threads()
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            result = eval(call, {"rt": rt, "np": np, "math": math})
            if inspect.isfunction(result) or type(result).__name__ == "Jit":
                result = result(rt.ones(3))
            repr(result)
    except Exception as error:
        refused = isinstance(error, (*REFUSALS, OSError)) and not isinstance(error, FAULTS)
        if not refused and "has no __dlpack__" not in str(error):  # the standard's AttributeError
            raise AssertionError(f"{call}: {error!r}") from error
    finally:
        rt.set_num_threads(threads)
    assert rt.is_grad_enabled(), call
