"""`einsum`, as diagonals, sums and a chain of `contract`s in a greedy order."""

from __future__ import annotations

import functools
import itertools
import math
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Tensor,
    as_tensor,
    broadcast_shapes,
    common_dtype,
    composite,
    hookimpl,
    ops_in,
    replayed,
    require,
    same_shape,
    snapshot,
    widened,
)

from .contracting import Labels

__all__ = ["einsum"]

Term = tuple[int, ...]  # a label per axis; an ellipsis has the negative ones, counted from its end
LETTERS = string.ascii_uppercase + string.ascii_lowercase
ASSUMED_SIZE = 1024  # of an unknown size, when the order is chosen


class Plan(NamedTuple):
    """Each step takes two operands out of the list, by position, and appends their product."""

    terms: tuple[Term, ...]
    output: Term
    needs_preparing: bool
    prepared: tuple[Term, ...]
    steps: tuple[tuple[int, int, Labels], ...]


def _labels(text: str, hidden: int) -> Term:
    before, ellipsis, after = text.partition("...")
    if not set(before + after) <= set(LETTERS):
        raise ValueError(f"einsum: {text!r} may hold only letters and one '...'")
    middle = range(-hidden, 0) if ellipsis else ()
    return (*map(LETTERS.index, before), *middle, *map(LETTERS.index, after))


def _parse(subscripts: str, shapes: Sequence[Any]) -> tuple[list[Term], Term]:
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    texts = inputs.split(",")
    if len(texts) != len(shapes):
        raise ValueError(f"einsum: {subscripts!r} names {len(texts)} operand(s), got {len(shapes)}")
    terms = [_labels(text, len(shape) + 3 - len(text)) for text, shape in zip(texts, shapes)]
    for text, term, shape in zip(texts, terms, shapes):
        if len(term) != len(shape):
            raise ValueError(f"einsum: {text!r} does not suit an operand with {len(shape)} axes")
    counts = Counter(itertools.chain(*terms))
    if not arrow:
        return terms, tuple(sorted(k for k, count in counts.items() if k < 0 or count == 1))
    hidden = sum(label < 0 for label in counts)
    output = _labels(result, hidden)
    if len(set(output)) < len(output) or not set(output) <= set(counts):
        raise ValueError(f"einsum: the result of {subscripts!r} has a repeated or unknown letter")
    if hidden and "..." not in result:
        raise ValueError(f"einsum: the result of {subscripts!r} lacks the '...' of its operands")
    return terms, output


def _kept(labels: Term, others: Sequence[Term]) -> Term:
    """The distinct labels that are still needed elsewhere."""
    return tuple([k for k in dict.fromkeys(labels) if any(k in other for other in others)])


def _greedy_steps(terms: list[Term], output: Term, sizes: dict[int, int]) -> Any:
    """Each time, the pair that frees most memory; outer products come last."""

    def merged(i: int, j: int) -> Term:
        others = [term for k, term in enumerate(terms) if k not in (i, j)]
        return _kept(terms[i] + terms[j], [*others, output]) if others else output

    def cost(pair: tuple[int, int]) -> tuple[bool, int, int]:
        a, b = terms[pair[0]], terms[pair[1]]
        parts = merged(*pair), a, b, {*a, *b}
        made, left, right, work = (math.prod([sizes[k] for k in part]) for part in parts)
        return set(a).isdisjoint(b), made - left - right, work

    while len(terms) > 1:
        i, j = min(itertools.combinations(range(len(terms)), 2), key=cost)
        labels = terms[i], terms[j], merged(i, j)
        yield i, j, labels
        terms = [*terms[:i], *terms[i + 1 : j], *terms[j + 1 :], labels[2]]


@functools.lru_cache(maxsize=512)
def _plan(subscripts: str, shapes: tuple[tuple[int | None, ...], ...]) -> Plan:
    terms, output = _parse(subscripts, shapes)
    axes = {pair for term, shape in zip(terms, shapes) for pair in zip(term, shape)}
    sizes = dict(sorted((label, ASSUMED_SIZE if size is None else size) for label, size in axes))
    may_broadcast = len(axes) > len(sizes) or any(size is None for _, size in axes)
    prepared = [_kept(term, [*terms[:i], *terms[i + 1 :], output]) for i, term in enumerate(terms)]
    steps = tuple(_greedy_steps(prepared, output, sizes))
    needs_preparing = may_broadcast or prepared != terms or len(steps) > 1
    return Plan(tuple(terms), output, needs_preparing, tuple(prepared), steps)


