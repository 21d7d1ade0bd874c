"""Giving the buffers of a list of launches their memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..compiler.scheduling.placement import place
from ..compiler.tasks import Buffer, Operand
from ..core.array import Array
from ..core.dtypes import uint8
from ..core.layout import Layout, make_layout
from . import compiling
from .axes import ceiling
from .driver import connect
from .launches import Failure, Launch, LibraryCall, Word
from .machine import Executable, Step

ALIGNMENT = 256


class _Memory:
    """Numbers the arrays of a call: inputs, constants, results, and one arena for all the rest."""

    def __init__(self, used: list[list[Buffer]], outputs: Sequence[Operand], inputs: int) -> None:
        results = {x.ref.buffer.storage: x for x in outputs}
        buffers = dict.fromkeys([*[buffer for each in used for buffer in each], *results])
        self.slots = {b: b.source for b in buffers if type(b.source) is int}
        self.constants: list[Array] = []
        for buffer in buffers:
            if isinstance(buffer.source, Array):
                self.slots[buffer] = inputs + len(self.constants)
                self.constants.append(buffer.source)

        self.fresh: list[Layout] = []
        self.first_fresh = inputs + len(self.constants)
        for buffer, result in results.items():
            if buffer.source is None:
                layout = _layout_of(result)
                whole = layout.dense and layout.size == buffer.size and not result.ref.offset
                flat = make_layout(buffer.dtype, (buffer.size,), None, "cuda")
                self.slots[buffer] = self.add(layout if whole else flat)
        sizes = {
            b: ceiling(b.size * b.dtype.itemsize + 1, ALIGNMENT) * ALIGNMENT
            for b in buffers
            if b not in self.slots
        }
        self.offsets, total = place(used, sizes)
        self.arena = self.add(make_layout(uint8, (total,), None, "cuda")) if sizes else -1
        self.entries: dict[tuple[int, int, int], int] = {}

    def add(self, layout: Layout) -> int:
        self.fresh.append(layout)
        return self.first_fresh + len(self.fresh) - 1

    def locate(self, word: Word) -> tuple[int, int]:
        """The entry of the call's table that gives this word, and what to add to it."""
        if word.buffer in self.offsets:
            entry, extra = (self.arena, 0, 0), self.offsets[word.buffer] + word.offset
        else:
            entry, extra = (self.slots[word.buffer], word.offset, word.nbytes), 0
        return self.entries.setdefault(entry, len(self.entries)), extra


def _layout_of(operand: Operand) -> Layout:
    return make_layout(operand.ref.buffer.dtype, operand.shape, operand.ref.strides, "cuda")


def link(
    launches: Sequence[Launch | LibraryCall], outputs: Sequence[Operand], inputs: int
) -> Executable:
    """What runs these launches on `inputs` arrays, and returns the outputs."""
    gpu, kernels = connect(), [each for each in launches if isinstance(each, Launch)]
    compiling.load(gpu, kernels)
    used = [[word.buffer for word in each.words if isinstance(word, Word)] for each in launches]
    memory = _Memory(used, outputs, inputs)
    failures = [word.name for each in launches for word in each.words if isinstance(word, Failure)]
    steps, rank = [], len(failures)
    for launch in launches:
        words, patches = [0] * len(launch.words), []
        for at, word in enumerate(launch.words):
            if isinstance(word, Word):
                patches.append((at, *memory.locate(word)))
            elif isinstance(word, Failure):
                words[at] = rank = rank - 1
            else:
                words[at] = word
        target: Any = (
            (gpu.functions[launch.kernel.name].ptr, *launch.grid)
            if isinstance(launch, Launch)
            else launch.function
        )
        steps.append(Step(target, words, patches, launch.label))
    results = [(memory.slots[x.ref.buffer.storage], x.ref.offset, _layout_of(x)) for x in outputs]
    summary = f"on the GPU: {len(kernels)} kernel(s)"
    summary += f", {len(launches) - len(kernels)} cuBLAS call(s)" * (len(launches) > len(kernels))
    entries = list(memory.entries)
    return Executable(
        gpu, steps, memory.constants, memory.fresh, entries, results, failures[::-1], summary
    )
