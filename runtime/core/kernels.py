"""The forms that an op's kernel can take.

A form tells the runtime how an op walks memory, which is all that eager execution, fusion, row
blocks and other devices need to know of it. Strides and offsets here count elements.
A kernel that fits none of these is a function; see `functions`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .array import from_scalar
from .contraction import Contraction, WithOnes
from .devices import backend
from .dtypes import ALL, DType, bfloat16, casts_safely, float16, float32
from .layout import Layout, Spec, broadcast_strides, contiguous_strides, make_layout, nest
from .loop import Loop, PythonLoop
from .plans import (
    CASTS,
    AssemblyPlan,
    IdentityPlan,
    Plan,
    StepPlan,
    ViewPlan,
    copy_step,
)
from .reduction import Reduction
from .step import Step, merge_axes
from .stretch import Stretch
from .windows import WindowPlan, WindowUpdatePlan, window_view

Strides = tuple[int, ...]
Attrs = dict[str, Any]


def in_order(dtype: DType, shape: Strides, order: Sequence[int]) -> Layout:
    """The dense layout whose axes lie in this order in memory, from the outermost."""
    strides = dict(zip(order, contiguous_strides(tuple([shape[axis] for axis in order]))))
    return make_layout(dtype, shape, tuple([strides[axis] for axis in range(len(shape))]))


class Kernel:
    """`widens` says that halves are computed in float32 and rounded once at the end.

    `plan` is for the CPU, unless the form `plans_any_device`. If it also `mixes_devices`, the
    operands need not be on the same one.
    """

    widens = False
    plans_any_device = False
    mixes_devices = False

    def plan(
        self, op: Any, inputs: Sequence[Layout], outputs: Sequence[Spec], attrs: Attrs
    ) -> Plan:
        raise NotImplementedError


class Elementwise(Kernel):
    """Inner loops, one per signature. The first that the inputs cast to safely is used."""

    def __init__(self, loops: Callable[[], Sequence[Loop]]) -> None:
        self._sources = [loops]
        self._signatures: dict[tuple[DType, ...], tuple[tuple[DType, ...], Loop]] | None = None

    def extend(self, loops: Callable[[], Sequence[Loop]]) -> None:
        self._sources.append(loops)
        self._signatures = None

    @property
    def signatures(self) -> dict[tuple[DType, ...], tuple[tuple[DType, ...], Loop]]:
        """The output dtypes and the loop for each tuple of input dtypes, narrowest first."""
        if self._signatures is None:
            found: dict[tuple[DType, ...], tuple[tuple[DType, ...], Loop]] = {}
            for source in self._sources:
                for loop in source():
                    if not any(dtype.is_half for dtype in loop.inputs):
                        found.setdefault(loop.inputs, (loop.outputs, loop))
            for inputs, (outputs, loop) in list(found.items()):
                if float32 in inputs and all(d is float32 or d.kind in "biu" for d in inputs):
                    for half in (float16, bfloat16):
                        narrow = [half if d is float32 else d for d in inputs + outputs]
                        found[tuple(narrow[: len(inputs)])] = tuple(narrow[len(inputs) :]), loop
            order = sorted(found, key=lambda inputs: sorted(map(ALL.index, inputs))[::-1])
            self._signatures = {inputs: found[inputs] for inputs in order}
        return self._signatures

    def input_dtypes(self, given: tuple[DType, ...]) -> tuple[DType, ...]:
        if given in self.signatures:
            return given
        for inputs in self.signatures:
            if len(inputs) == len(given) and all(map(casts_safely, given, inputs)):
                return inputs
        supported = ", ".join(dict.fromkeys(inputs[-1].name for inputs in self.signatures))
        raise TypeError(f"no kernel takes {', '.join(map(str, given))}; supported: {supported}")

    def select(self, dtypes: tuple[DType, ...], attrs: Attrs) -> tuple[tuple[DType, ...], Loop]:
        """The output dtypes and the loop for a signature; for halves, the loop is float32's."""
        if dtypes not in self.signatures:
            raise TypeError(f"no kernel takes {', '.join(map(str, dtypes))}")
        outputs, loop = self.signatures[dtypes]
        return outputs, loop.with_attributes(attrs)

    @staticmethod
    def order_of(inputs: Sequence[Layout], shape: Strides) -> Strides | None:
        """The result's strides: those of its largest inputs, so that all are walked in order."""
        orders = {x.strides if x.dense else None for x in inputs if x.shape == shape}
        return orders.pop() if len(orders) == 1 else None

    def with_casts(
        self, op: Any, inputs: Sequence[Spec], outputs: Sequence[Spec], attrs: Attrs
    ) -> tuple[Loop, list[tuple[Loop, Sequence[int]]], list[DType]]:
        """The op's loop; it and the casts around it, each with its slots; and each slot's dtype.

        Slots number the inputs, the outputs, and then the values in between.
        """
        dtypes = [x.dtype for x in (*inputs, *outputs)]
        signature = op.input_dtypes(tuple(dtypes[: len(inputs)]))
        _, loop = self.select(signature, attrs)
        before, after, slots = [], [], []
        for slot, wanted in enumerate(loop.inputs):
            for dtype in (signature[slot], wanted):
                if dtypes[slot] is not dtype:
                    before.append((CASTS[dtypes[slot], dtype], (slot, len(dtypes))))
                    slot = len(dtypes)
                    dtypes.append(dtype)
            slots.append(slot)
        for slot, made in enumerate(loop.outputs, len(inputs)):
            if made is not dtypes[slot]:
                after.append((CASTS[made, dtypes[slot]], (len(dtypes), slot)))
                slot = len(dtypes)
                dtypes.append(made)
            slots.append(slot)
        return loop, [*before, (loop, slots), *after], dtypes

    def plan(
        self, op: Any, inputs: Sequence[Layout], outputs: Sequence[Spec], attrs: Attrs
    ) -> Plan:
        shape = outputs[0].shape
        strides = [broadcast_strides(x.shape, x.strides, shape) for x in inputs]
        order = self.order_of(inputs, shape)
        results = tuple([make_layout(spec.dtype, shape, order) for spec in outputs])
        loop, instructions, dtypes = self.with_casts(op, inputs, outputs, attrs)
        if loop.expression == "x" and len(inputs) == 1 and inputs[0].dtype is outputs[-1].dtype:
            return IdentityPlan()
        itemsizes = [dtype.itemsize for dtype in dtypes]
        axes = nest(shape, strides + [x.strides for x in results], itemsizes)
        operands = len(inputs) + len(outputs)
        step = Stretch(op.name, axes, len(inputs), operands, itemsizes, instructions)
        # A loop that may fail half-way must not overwrite its input.
        safe = (
            loop.expression is not None and dtypes[0].kind == "f" and type(loop) is not PythonLoop
        )
        return StepPlan(step, results, in_place=safe and len(results) == 1)


