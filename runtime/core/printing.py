"""How tensors print."""

from __future__ import annotations

import numpy as np

from .array import Array
from .layout import Spec
from .tensor import Tensor


def describe(tensor: Tensor, array: Array | None, spec: Spec) -> str:
    if array is None:
        return f"Tensor(<traced>, shape={spec.shape}, dtype={spec.dtype})"
    values = array.on_cpu().numpy()
    if spec.dtype.name == "bfloat16":
        values = values.astype(np.float32)
    parts = [np.array2string(values, separator=", ", prefix="Tensor(")]
    if values.size == 0 or values.size > np.get_printoptions()["threshold"]:
        parts.append(f"shape={spec.shape}")
    parts.append(f"dtype={spec.dtype}")
    if tensor.device != "cpu":
        parts.append(f"device={tensor.device!r}")
    if tensor.requires_grad:
        parts.append("requires_grad=True")
    return f"Tensor({', '.join(parts)})"
