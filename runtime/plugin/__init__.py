"""All that an op's author needs: the four constructors, kernel forms, and helpers for shape rules.

Built-in ops are written against these same names.
"""

from ..core.convert import as_tensor, from_data, shared_with, unshared
from ..core.devices import checked_device, common_device
from ..core.dispatch import Op
from ..core.dtypes import (
    ALL,
    COMPLEXES,
    FLOATS,
    INTEGERS,
    DType,
    as_dtype,
    casts_safely,
    promote_types,
    promote_weak,
    widened,
)
from ..core.functions import Choice, Function, Problem, Routine, Stacked
from ..core.kernels import Assemble, Cast, Contract, Reduce, Transfer, View, Window, WindowUpdate
from ..core.layout import MAX_DIMENSIONS, Spec, broadcast_strides, contiguous_strides
from ..core.loop import INSTRUCTION_SET, INSTRUCTION_SETS, NativeLibrary
from ..core.scripts import fused, replayed
from ..core.shapes import broadcast_shapes, common_size, is_known, same_shape
from ..core.sizes import Size, derive, require
from ..core.tensor import Tensor, assign, snapshot, tensor_method
from ..core.windows import basic_index, read_window, write_window
from .checks import Case
from .composing import has_value, public_composite
from .constructors import common_dtype, composite, custom, elementwise, linear
from .extending import ExtraKernel
from .registry import PluginWarning, hookimpl, load_plugins, ops_in, register
from .rules import Selected

__all__ = [
    "ALL", "COMPLEXES", "FLOATS", "INSTRUCTION_SET", "INSTRUCTION_SETS", "INTEGERS",
    "MAX_DIMENSIONS", "Assemble", "Case", "Cast", "Choice", "Contract", "DType", "ExtraKernel",
    "Function", "NativeLibrary", "Op", "PluginWarning", "Problem", "Reduce", "Routine", "Selected",
    "Size", "Spec", "Stacked", "Tensor", "Transfer", "View", "Window", "WindowUpdate", "as_dtype",
    "as_tensor", "assign", "basic_index", "broadcast_shapes", "broadcast_strides", "casts_safely",
    "checked_device", "common_device", "common_dtype", "common_size", "composite",
    "contiguous_strides", "custom", "derive", "elementwise", "from_data", "fused", "has_value",
    "hookimpl", "is_known", "linear", "load_plugins", "ops_in", "promote_types", "promote_weak",
    "public_composite", "read_window", "register", "replayed", "require", "same_shape",
    "shared_with", "snapshot", "tensor_method", "unshared", "widened", "write_window",
]  # fmt: skip
