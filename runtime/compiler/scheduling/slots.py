"""Where the buffers of a schedule are at run time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...core.array import Array
from ...core.layout import make_layout
from ..tasks import Buffer, Operand, Ref, Task
from .blocks import SCRATCH
from .placement import padded, place
from .steps import Launch

LARGEST_IN_ARENA = 1 << 20


class Slots:
    """Gives each buffer a slot, whose pointer the machine knows at run time, and an offset from it.

    Small temporaries share one arena. Large ones, results, and what eager calls see are arrays of
    their own, which live from their first use to their last.
    """

    def __init__(self, launches: list[Launch], outputs: Sequence[Operand], inputs: int) -> None:
        self.used = [list(dict.fromkeys([x.buffer for x in each.operands])) for each in launches]
        self.used.append([x.ref.buffer.storage for x in outputs])
        own = set(self.used[-1])
        own.update(
            [x.buffer for each in launches if type(each.step) is Task for x in each.operands]
        )
        buffers = dict.fromkeys([buffer for used in self.used for buffer in used])
        sizes = {b: b.nbytes for b in buffers if b.source is None and b not in own}
        small = {buffer: padded(size) for buffer, size in sizes.items() if size <= LARGEST_IN_ARENA}
        self.offsets, self.arena = place(self.used, small)
        self.slots: dict[Buffer, int] = dict.fromkeys(small, inputs) | {SCRATCH: -1}
        self.initial: list[Array | None] = [None] * (inputs + 1)
        for buffer in buffers:
            if type(buffer.source) is int:
                self.slots[buffer] = buffer.source
            elif buffer not in small:
                self.slots[buffer] = len(self.initial)
                self.initial.append(buffer.source)
        self.made: set[Buffer] = set()
        # A result that is all of its buffer is allocated as it is returned, and needs no view.
        self.layouts = {
            x.ref.buffer.storage: layout
            for x in outputs
            if (layout := self.view(*x)[2]).dense and layout.size == x.ref.buffer.size
        }

    def is_own(self, buffer: Buffer) -> bool:
        return buffer.source is None and buffer not in self.offsets

    def new(self, buffers: list[Buffer]) -> list[tuple[int, Any]]:
        """The arrays to allocate before these buffers are used."""
        fresh = [b for b in dict.fromkeys(buffers) if self.is_own(b) and b not in self.made]
        self.made.update(fresh)
        return [
            (self.slots[b], self.layouts.get(b) or make_layout(b.dtype, (b.size,))) for b in fresh
        ]

    def resolved(self, launches: list[Launch]) -> list[tuple[Any, list[Any], str]]:
        slots, offsets = self.slots, self.offsets
        return [
            (
                step,
                [
                    (slots[b], offsets.get(b, 0) + at, block, lane)
                    for b, at, block, lane in operands
                ],
                label,
            )
            for step, operands, label in launches
        ]

    def view(self, ref: Ref, shape: tuple[int, ...]) -> tuple[int, int, Any]:
        layout = make_layout(ref.buffer.dtype, shape, ref.strides)
        return self.slots[ref.buffer.storage], ref.offset, layout
