"""Arithmetic."""

from __future__ import annotations

import numpy as np

import runtime as rt
from runtime.plugin import NativeLibrary, Op, Selected, elementwise, hookimpl, ops_in, tensor_method

__all__ = [
    "add", "conj", "divide", "equal", "exp", "greater", "less", "logical_and", "logical_not",
    "logical_or", "multiply", "negative", "positive", "subtract", "tanh", "where",
]  # fmt: skip

_loops = NativeLibrary("runtime_plugins.native.arithmetic")
_logic = NativeLibrary("runtime_plugins.native.logic")
_exponential = NativeLibrary("runtime_plugins.native.exponential")

add = elementwise("add", [_loops.add, np.add], [1, 1], arithmetic="+")
subtract = elementwise("subtract", [_loops.subtract, np.subtract], [1, -1], arithmetic="-")
negative = elementwise("negative", [_loops.negative, np.negative], [-1], arithmetic="neg")
positive = elementwise("positive", np.positive, [1], arithmetic="copy")
multiply = elementwise(
    "multiply",
    [_loops.multiply, np.multiply],
    [lambda x, y, out: y, lambda x, y, out: x],
    arithmetic="*",
)
divide = elementwise(
    "divide",
    [_loops.divide, np.divide],
    [lambda x, y, out: 1 / y, lambda x, y, out: -out / y],
    promote=lambda x, y: (rt.float64,) * 2 if x.kind in "biu" and y.kind in "biu" else (x, y),
    arithmetic="/",
    domain=[(-2, 2), (0.5, 3)],
)
conj = elementwise("conj", np.conjugate)
equal = elementwise("equal", np.equal)
less = elementwise("less", np.less)
greater = elementwise("greater", np.greater)
logical_and = elementwise("logical_and", _logic.logical_and)
logical_or = elementwise("logical_or", _logic.logical_or)
logical_not = elementwise("logical_not", _logic.logical_not)
where = elementwise(
    "where",
    NativeLibrary("runtime_plugins.native.piecewise").where,
    [0, lambda c, x, y, out: Selected(c), lambda c, x, y, out: Selected(logical_not(c))],
)
exp = elementwise("exp", _exponential.exp, [lambda x, out: out])
tanh = elementwise("tanh", _exponential.tanh, [lambda x, out: sech2(x)])
sech2 = elementwise("sech2", _exponential.sech2, [lambda x, out: -2 * tanh(x) * out])
maximum = elementwise("maximum", np.maximum)
minimum = elementwise("minimum", np.minimum)

for _name, _op in {
    "add": add, "sub": subtract, "mul": multiply, "truediv": divide, "neg": negative,
    "pos": positive, "eq": equal, "lt": less, "gt": greater,
}.items():  # fmt: skip
    tensor_method(f"__{_name}__", _op)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