class Cast(Elementwise):
    """Conversion to the dtype in the attribute `dtype`. Promotion uses these loops too."""

    def __init__(self, loops: Sequence[Loop]) -> None:
        super().__init__(lambda: loops)
        for loop in loops:
            source, target = *loop.inputs, *loop.outputs
            CASTS[source, target] = loop.with_cost(1) if source is target else loop

    def input_dtypes(self, given: tuple[DType, ...]) -> tuple[DType, ...]:
        return given

    def select(self, dtypes: tuple[DType, ...], attrs: Attrs) -> tuple[tuple[DType, ...], Loop]:
        return (attrs["dtype"],), CASTS[dtypes[0], attrs["dtype"]]


@dataclass(frozen=True)
class View(Kernel):
    """The input's memory, read another way.

    `rule(shape, strides, out_shape, **attrs)` gives the offset and the strides of the result, or
    None if only a contiguous input has them. `broadcasts` says that the op only broadcasts.
    """

    rule: Callable[..., tuple[int, Strides] | None]
    broadcasts: bool = False
    plans_any_device = True

    def plan(
        self, op: Any, inputs: Sequence[Layout], outputs: Sequence[Spec], attrs: Attrs
    ) -> Plan:
        x, shape = inputs[0], outputs[0].shape
        view = self.rule(x.shape, x.strides, shape, **attrs)
        copy = view is None
        offset, strides = view or self.contiguous_view(x.shape, shape, attrs)
        return ViewPlan(offset, make_layout(x.dtype, shape, strides, x.device), copy)

    def contiguous_view(self, shape: Strides, result: Strides, attrs: Attrs) -> tuple[int, Strides]:
        view = self.rule(shape, contiguous_strides(shape), result, **attrs)
        assert view is not None, "a view rule must accept a contiguous input"
        return view


