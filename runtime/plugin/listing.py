"""What an op runs on, as its record tells."""

from __future__ import annotations

from ..core.dispatch import Op
from ..core.dtypes import ALL, COMPLEXES, FLOATS, INTEGERS, DType
from ..core.functions import Function
from ..core.kernels import Elementwise, Reduce

GROUPS = {"any": ALL, "integers": INTEGERS, "floats": FLOATS, "complexes": COMPLEXES}


def dtypes_of(op: Op) -> tuple[DType, ...]:
    """The dtypes that the op has kernels for or declares; all, if it does not restrict them."""
    if isinstance(op.kernel, Reduce) and op.dtypes is None:
        return dtypes_of(op.kernel.combine)
    if not isinstance(op.kernel, Elementwise):
        return op.dtypes or ALL
    found = {max(inputs, key=ALL.index) for inputs in op.kernel.signatures}
    return tuple(d for d in ALL if d in found or (op.otherwise is not None and d in COMPLEXES))


def devices_of(op: Op) -> tuple[str, ...]:
    """Where the op runs. A composite runs wherever the ops that it is made of do."""
    portable = op.function is not None or _is_portable(op)
    return tuple(dict.fromkeys(["cpu", *["cuda"] * portable, *op.devices]))


def _is_portable(op: Op) -> bool:
    """Whether another device can build the kernel from its form alone."""
    if isinstance(op.kernel, Reduce):
        return "cuda" in devices_of(op.kernel.combine)
    if type(op.kernel) is Elementwise:
        return op.arithmetic == "copy" or any(
            loop.expression for _, loop in op.kernel.signatures.values()
        )
    return not isinstance(op.kernel, Function)


def described(op: Op) -> tuple[str, ...]:
    """The op's name, plugin, kind, dtypes and devices, as short texts."""
    text = " ".join(dtype.name for dtype in dtypes_of(op))
    for name, group in GROUPS.items():
        text = text.replace(" ".join(dtype.name for dtype in group), name)
    return op.name, op.plugin or "", op.kind, text, " ".join(devices_of(op))
