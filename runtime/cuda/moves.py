"""Copying an array to, from or within the GPU."""

from __future__ import annotations

from typing import Any

from ..compiler.tasks import Buffer, Ints, Operand, Ref, Task
from ..core import array
from ..core.array import Array
from ..core.layout import Layout, contiguous_strides, make_layout
from ..core.plans import CASTS, Plan, copied
from ..plugin.registry import ops
from . import machine
from .driver import connect
from .linking import link
from .nests import Nest, launch_for


def make_task(
    kind: Any, op: Any, attrs: Any, shape: Ints, inputs: Any, outputs: Any, loop: Any = None
) -> Task:
    """A task without the dimensions of size 1."""

    def squeezed(values: Ints) -> Ints:
        return tuple([value for value, size in zip(values, shape) if size != 1])

    refs = [[x._replace(strides=squeezed(x.strides)) for x in each] for each in (inputs, outputs)]
    return Task(kind, op, attrs, squeezed(shape), refs[0], refs[1], loop)


def copy_task(source: Ref, shape: Ints) -> tuple[Task, Ref]:
    """A task that copies into a new, contiguous buffer, and that buffer."""
    dtype = source.buffer.dtype
    target = Ref(Buffer(dtype, make_layout(dtype, shape).size), 0, contiguous_strides(shape))
    return make_task("map", ops.copy, {}, shape, [source], [target], CASTS[dtype, dtype]), target


class _Crossing(Plan):
    """A copy between the CPU and the GPU."""

    def __init__(self, result: Layout) -> None:
        self.gpu, self.result = connect(), result

    def run(self, arrays: tuple[Array, ...], attrs: Any) -> Array:
        source = arrays[0] if arrays[0].layout.contiguous else copied(arrays[0])
        up, nbytes = self.result.device == "cuda", self.result.size * self.result.dtype.itemsize
        target = machine.empty(self.gpu, self.result) if up else array.empty(self.result)
        if nbytes:
            (self.gpu.upload if up else self.gpu.download)(target.address, source.address, nbytes)
        return target


def plan_move(layout: Layout, device: str) -> Plan:
    """A contiguous copy on `device`. A single value goes as a kernel's argument, with no wait."""
    repeated = layout.size > 0 and not any(layout.strides)
    if device == "cpu" or (layout.device == "cpu" and not repeated):
        return _Crossing(make_layout(layout.dtype, layout.shape, None, device))
    source = Buffer(layout.dtype, layout.size, 0)
    task, target = copy_task(Ref(source, 0, layout.strides), layout.shape)
    target.buffer.is_output = True
    on_host = [source] if layout.device == "cpu" else []
    launches = [launch_for(Nest([task]), on_host)] if layout.size else []
    return machine.EagerPlan(link(launches, [Operand(target, layout.shape)], 1))
