"""Batching an op that has no rule for it. One node stands for the loop, so its length is open."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..core.array import Array
from ..core.devices import common_device
from ..core.dispatch import Op
from ..core.kernels import Kernel
from ..core.layout import Spec
from ..core.op import as_tuple, one_or_tuple
from ..core.plans import Plan
from ..core.tensor import Tensor, contents, from_contents
from ..plugin.registry import ops
from ..plugin.rules import Products
from .arithmetic import Cotangent, filled_like
from .batching import map_leading, tiled
from .rules import pull, push

Flags = tuple[bool, ...]


def _mapped(f: Any, inputs: Sequence[Any], batched: Sequence[bool]) -> list[Any]:
    batched = [has_batch and x is not None for x, has_batch in zip(inputs, batched)]
    outputs, varies, size = map_leading(f, inputs, batched)
    return [y if y is None or each else tiled(y, size) for y, each in zip(outputs, varies)]


def _shape(*specs: Spec, op: Op, batched: Flags, attrs: Any) -> list[Spec]:
    size = specs[batched.index(True)].shape[0]
    examples = [Spec(x.shape[has_batch:], x.dtype) for x, has_batch in zip(specs, batched)]
    return [
        Spec((size, *y.shape), y.dtype) for y in as_tuple(op.shape_rule(*examples, **dict(attrs)))
    ]


class _LoopPlan(Plan):
    def __init__(self, outputs: Sequence[Spec], device: str) -> None:
        self.outputs, self.device = outputs, device

    def run(self, arrays: tuple[Array, ...], attrs: Any) -> Any:
        inputs = [from_contents(array, None) for array in arrays]
        results = []
        for spec in self.outputs:
            zero = ops.astype(False, dtype=spec.dtype).to_device(self.device)
            results.append(ops.broadcast_to(zero, shape=spec.shape))
        for i in range(self.outputs[0].shape[0]):
            example = [x[i] if has_batch else x for x, has_batch in zip(inputs, attrs["batched"])]
            for result, y in zip(results, as_tuple(attrs["op"](*example, **dict(attrs["attrs"])))):
                result[i] = y
        return one_or_tuple([contents(result)[0] for result in results])


class _Loop(Kernel):
    plans_any_device = True

    def plan(self, op: Any, inputs: Any, outputs: Sequence[Spec], attrs: Any) -> Plan:
        return _LoopPlan(outputs, common_device(inputs))


def _function(*inputs: Tensor, op: Op, batched: Flags, attrs: Any) -> Any:
    return one_or_tuple(
        _mapped(lambda *xs: as_tuple(op.function(*xs, **dict(attrs))), inputs, batched)
    )


def _jvp(tangents: Any, *operands: Any, op: Op, batched: Flags, attrs: Any) -> Any:
    count, outputs = len(batched), as_tuple(operands[-1])

    def example(*xs: Any) -> Any:
        values = (*xs[count : 2 * count], one_or_tuple(xs[2 * count :]))
        return as_tuple(push(op, dict(attrs), values, xs[:count]))

    inputs = (*tangents, *operands[:-1], *outputs)
    return one_or_tuple(_mapped(example, inputs, batched * 2 + (True,) * len(outputs)))


def _vjp(g: Any, wanted: Flags, *operands: Any, op: Op, batched: Flags, attrs: Any) -> list[Any]:
    count, outputs = len(batched), as_tuple(operands[-1])

    def example(*xs: Any) -> Any:
        given = [None if x is None else Cotangent(x) for x in xs[count + len(outputs) :]]
        values = (*xs[:count], one_or_tuple(xs[count : count + len(outputs)]))
        found = pull(op, dict(attrs), values, one_or_tuple(given), wanted, (False,) * count)
        return [filled_like(x, 0) if y is None else y.applied() for x, y in zip(xs, found)]

    # The sweep sums the batch axis away for an input that had none.
    inputs = (*operands[:-1], *outputs, *as_tuple(g))
    return _mapped(example, inputs, batched + (True,) * 2 * len(outputs))


_RULES = Products(_jvp, _vjp, None)
_MAP = Op("map", "composite", function=_function, rules=_RULES)
_LOOPS = {
    each: Op("loop", "custom", kernel=_Loop(), shape=_shape, rules=_RULES, differentiable=each)
    for each in (False, True)
}


def looped(op: Op, attrs: dict[str, Any], inputs: list[Tensor], batched: Flags) -> Any:
    """`op` over a batch: a composite by mapping its function, any other op by a loop."""
    outer = _MAP if op.function is not None else _LOOPS[op.differentiable]
    return outer(*inputs, op=op, batched=batched, attrs=tuple(attrs.items()))
