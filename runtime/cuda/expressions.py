"""An elementwise op's scalar expression, as a function for the GPU."""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Mapping
from typing import Any

from ..core.dtypes import DType, float64, int64, uint64
from ..core.kernels import Cast
from ..core.loop import Loop
from ..core.op import as_tuple
from .launches import ScalarFunction, fingerprint, words_of

C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned",
    "int64": "long long",
    "uint64": "unsigned long long",
    "float16": "rt_float16",
    "bfloat16": "rt_bfloat16",
    "float32": "float",
    "float64": "double",
    "complex64": "rt_complex64",
    "complex128": "rt_complex128",
}


def c_type(dtype: DType) -> str:
    return C_TYPES[dtype.name]


def no_kernel(op: Any, what: str) -> NotImplementedError:
    return NotImplementedError(
        f"{op.label} has no GPU kernel; give the op `cuda=`, {what}, or move its operands with "
        ".to_device('cpu')"
    )


def _expressions(op: Any, loop: Loop) -> tuple[str, ...]:
    """One per output. A loop of NumPy's borrows float64's, whose functions C++ overloads."""
    if isinstance(op.kernel, Cast) or op.arithmetic == "copy":
        return (f"rt_cast<{c_type(loop.outputs[0])}>(x)",)
    _, widest = op.kernel.signatures.get((float64,) * len(loop.inputs), (None, loop))
    found = loop.expression or op.devices.get("cuda") or widest.expression
    if found is None:
        raise no_kernel(op, "its scalar expression in C")
    texts = as_tuple(found)
    if len(texts) != len(loop.outputs) or not all(isinstance(text, str) for text in texts):
        raise TypeError(
            f"{op.label}: `cuda` must be a scalar expression in C for each of its "
            f"{len(loop.outputs)} output(s), and is {found!r:.60}"
        )
    return texts


def functions_for(op: Any, loop: Loop) -> list[ScalarFunction]:
    """The function that computes each output of a loop."""
    pairs = zip(_expressions(op, loop), loop.outputs)
    return [_function(op.name, op.label, text, loop.inputs, dtype) for text, dtype in pairs]


@functools.lru_cache(maxsize=4096)
def _function(
    op: str, label: str, expression: str, inputs: tuple[DType, ...], output: DType
) -> ScalarFunction:
    types = [c_type(dtype) for dtype in inputs]
    if set(inputs) == {int64, uint64} and output.kind == "b":
        types = ["rt_integer"] * len(inputs)
    operands = ["x", "y", "z", *[f"x{i}" for i in range(3, len(inputs))]]
    parameters = [f"const {each} {operand}" for each, operand in zip(types, operands)]
    can_fail, has_attributes = "rt_fail" in expression, "attributes" in expression
    parameters += ["int &status"] * can_fail + ["const double *attributes"] * has_attributes
    name = (
        f"op_{re.sub('[^A-Za-z0-9]', '_', op)}_{fingerprint(expression, parameters, output.name)}"
    )
    result = f"({c_type(output)})({expression.strip()})"
    lines = [
        f"RT_INLINE {c_type(output)} {name}({', '.join(parameters)}) {{",
        *[f"    typedef {types[-1]} T;"] * bool(re.search(r"\bT\b", expression)),
        f"    /* {name} */ return {f'rt_wrapped({result})' if output.kind == 'i' else result};",
        "}",
    ]
    signature = ", ".join(dtype.name for dtype in inputs)
    return ScalarFunction(
        name, "\n".join(lines), f"{label} for {signature}", can_fail, has_attributes
    )


def attribute_words(op: Any, attrs: Mapping[str, Any]) -> list[int]:
    """The attributes as doubles. They are arguments, so no value of a user's enters the source."""
    try:
        return words_of(struct.pack(f"{len(attrs)}d", *attrs.values()))
    except struct.error:
        raise TypeError(
            f"{op.label}: on the GPU its attributes must be real numbers, and are {attrs!r:.80}"
        ) from None
