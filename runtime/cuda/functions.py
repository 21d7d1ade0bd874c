"""Running an op's function of CuPy arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..core.array import Array
from ..core.layout import Layout, Spec
from ..core.loop import blame_kernel
from ..core.op import as_tuple, one_or_tuple
from ..core.plans import Plan, copied
from .driver import connect
from .machine import is_private
from .moves import plan_move


class FunctionPlan(Plan):
    """A function of CuPy arrays, whose results must match `specs` unless that is None."""

    def __init__(self, op: Any, inputs: Sequence[Layout], specs: Sequence[Spec] | None) -> None:
        self.gpu, self.specs = connect(), specs
        self.function, self.label = op.devices["cuda"], op.label
        self.moves = [plan_move(x, "cuda") if x.device == "cpu" else None for x in inputs]

    def run(self, arrays: tuple[Array, ...], attrs: Any) -> Any:
        moved = [move.run((x,), None) if move else x for move, x in zip(self.moves, arrays)]
        operands = list(map(self.gpu.as_cupy, moved))
        try:
            with self.gpu.default_stream:
                results = self.function(*operands, **(attrs or {}))
            results = list(as_tuple(results))
            owned = [self.adopt(results) for _ in range(len(results))][::-1]
            self.check(owned)
        except Exception as error:
            blame_kernel(error, self.label)
            raise
        return one_or_tuple(owned)

    def adopt(self, results: list[Any]) -> Array:
        """The last result as a value: copied if the function, or an input, can reach its memory."""
        array = self.gpu.from_cupy(results[-1])
        array = array if is_private(results) and not array.shared else copied(array)
        results.pop()
        return array

    def check(self, results: list[Array]) -> None:
        made = [Spec(x.layout.shape, x.layout.dtype) for x in results]
        if self.specs is not None and made != list(self.specs):
            same = [x.dtype for x in made] == [x.dtype for x in self.specs]
            raise (ValueError if same else TypeError)(
                f"the GPU kernel returned {made}, where its op promises {list(self.specs)}"
            )
