"""The rule that a custom op leaves out, as the transpose of the one it gives.

The given rule is linear in its derivative argument. It is run on placeholders, which computes
nothing that depends on them, and the reverse sweep over that graph applies its adjoint. If
the given rule is `replayed`, so is all that.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

from ..core.dispatch import Op
from ..core.graph import Scope
from ..core.op import as_tuple, one_or_tuple
from ..core.scripts import replayed
from ..core.tensor import Tensor, contents
from .arithmetic import Cotangent, filled_like
from .leaves import linear_input, node_behind
from .reverse import sweep
from .rules import pull, push

MOST_NESTED = 16


class _Depth(threading.local):
    value = 0


_depth = _Depth()


def _transposed(
    op: Op,
    rule: Callable[[list[Tensor | None]], Sequence[Tensor | None]],
    likes: Sequence[Tensor | None],
    seeds: Sequence[Cotangent | None],
) -> list[Cotangent | None]:
    if _depth.value == MOST_NESTED:
        raise NotImplementedError(
            f"{op.label} applies itself to a derivative in its only rule, which therefore cannot "
            "be transposed; give it both a jvp and a vjp"
        )
    _depth.value += 1
    try:
        with Scope() as scope:
            inputs = [None if like is None else linear_input(like, scope) for like in likes]
            pairs = [(y, g) for y, g in zip(rule(inputs), seeds) if y is not None and g is not None]
            pairs = [(y, g) for y, g in pairs if contents(y)[1] is not None]
            targets = [node_behind(x) for x in inputs if x is not None]
            roots = [node_behind(y) for y, _ in pairs]
            found = sweep(roots, [g for _, g in pairs], targets, masks=True)
            nodes = [contents(g.value)[1] for g in found if g]
            if any(node is not None and node.trace is scope for node in nodes):
                raise ValueError(f"the rule of {op.label} is not linear in its (co)tangent")
    finally:
        _depth.value -= 1
    results = iter(found)
    return [None if x is None else next(results) or None for x in inputs]


def _vjp(
    op: Op, attrs: Any, operands: tuple[Any, ...], g: Any, wanted: tuple[bool, ...]
) -> list[Cotangent | None]:
    def rule(tangents: list[Tensor | None]) -> Any:
        return as_tuple(push(op, attrs, operands, tuple(tangents)))

    likes = [x if want else None for x, want in zip(operands, wanted)]
    return _transposed(op, rule, likes, as_tuple(g))


@functools.lru_cache(maxsize=256)
def _replayed_vjp(op: Op) -> Callable[..., list[Tensor]]:
    @replayed
    def transposed(operands: Any, g: Any, wanted: Any, /, **attrs: Any) -> list[Tensor]:
        seeds = [None if each is None else Cotangent(each) for each in g]
        found = zip(_vjp(op, attrs, operands, seeds, wanted), operands, wanted)
        return [y.applied() if y else filled_like(x, 0) for y, x, want in found if want]

    return transposed


def vjp_from_jvp(
    op: Op, attrs: Any, operands: tuple[Any, ...], g: Any, wanted: tuple[bool, ...]
) -> list[Cotangent | None]:
    rules = op.rules.jvp
    used = [rules] if callable(rules) else [rule for rule, want in zip(rules, wanted) if want]
    if not all(type(rule) is replayed for rule in used):
        return _vjp(op, attrs, operands, g, wanted)
    values = [each and each.applied() for each in as_tuple(g)]
    results = iter(_replayed_vjp(op)(operands, values, wanted, **attrs or {}))
    return [Cotangent(next(results)) if want else None for want in wanted]


def jvp_from_vjp(op: Op, attrs: Any, operands: tuple[Any, ...], tangents: tuple[Any, ...]) -> Any:
    wanted = tuple(tangent is not None for tangent in tangents)

    def rule(cotangents: list[Tensor | None]) -> list[Tensor | None]:
        g = [None if each is None else Cotangent(each) for each in cotangents]
        results = pull(op, attrs, operands, one_or_tuple(g), wanted, (False,) * len(wanted))
        return [None if result is None else result.applied() for result in results]

    outputs = as_tuple(operands[-1])
    inexact = any(y.dtype.kind in "fc" for y in outputs)
    likes = [y if y.dtype.kind in "fc" or not inexact else None for y in outputs]
    seeds = [None if tangent is None else Cotangent(tangent) for tangent in tangents]
    return one_or_tuple([g and g.applied() for g in _transposed(op, rule, likes, seeds)])
