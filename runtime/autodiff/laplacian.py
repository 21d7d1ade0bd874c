"""The forward Laplacian.

Each node carries its derivative along each axis and one sum of second derivatives. A linear op acts
on that sum once, so a product with weights runs D + 2 times and not 2 D + 1 times.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ..core.convert import as_tensor, from_data
from ..core.graph import Node, NodeKind, Scope, deriving
from ..core.op import as_tuple, one_or_tuple
from ..core.tensor import Tensor, alias, contents
from ..plugin.registry import ops
from ..plugin.rules import Partials, Selected, Transposes
from .arithmetic import filled_like, plus, scaled, times_partial, total_of
from .forward import path_to, push_forward, tangent_of
from .leaves import node_behind, or_zeros, standing_for
from .recording import Recording
from .rules import operands_of, partial_of, push
from .transforms import Function


class Carried(NamedTuple):
    """A node's derivative along each axis, and its Laplacian. None is a true zero."""

    slopes: list[Any]
    curvature: Any


def _present(values: Any) -> bool:
    return any(value is not None for value in values)


def _elementwise(node: Node, inputs: list[Carried]) -> Carried:
    """Directions are summed before they meet the second partials."""
    # Under nodes of their own, the operands can be told apart even in x * x.
    operands = tuple(map(alias, operands_of(node)))
    out = operands[-1]
    active = [i for i, x in enumerate(inputs) if _present(x.slopes)]
    partials = {i: partial_of(node.op, node.attrs, operands, i) for i in active}

    def chain(tangents: Any) -> list[Any]:
        return [times_partial(tangents[i], partials[i]) for i in active if tangents[i] is not None]

    terms = chain([x.curvature for x in inputs])
    values = {i: p.value if type(p) is Selected else p for i, p in partials.items()}
    for j in active:
        varying = [i for i in active if i >= j and isinstance(values[i], Tensor)]
        if not varying:
            continue
        unit = filled_like(operands[j], 1)
        seeds: dict[Any, Any] = {node_behind(operands[j]): unit}
        seeds[node_behind(out)] = total_of([times_partial(unit, partials[j])], out)
        for i, second in zip(varying, push_forward([values[i] for i in varying], seeds)):
            total = None
            for a, b in zip(inputs[i].slopes, inputs[j].slopes) if second is not None else ():
                total = total if a is None or b is None else plus(total, ops.multiply(a, b))
            if second is not None and total is not None:
                factor: Any = scaled(second, 1 if i == j else 2)
                if type(partials[i]) is Selected:
                    factor = Selected(partials[i].mask, factor)
                terms.append(times_partial(total, factor))
    slopes = [total_of(chain(tangents), out) for tangents in zip(*[x.slopes for x in inputs])]
    return Carried(slopes, total_of(terms, out))


def _general(node: Node, inputs: list[Carried]) -> Carried:
    """Along each direction, the op's rule is differentiated once more with that direction fixed."""
    *sources, out = operands_of(node)
    sources, outs = list(map(alias, sources)), list(map(alias, as_tuple(out)))
    operands = (*sources, one_or_tuple(outs))
    curvatures = tuple([x.curvature for x in inputs])
    terms = [as_tuple(tangent_of(node, curvatures))] if _present(curvatures) else []
    slopes = []
    for tangents in zip(*[x.slopes for x in inputs]):
        slope = push(node.op, node.attrs, operands, tangents) if _present(tangents) else None
        slopes.append(slope)
        if slope is not None:
            seeds = dict(zip(map(node_behind, sources + outs), tangents + as_tuple(slope)))
            found = iter(push_forward([y for y in as_tuple(slope) if y is not None], seeds))
            terms.append(tuple([None if y is None else next(found) for y in as_tuple(slope)]))
    totals = [total_of([term[i] for term in terms], y) for i, y in enumerate(outs)]
    return Carried(slopes, one_or_tuple(totals))


def _linear(node: Node, inputs: list[Carried]) -> Carried:
    streams = zip(*[(*x.slopes, x.curvature) for x in inputs])
    *slopes, curvature = [tangent_of(node, each) if _present(each) else None for each in streams]
    return Carried(slopes, curvature)


class _Laplacian(Recording):
    def within(self, scope: Scope) -> None:
        (x,) = self.inputs
        for y in self.outputs:
            if y.ndim < x.ndim - 1:
                raise ValueError(
                    f"laplacian: expected a value per point of {x.shape}, got shape {y.shape}; "
                    "reduce over the last axis only"
                )
        count = int(x.shape[-1])
        units = [[float(i == axis) for i in range(count)] for axis in range(count)]
        directions = [from_data(unit, x.dtype).to_device(x.device) for unit in units]
        slopes = [ops.broadcast_to(direction, shape=x.shape) for direction in directions]
        carried: dict[Any, Carried] = {node_behind(x): Carried(slopes, None)}
        constant = Carried([None] * count, None)
        with deriving():
            for node in path_to(self.outputs, scope.serial):
                inputs = [carried.get(source, constant) for source in node.inputs]
                active = sum([_present(each.slopes) for each in inputs])
                if node in carried or not active:
                    continue
                rules = node.op.rules if node.kind == NodeKind.APPLY else None
                if rules is None or (type(rules) is Transposes and (rules.joint or active == 1)):
                    carried[node] = _linear(node, inputs)
                elif type(rules) is Partials and node.shape is not None:
                    carried[node] = _elementwise(node, inputs)
                else:
                    carried[node] = _general(node, inputs)
        self.results = [carried.get(contents(y)[1], constant).curvature for y in self.outputs]


def laplacian(f: Function) -> Function:
    """For `f` from points (..., D) to values per point, its second derivatives summed over D.

    Points must not depend on each other. Further arguments are passed on to `f`.
    """

    @standing_for(f, "laplacian")
    def summed(x: Any, *args: Any, **kwargs: Any) -> Any:
        x = as_tensor(x)
        if not x.ndim or x.dtype.kind != "f":
            raise TypeError(f"laplacian: expected real points (..., D), got {x.shape} of {x.dtype}")
        call = _Laplacian("laplacian", lambda points: f(points, *args, **kwargs), (x,))
        return call.like_outputs(list(map(or_zeros, call.results, call.outputs)))

    return summed
