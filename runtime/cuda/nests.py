"""One kernel for a stretch of maps and the reductions that close it.

A thread loads a few elements of every input, its lanes, before it computes on any: that keeps
enough loads in flight to fill the memory bus. The source depends on how operands are laid out
relative to each other, and on no size.
"""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from ..compiler.scheduling.fusion import Group
from ..compiler.scheduling.steps import describe
from ..compiler.tasks import Buffer, Ref, Task
from ..core.array import from_scalar
from .axes import Axis, ceiling, is_dense, merged
from .expressions import attribute_words, c_type, functions_for
from .launches import (
    ENOUGH_BLOCKS,
    PARTIALS_BYTES,
    THREADS,
    Failure,
    Launch,
    ScalarFunction,
    Word,
    address_of,
    make_kernel,
    words_of,
)

LANES = 4
# A larger stretch has enough to do for one element, and would run out of registers with more.
MOST_TASKS_IN_LANES, MOST_OPERANDS_IN_LANES = 48, 10
LARGEST_NARROW_INDEX = 2**31 - 2**22  # leaves room for the threads past the end
WARP = 32


@dataclass
class Nest:
    """Maps over the same dimensions, and reductions along the same ones of those."""

    maps: list[Task]
    reductions: list[Task] = field(default_factory=list)

    def stored(self) -> list[Ref]:
        """The maps' results that anything outside reads."""
        members = {*self.maps, *self.reductions}
        return [
            ref
            for task in self.maps
            for ref in task.outputs
            if task.window or ref.buffer.is_output or not members.issuperset(ref.buffer.readers)
        ]


def reduced_dimensions(task: Task) -> list[int]:
    return [d for d, stride in enumerate(task.outputs[0].strides) if not stride]


def _log2(count: int) -> int:
    """Rounded up."""
    return max(count - 1, 0).bit_length()


