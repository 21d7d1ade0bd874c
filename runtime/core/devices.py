"""The devices besides the CPU. Each is a module that is imported when it is first used.

Such a module has `plan` for an eager op, as a kernel form has for the CPU; `plan_move` to copy an
array to, from or within the device; `schedule` for a compiled program's tasks; `source`; and
`dlpack`.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterable
from typing import Any

DEVICES = ("cpu", "cuda")


def checked_device(device: object) -> str:
    if not (isinstance(device, str) and device in DEVICES):
        raise ValueError(f"unknown device {device!r:.60}; expected one of {DEVICES}")
    return str(device)


@functools.cache
def backend(device: str) -> Any:
    return importlib.import_module(f"runtime.{device}")


def common_device(operands: Iterable[Any]) -> str:
    """Where an op on these layouts or nodes runs. A 0-d CPU value goes along as a number."""
    devices = {x.device for x in operands if x.shape or x.device != "cpu"}
    if len(devices) > 1:
        names = " and ".join(sorted(devices))
        raise ValueError(f"the operands are on {names}; move them with .to_device()")
    return devices.pop() if devices else "cpu"