class Window(View):
    """The view that the attribute `index` chooses; see `windows`."""

    def __init__(self) -> None:
        super().__init__(lambda shape, strides, result, index: window_view(shape, strides, index))

    def plan(
        self, op: Any, inputs: Sequence[Layout], outputs: Sequence[Spec], attrs: Attrs
    ) -> Plan:
        return WindowPlan()


class Transfer(Kernel):
    """The input's values on the device in the attribute `device`."""

    plans_any_device = True

    def plan(
        self, op: Any, inputs: Sequence[Layout], outputs: Sequence[Spec], attrs: Attrs
    ) -> Plan:
        x, target = inputs[0], attrs["device"]
        if x.device == target:
            return ViewPlan(0, x)
        return backend(target if x.device == "cpu" else x.device).plan_move(x, target)


@dataclass(frozen=True)
class Reduce(Kernel):
    """A reduction by the associative elementwise op `combine`, in any order.

    `identity(dtype)` is the result for no elements, and `axes(shape, **attrs)` what is reduced.
    A sum may give `products`, which adds up many short runs faster, as a product with ones.
    """

    combine: Any
    identity: Callable[[DType], Any]
    axes: Callable[..., Sequence[int]]
    products: Contract | None = None
    widens = True

    def output_strides(self, shape: Strides, attrs: Attrs) -> Strides:
        """The output's stride along each axis of the input: 0 where it is reduced."""
        axes = {axis % len(shape) for axis in self.axes(shape, **attrs)}
        return contiguous_strides(tuple([1 if i in axes else n for i, n in enumerate(shape)]))

    def step(self, name: str, dtype: DType, axes: list[Any], accumulate: bool = False) -> Step:
        runs = merge_axes([axis for axis in axes if not axis[2]])
        short = len(runs) == 1 and 0 < runs[0][0] <= 512 and runs[0][1] == dtype.itemsize
        many = any(axis[2] and axis[0] >= 8 for axis in axes)
        if short and many and self.products is not None and dtype.kind == "f":
            axes = [(size, source, 0, target) for size, source, target in axes]
            return WithOnes(self.products.step(name, dtype, axes, 1, accumulate), dtype)
        _, loop = self.combine.kernel.select((dtype, dtype), {})
        return Reduction(name, loop, from_scalar(self.identity(dtype), dtype), axes, accumulate)

    def plan(
        self, op: Any, inputs: Sequence[Layout], outputs: Sequence[Spec], attrs: Attrs
    ) -> Plan:
        x = inputs[0]
        result = make_layout(x.dtype, outputs[0].shape)
        axes = nest(
            x.shape, [x.strides, self.output_strides(x.shape, attrs)], [x.dtype.itemsize] * 2
        )
        return StepPlan(self.step(op.name, x.dtype, axes), (result,))


