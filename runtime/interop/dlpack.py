"""DLPack, both ways. Memory is shared where it can be, and then never written in place.

An export cannot rely on DLPack's read-only flag: PyTorch ignores it, and older capsules lack it.
So it shares only memory that no other value lies in.
"""

from __future__ import annotations

import enum
from typing import Any

from ..core.array import Array, from_numpy
from ..core.capsules import from_capsule, share, to_capsule
from ..core.convert import unshared
from ..core.devices import backend
from ..core.layout import Layout
from ..core.tensor import Tensor, contents, from_contents, snapshot, tensor_method
from ..plugin import has_value
from ..plugin.registry import ops


class DeviceType(enum.IntEnum):
    """DLPack's numbers for the kinds of memory."""

    CPU = 1
    CUDA = 2
    CUDA_HOST = 3
    CUDA_MANAGED = 13


class Device:
    """What DLPack needs of a device. This is the CPU's; a backend has its own, as `dlpack`."""

    STREAM: int | None = None  # on which imported memory will be read

    def index(self) -> int:
        return 0

    def hand_over(self, stream: Any) -> None:
        """Make the consumer's `stream` wait for the work that has been queued."""
        if stream is not None:
            raise ValueError(f"__dlpack__: the CPU has no streams, and got stream={stream!r}")

    def adopt(self, array: Array) -> Array:
        """An imported array in a form that kernels can read: as it is, or else as a copy."""
        if array.address % array.layout.dtype.itemsize or not array.address:
            return from_numpy(array.numpy(), True)
        return array


_CPU = Device()
DEVICE_TYPES = {"cpu": DeviceType.CPU, "cuda": DeviceType.CUDA}
DEVICES: dict[int, str] = {
    DeviceType.CPU: "cpu",
    DeviceType.CUDA_HOST: "cpu",
    DeviceType.CUDA: "cuda",
    DeviceType.CUDA_MANAGED: "cuda",
}


def _device(name: str) -> Device:
    return _CPU if name == "cpu" else backend(name).dlpack


def _device_named(dl_device: tuple[int, int], use: str) -> str:
    kind, index = map(int, dl_device)
    device = DEVICES.get(kind)
    if device is None or (device != "cpu" and index != _device(device).index()):
        raise BufferError(f"{use}: the DLPack device {(kind, index)} is not supported")
    return device


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor over the memory of another library's array, whose later writes it will show.

    With `copy=True` it is a copy instead. With `copy=False`, needing one raises BufferError.
    """
    if isinstance(x, Tensor):
        result = snapshot(x)
    elif not hasattr(x, "__dlpack__"):
        raise AttributeError(f"from_dlpack: {type(x).__name__} has no __dlpack__; use rt.asarray")
    else:
        result = _imported(x, copy)
    if device is not None and device != result.device:
        if copy is False:
            raise BufferError(f"from_dlpack: moving from {result.device} to {device} needs a copy")
        return result.to_device(device)
    return unshared(result) if copy else result


def _imported(x: Any, copy: bool | None) -> Tensor:
    source = _device_named(x.__dlpack_device__(), "from_dlpack")
    stream = _device(source).STREAM
    try:
        capsule = x.__dlpack__(stream=stream, max_version=(1, 0), copy=None if copy else copy)
    except TypeError:  # a producer from before DLPack 1.0
        capsule = x.__dlpack__(stream=stream)
    array = _device(source).adopt(from_capsule(capsule, source))
    if copy is False and not array.shared:
        raise BufferError("from_dlpack: unaligned memory cannot be used without a copy")
    return from_contents(array, None)


def _export(
    x: Tensor,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A DLPack capsule over this tensor's memory, or with `copy=True` over a copy."""
    if x.requires_grad:
        raise BufferError("DLPack would cut the gradient of this tensor; call .detach() first")
    if not has_value(x):
        raise BufferError("DLPack needs a value, and this tensor is being traced, so it has none")
    device = x.device if dl_device is None else _device_named(dl_device, "__dlpack__")
    versioned = max_version is not None and max_version[0] >= 1
    obstacle = _obstacle_to_sharing(contents(x)[0].layout, device, versioned)
    if obstacle and copy is False:
        raise BufferError(f"__dlpack__: {obstacle} needs a copy; leave out copy=False")
    if is_copy := bool(copy or obstacle):
        x = ops.copy(x) if device == x.device else x.to_device(device)
    elif not share(x, copy is None):
        raise BufferError(
            "__dlpack__: other values lie in this memory, and a write to it would change them; "
            "leave out copy=False"
        )
    _device(device).hand_over(stream)
    return to_capsule(contents(x)[0], _dl_device(x), versioned, is_copy)


def _obstacle_to_sharing(layout: Layout, device: str, versioned: bool) -> str | None:
    if device != layout.device:
        return f"moving from {layout.device} to {device}"
    if min(layout.strides, default=0) < 0:  # PyTorch aborts on negative strides
        return "a reversed tensor"
    if not (versioned or layout.dense):  # JAX asks for such capsules, and refuses gaps
        return "before DLPack 1.0, a tensor with gaps or repeats"
    return None


def _dl_device(x: Tensor, /) -> tuple[int, int]:
    """This tensor's device, as DLPack numbers it."""
    return DEVICE_TYPES[x.device], _device(x.device).index()


tensor_method("__dlpack__", _export)
tensor_method("__dlpack_device__", _dl_device)
