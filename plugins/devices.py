"""Moving tensors between devices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Spec,
    Tensor,
    Transfer,
    as_tensor,
    checked_device,
    common_device,
    hookimpl,
    linear,
    ops_in,
    tensor_method,
)

__all__: list[str] = []

_transfer = linear(
    "to_device",
    Transfer(),
    lambda x, device: Spec(x.shape, x.dtype),
    [lambda g, x, device: g.to_device(x.device)],
    passes_masks=True,
    batch="leading",
    reference=lambda x, device: x,
    cases=[Case((2, 3), device="cpu")],
    doc="A copy on another device.",
)


def _to_device(x: Tensor, device: Any, /, *, stream: Any = None) -> Tensor:
    """This tensor on `device`, "cpu" or "cuda". Gradients flow back."""
    if stream is not None:
        raise ValueError(f"to_device: all work is on the default stream, and got {stream!r:.60}")
    if device is None or device == x.device:
        return x
    return _transfer(x, device=checked_device(device))


def together(tensors: Sequence[Tensor]) -> list[Tensor]:
    """The tensors on their common device. A 0-d one must go there before it gains axes."""
    device = common_device(tensors)
    return [x.to_device(device) for x in tensors]


def as_operands(*values: Any) -> list[Tensor]:
    """`together`, for any values. A Python number takes the dtype that arithmetic would give."""
    given = [x if type(x) in (int, float, complex) else as_tensor(x) for x in values]
    dtype = rt.result_type(*given)
    return together([x if isinstance(x, Tensor) else rt.asarray(x, dtype) for x in given])


tensor_method("to_device", _to_device)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