@dataclass(frozen=True)
class Contract(Kernel):
    """A sum of products of two inputs, by the loops `tiles` or by BLAS.

    The attribute `labels` holds a label per axis for each input and for the output, as in einsum.
    """

    tiles: Sequence[Loop]
    widens = True

    @staticmethod
    def align(
        labels: Sequence[Sequence[Any]], shapes: Sequence[Strides], strides: Sequence[Strides]
    ) -> tuple[Strides, list[Strides]]:
        """The size of each label, and the stride of each operand along it."""
        sizes = {k: n for names, shape in zip(labels, shapes) for k, n in zip(names, shape)}
        steps = [dict(zip(names, operand)) for names, operand in zip(labels, strides)]
        return tuple(sizes.values()), [tuple([step.get(k, 0) for k in sizes]) for step in steps]

    def step(
        self, name: str, dtype: DType, axes: list[Any], terms: int = 1, accumulate: bool = False
    ) -> Contraction:
        tiles = next((loop for loop in self.tiles if loop.inputs[0] is dtype), None)
        return Contraction(name, dtype, tiles, axes, terms, accumulate)

    def plan(
        self, op: Any, inputs: Sequence[Layout], outputs: Sequence[Spec], attrs: Attrs
    ) -> Plan:
        dtype, shape, labels = outputs[0].dtype, outputs[0].shape, attrs["labels"]
        # Where nothing is summed, the result lies in memory as an elementwise op's would.
        alike = [x for x, own in zip(inputs, labels) if own == labels[-1]]
        operands = [*inputs, make_layout(dtype, shape, Elementwise.order_of(alike, shape))]
        shapes, strides = [x.shape for x in operands], [x.strides for x in operands]
        axes = nest(*self.align(labels, shapes, strides), [dtype.itemsize] * 3)
        return StepPlan(self.step(op.name, dtype, axes), (operands[2],))


@dataclass(frozen=True)
class Assemble(Kernel):
    """An output that is put together from its inputs, each in a window of its own shape.

    `windows(shape, strides, input_shapes, **attrs)` gives the offset and strides of each window
    within the output. With `overlay`, the first input is the whole output, and the others replace
    parts of it, or are combined with them by the elementwise op `combine`.
    """

    windows: Callable[..., Sequence[tuple[int, Strides]]]
    overlay: bool = False
    combine: Any = None

    @property
    def widens(self) -> bool:  # type: ignore[override]
        return self.combine is not None

    def plan(
        self, op: Any, inputs: Sequence[Layout], outputs: Sequence[Spec], attrs: Attrs
    ) -> Plan:
        shape, axes = outputs[0].shape, tuple(range(outputs[0].ndim))
        # Inputs that all lie in one order keep it, so that none is transposed.
        orders = {
            tuple(sorted(axes, key=lambda axis: -abs(x.strides[axis]))) if all(x.strides) else axes
            for x in inputs
            if x.ndim == len(shape)
        }
        keeps = len(orders) == 1 and not self.overlay
        result = in_order(outputs[0].dtype, shape, orders.pop() if keeps else axes)
        windows = self.windows(result.shape, result.strides, [x.shape for x in inputs], **attrs)
        steps = [
            (self.step(op.name, x, strides, self.combine if i else None), offset)
            for i, (x, (offset, strides)) in enumerate(zip(inputs, windows))
        ]
        return AssemblyPlan(result, steps, self.overlay)

    @staticmethod
    def step(name: str, x: Layout, strides: Strides, combine: Any) -> Step:
        """What puts `x` into a window that has `strides`."""
        if combine is None:
            return copy_step(name, x.dtype, x.shape, x.strides, strides)
        _, loop = combine.kernel.select((x.dtype, x.dtype), {})
        itemsizes = [x.dtype.itemsize] * 3
        axes = nest(x.shape, [x.strides, strides, strides], itemsizes)
        return Stretch(name, axes, 2, 3, itemsizes, [(loop, (1, 0, 2))])


class WindowUpdate(Assemble):
    """The first input, with the second in the window that the attribute `index` chooses."""

    def __init__(self, combine: Any = None) -> None:
        def windows(shape: Strides, strides: Strides, shapes: Any, index: Any) -> Any:
            return [(0, strides), window_view(shape, strides, index)]

        super().__init__(windows, True, combine)

    def plan(
        self, op: Any, inputs: Sequence[Layout], outputs: Sequence[Spec], attrs: Attrs
    ) -> Plan:
        step_for = functools.partial(self.step, op.name, inputs[1], combine=self.combine)
        return WindowUpdatePlan(step_for)