class _Writer:
    """Writes a nest's kernel, and gathers its arguments along the way."""

    def __init__(self, nest: Nest, on_host: Container[Buffer]) -> None:
        self.nest, self.on_host = nest, on_host
        self.tasks = nest.maps + nest.reductions
        self.words: list[int | Word | Failure] = []
        self.functions: list[ScalarFunction] = []
        self.setup: list[str] = []  # what all lanes share
        self.values: dict[Ref, str] = {}
        self.pointers: dict[Ref, str] = {}

        made = {ref for task in nest.maps for ref in task.outputs}
        inputs = dict.fromkeys([x for task in self.tasks for x in task.inputs if x not in made])
        self.loaded, self.stored = [ref for ref in inputs if any(ref.strides)], nest.stored()
        self.totals = [task.outputs[0] for task in nest.reductions]
        dims = self.tasks[0].dims
        refs = self.stored + sorted(self.loaded, key=lambda x: x.strides.count(0)) + self.totals
        reduced = reduced_dimensions(nest.reductions[0]) if nest.reductions else range(len(dims))
        self.walked = merged(dims, reduced, refs)
        self.kept = merged(dims, [d for d in range(len(dims)) if d not in reduced], refs)
        self.count = math.prod([axis.size for axis in self.walked])
        steps = [(abs(stride), d) for d, stride in enumerate(refs[0].strides if refs else ())]
        self.adjacent = min([step for step in steps if step[0]], default=(0, -1))[1] in reduced

        small = len(self.tasks) <= MOST_TASKS_IN_LANES and len(refs) <= MOST_OPERANDS_IN_LANES
        self.lanes = LANES if small and self.walked else 1
        dense = [ref for ref in self.loaded + self.stored if is_dense(ref, self.walked)]
        in_vectors = self.lanes > 1 and not self.totals and set(dense).issuperset(self.stored)
        self.vectors = dense if in_vectors else []
        spans = [sum([abs(s) * n for s, n in zip(ref.strides, dims)]) for ref in refs]
        narrow = max([math.prod([n or 1 for n in dims]), *spans]) <= LARGEST_NARROW_INDEX
        self.setup.append(f"typedef {'int' if narrow else 'long long'} Index;")
        for ref in inputs:
            self.declare_input(ref)
        for ref in self.stored + self.totals:
            self.declare_pointer(ref, "")

    def argument(self, *words: int | Word | Failure) -> int:
        self.words.extend(words)
        return len(self.words) - len(words)

    def index(self, value: int) -> str:
        return f"(Index)p.words[{self.argument(value)}]"

    def declare_pointer(self, ref: Ref, qualifier: str) -> str:
        name, element = f"data{len(self.pointers)}", c_type(ref.buffer.dtype)
        at, self.pointers[ref] = self.argument(address_of(ref)), name
        self.setup.append(f"{qualifier}{element} *const {name} = p.address<{element}>({at});")
        return name

    def declare_input(self, ref: Ref) -> None:
        name, dtype = f"v{len(self.values)}", ref.buffer.dtype
        if ref.buffer.storage in self.on_host:
            assert not any(ref.strides), "only scalars come from the CPU"
            buffer, offset, _ = address_of(ref)
            parts = range(offset, offset + dtype.itemsize, 8)
            at = self.argument(*[Word(buffer, start, min(dtype.itemsize, 8)) for start in parts])
            self.setup.append(f"const auto {name} = p.scalar<{c_type(dtype)}>({at});")
        elif any(ref.strides):
            name = f"{self.declare_pointer(ref, 'const ')}_lanes[lane]"
        else:
            self.setup.append(f"const auto {name} = *{self.declare_pointer(ref, 'const ')};")
        self.values[ref] = name

    def coordinates(self, position: str, axes: Sequence[Axis]) -> list[str]:
        """Declares the coordinates of the element at this position along these axes."""
        lines = [f"[[maybe_unused]] Index {position}0 = {position};"] if axes else []
        for i in reversed(range(1, len(axes))):
            size, shift = max(axes[i].size, 1), _log2(axes[i].size)
            inverse = 2**32 * (2**shift - size) // size + 1
            at = self.argument(size, shift << 32 | inverse)
            lines.append(f"[[maybe_unused]] const Index {position}{i} = p.peel({position}0, {at});")
        return lines

    def offset(self, ref: Ref, position: str, axes: Sequence[Axis]) -> list[str]:
        """The terms of an operand's offset."""
        if axes and is_dense(ref, axes):
            return [position]
        strides = enumerate([ref.strides[axis.dimension] for axis in axes])
        return [f"{position}{i} * {self.index(stride)}" for i, stride in strides if stride]

    def for_each_lane(self, lines: list[str]) -> list[str]:
        return [f"RT_UNROLL for (int lane = 0; lane < {self.lanes}; lane++) {{", *lines, "}"]

    def apply(self, task: Task, operands: list[str]) -> list[str]:
        lines = []
        for function, ref in zip(functions_for(task.op, task.loop), task.outputs):
            name = self.values[ref] = f"v{len(self.values)}"
            extras = [f"{name}_status"] * function.can_fail
            if function.has_attributes:
                words = attribute_words(task.op, task.attrs) or [0]
                numbers = ", ".join([f"p.constant<double>({self.argument(w)})" for w in words])
                self.setup.append(f"const double {name}_attributes[] = {{{numbers}}};")
                extras.append(f"{name}_attributes")
            self.functions.append(function)
            lines += [f"int {name}_status = 0;"] * function.can_fail
            lines.append(f"const auto {name} = {function.name}({', '.join(operands + extras)});")
            if function.can_fail:
                lines.append(f"p.report({name}_status, {self.argument(Failure(task.op.name))});")
        return lines

    def body(self, step: str, folds: Sequence[str] = ()) -> list[str]:
        """Load, compute and store the lanes that lie `step` apart from `first` on.

        A lane past the end repeats the thread's first element, so nothing needs a mask.
        """
        walks: dict[tuple[int, ...], str] = {}
        inside = f"first + lane * {step} < count"
        lines = [f"const Index i = {inside} ? first + lane * {step} : first;"]
        lines += self.coordinates("i", self.walked)
        for ref in self.loaded + self.stored:
            if ref.strides not in walks:
                walks[ref.strides] = name = f"offsets{len(walks)}"
                terms = self.offset(ref, "k", self.kept) + self.offset(ref, "i", self.walked)
                lines.append(f"{name}[lane] = {' + '.join(terms) or 0};")
        lines = [
            *[f"Index {name}[{self.lanes}];" for name in walks.values()],
            *self.for_each_lane(lines),
            *[
                f"rt_lanes<{c_type(ref.buffer.dtype)}, {self.lanes}> {self.pointers[ref]}_lanes;"
                for ref in self.loaded + self.stored
            ],
        ]
        if self.vectors:
            aligned = [f"{x}_lanes.is_aligned({x})" for x in map(self.pointers.get, self.vectors)]
            lines.append(f"const bool whole = first + {LANES} <= count && {' && '.join(aligned)};")

        def move(refs: list[Ref], vector: str, scalars: str) -> list[str]:
            whole, dense, strided = list[str](), list[str](), list[str]()
            for ref in refs:
                data, is_vector = self.pointers[ref], ref in self.vectors
                whole += [f"{data}_lanes.{vector}({data} + first);"] * is_vector
                one_by_one = f"{data}_lanes.{scalars}({data}, {walks[ref.strides]});"
                (dense if is_vector else strided).append(one_by_one)
            return ["if (whole) {", *whole, "} else {", *dense, "}"] * bool(dense) + strided

        work = []
        for task in self.nest.maps:
            work += self.apply(task, [self.values[ref] for ref in task.inputs])
        work += [f"{self.pointers[ref]}_lanes[lane] = {self.values[ref]};" for ref in self.stored]
        for total, task in zip(folds, self.nest.reductions):
            folded = f"{total}_combine({total}[lane], {self.values[task.inputs[0]]})"
            work.append(f"if ({inside}) {total}[lane] = {folded};")
        lines += move(self.loaded, "load", "gather") + self.for_each_lane(work)
        return lines + move(self.stored, "store", "scatter")

    def mapping(self) -> tuple[list[str], tuple[int, int, int]]:
        block = f"(Index)blockIdx.x * RT_THREADS * {self.lanes}"
        thread = f"threadIdx.x * {LANES}" if self.vectors else "threadIdx.x"
        lines = [
            f"const Index count = {self.index(self.count)}, first = {block} + {thread};",
            "if (first >= count) return;",
            *self.body("1" if self.vectors else "RT_THREADS"),
        ]
        return lines, (ceiling(self.count, THREADS * self.lanes), 1, 1)

    def teams(self, results: int) -> tuple[int, int, int]:
        """The logarithm of a block's threads per result, and the grid's columns and rows."""
        widest = THREADS if self.adjacent else THREADS // min(WARP, 1 << _log2(results))
        members = min(_log2(widest), _log2(ceiling(self.count, self.lanes)))
        columns, rounds = ceiling(results, THREADS >> members), self.count >> members
        # The last block adds up all partials, so there are many only if that is the smaller job.
        worthwhile = min(rounds // (2 * self.lanes), max(32 << members, rounds // 64))
        return members, columns, max(1, min(ENOUGH_BLOCKS // columns, worthwhile))

    def declare_total(self, name: str, task: Task) -> None:
        kernel, dtype = task.op.kernel, task.outputs[0].buffer.dtype
        _, loop = kernel.combine.kernel.select((dtype, dtype), {})
        (combine,) = functions_for(kernel.combine, loop)
        identity = words_of(from_scalar(kernel.identity(dtype), dtype).numpy().tobytes())
        element = c_type(dtype)
        self.functions.append(combine)
        self.setup += [
            f"const auto {name}_combine = [](auto x, auto y) {{ return {combine.name}(x, y); }};",
            f"const auto {name}_identity = p.constant<{element}>({self.argument(*identity)});",
            f"{element} {name}[] = {{{', '.join([f'{name}_identity'] * self.lanes)}}};",
        ]

    def reducing(self) -> tuple[list[str], tuple[int, int, int]]:
        results = math.prod([axis.size for axis in self.kept])
        members, columns, rows = self.teams(results)
        totals = [f"total{i}" for i in range(len(self.totals))]
        own, partials, grand, outputs = [], [], [], []
        for i, (name, task) in enumerate(zip(totals, self.nest.reductions)):
            self.declare_total(name, task)
            ref, place = task.outputs[0], f"p.workspace, {i * PARTIALS_BYTES}"
            element, total = c_type(ref.buffer.dtype), f"{name}[0]"
            own += [
                f"{total} = {name}_combine({total}, {name}[{j}]);" for j in range(1, self.lanes)
            ]
            own.append(f"{total} = team.total({total}, {name}_combine);")
            partials.append(f"team.partial<{element}>({place}, blockIdx.y) = {total};")
            grand.append(f"{total} = team.grand_total({name}_identity, {name}_combine, {place});")
            offset = " + ".join(self.offset(ref, "k", self.kept)) or 0
            outputs.append(f"{self.pointers[ref]}[{offset}] = {total};")
        lines = [
            f"const rt_team team(p.words[{self.argument(members)}], {str(self.adjacent).lower()});",
            "const Index k = (Index)blockIdx.x * team.results + team.result;",
            f"const Index count = k < {self.index(results)} ? {self.index(self.count)} : -1;",
            "const Index step = gridDim.y * team.members;",
            *self.coordinates("k", self.kept),
            "for (Index first = blockIdx.y * team.members + team.member; first < count; "
            f"first += {self.lanes} * step) {{",
            *self.body("step", totals),
            "}",
            *own,
            *["if (gridDim.y > 1) {", "if (team.member == 0) {", *partials, "}"],
            *["if (!team.is_last(p.workspace)) return;", *grand, "}"],
            *["if (team.member == 0 && count >= 0) {", *outputs, "}"],
        ]
        return lines, (columns, rows, 1)


def launch_for(nest: Nest, on_host: Container[Buffer], label: str | None = None) -> Launch:
    writer = _Writer(nest, on_host)
    lines, grid = writer.reducing() if nest.reductions else writer.mapping()
    kind = "reduce" if nest.reductions else "map"
    kernel = make_kernel(kind, len(writer.words), writer.setup + lines, writer.functions)
    return Launch(kernel, grid, writer.words, label or describe(Group(writer.tasks, [], [])))