def _reduced(x: Tensor, term: Term, wanted: Term) -> Tensor:
    """`x` with the labels `wanted`: diagonals of repeated ones, and sums over the rest."""
    labels = list(term)
    for label in dict.fromkeys(term):
        while labels.count(label) > 1:
            i = labels.index(label)
            j = labels.index(label, i + 1)
            message = "einsum: the axes of a repeated letter differ in size in shape {}"
            require(x.shape[i] == x.shape[j], message, x.shape)
            x = rt.diagonal(x, axis1=i, axis2=j)
            labels = [*labels[:i], *labels[i + 1 : j], *labels[j + 1 :], label]
    if summed := tuple([i for i, k in enumerate(labels, -len(labels)) if k not in wanted]):
        x = rt.ops.sum(x, axes=summed, keepdims=False)
    order = tuple(map([label for label in labels if label in wanted].index, wanted))
    return x if order == tuple(range(len(order))) else rt.ops.permute_dims(x, axes=order)


def _broadcast(operands: list[Tensor], terms: Sequence[Term]) -> list[Tensor]:
    """As in NumPy, an axis of size 1 stretches to the size that its label has elsewhere."""
    sizes: dict[int, Any] = {}
    for x, term in zip(operands, terms):
        for label, size in zip(term, x.shape):
            known = sizes.setdefault(label, size)
            if known is not size:
                message = "einsum: one letter has the sizes {} and {}"
                require((known == size) | (known == 1) | (size == 1), message, known, size)
                (sizes[label],) = broadcast_shapes((known,), (size,))
    shapes = [tuple([sizes[label] for label in term]) for term in terms]
    return [
        x if same_shape(x.shape, s) else rt.broadcast_to(x, s) for x, s in zip(operands, shapes)
    ]


def _contracted(*given: Tensor, subscripts: str) -> Tensor:
    """A sum of products in Einstein's notation."""
    shapes = tuple([tuple([n if type(n) is int else None for n in x.shape]) for x in given])
    plan, operands, dtype = _plan(subscripts, shapes), list(given), None
    if not plan.steps:
        return snapshot(_reduced(given[0], plan.terms[0], plan.output))
    if plan.needs_preparing:
        dtype = common_dtype(*[x.dtype for x in given])[0]
        wide = [x.astype(widened(dtype), copy=False) for x in given]
        operands = _broadcast(list(map(_reduced, wide, plan.terms, plan.prepared)), plan.prepared)
    for i, j, labels in plan.steps:
        right, left = operands.pop(j), operands.pop(i)
        operands.append(rt.ops.contract(left, right, labels=labels))
    return operands[0] if dtype is None else operands[0].astype(dtype, copy=False)


_einsum = composite(
    "einsum",
    _contracted,
    reference=lambda *operands, subscripts: np.einsum(subscripts, *operands),
    cases=[
        Case((2, 3), (3, 4), (4,), subscripts="ij,jk,k"),
        Case((2, 3, 3), (2, 4), subscripts="...ii,...j->j..."),
        Case((3, 2, 3), subscripts="iji->ji"),
    ],
)


def _spelled(labels: Sequence[Any]) -> str:
    if not all(label is Ellipsis or label in range(len(LETTERS)) for label in labels):
        raise ValueError(f"einsum: labels are ... or integers from 0 to 51, got {labels!r}")
    return "".join(["..." if label is Ellipsis else LETTERS[label] for label in labels])


@replayed
def einsum(subscripts: Any, /, *operands: Any, optimize: Any = True) -> Tensor:
    """A sum of products in Einstein's notation, in either of NumPy's forms.

    Operands are always multiplied two at a time in a greedy order, so `optimize` is moot.
    """
    if not isinstance(subscripts, str):
        items = (subscripts, *operands)
        result = f"->{_spelled(items[-1])}" if len(items) % 2 and operands else ""
        subscripts, operands = ",".join(map(_spelled, items[1::2])) + result, items[:-1:2]
    return _einsum(*map(as_tensor, operands), subscripts=subscripts)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
