"""Sorting, and choosing the largest or smallest few. NaN counts as larger than any number."""

from __future__ import annotations

from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Routine,
    Spec,
    Tensor,
    as_tensor,
    composite,
    custom,
    hookimpl,
    is_known,
    ops_in,
    public_composite,
    replayed,
    require,
    tensor_method,
)

from . import on_gpu
from .axes import as_size, from_end, spec_along
from .reductions import reduced_spec
from .routines import (
    for_argsort,
    for_first_places,
    for_order_statistics,
    for_ranked_places,
    for_sort,
    rows_of_scan,
)
from .scans import Chosen
from .shaping import flattened_if_none
from .slicing import reversed_along

__all__ = ["argsort", "kthvalue", "sort", "topk"]

FEW = 32


def _argsort_kernel(x: Any, axis: int, descending: bool, stable: bool) -> Any:
    if not descending:
        return x.argsort(axis, "stable" if stable else None)
    # Reversed twice, equal elements keep their order.
    order = np.flip(x, axis).argsort(axis, "stable" if stable else None)
    return x.shape[axis] - 1 - np.flip(order, axis)


_argsort = custom(
    "argsort",
    Routine(_argsort_kernel, choose=for_argsort, independent=rows_of_scan),
    lambda x, axis, descending, stable: spec_along(x, axis, rt.int64),
    differentiable=False,
    batch="leading",
    reference=_argsort_kernel,
    cuda=lambda x, **attrs: _argsort_kernel(on_gpu.sortable(x), **attrs),
    cases=[
        Case((6,), axis=-1, descending=False, stable=True),
        Case((2, 3, 4), axis=-2, descending=True, stable=True),
    ],
    doc="The indices that sort x along `axis`.",
)


def _sort_kernel(x: Any, axis: int) -> Any:
    result = x.copy()
    result.sort(axis)
    return result


def _sort_jvp(t: Tensor, x: Tensor, out: Tensor, axis: int) -> Tensor:
    return rt.take_along_axis(t, argsort(x, axis), axis)


_sort = custom(
    "sort",
    Routine(_sort_kernel, choose=for_sort, independent=rows_of_scan),
    spec_along,
    jvp=[_sort_jvp],
    batch="leading",
    reference=np.sort,
    cuda=lambda x, axis: _sort_kernel(on_gpu.sortable(x), axis),
    cases=[Case((6,), axis=-1), Case((2, 3, 4), axis=-2)],
    doc="x in ascending order along `axis`.",
)


@replayed
def argsort(
    x: Any, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """The indices that sort `x` along `axis`. If `stable`, equal elements keep their order."""
    x, axis = flattened_if_none("argsort", x, axis)
    lines = rt.moveaxis(x, axis, -1)
    order = _argsort(lines, axis=-1, descending=bool(descending), stable=bool(stable))
    return rt.moveaxis(order, -1, axis)


@replayed
def sort(
    x: Any, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """`x` sorted along `axis`. Gradients go back to equal elements in their order."""
    x, axis = flattened_if_none("sort", x, axis)
    lines = rt.moveaxis(x, axis, -1)
    if not descending:
        return rt.moveaxis(_sort(lines, axis=-1), -1, axis)
    return rt.moveaxis(reversed_along(_sort(reversed_along(lines, -1), axis=-1), -1), -1, axis)


def _ranked_kernel(x: Any, ranks: tuple[int, ...]) -> Any:
    return np.partition(x, ranks, -1)[..., list(ranks)]


def _ranked_spec(x: Spec, ranks: tuple[Any, ...]) -> Spec:
    size = spec_along(x, -1).shape[-1]
    for rank in ranks:
        require((rank >= 0) & (rank < size), "there is no rank {} in shape {}", rank, x.shape)
    return Spec((*x.shape[:-1], len(ranks)), x.dtype)


def _ranked_places_kernel(x: Any, ranks: tuple[int, ...]) -> Any:
    return x.argsort(-1, "stable")[..., list(ranks)]


_RANKS = [Case((6,), ranks=(2, 3)), Case((2, 3), ranks=(0, 2, 0)), Case((2, 20), ranks=(7, 19))]

_ranked_places = custom(
    "ranked_places",
    Routine(_ranked_places_kernel, choose=for_ranked_places, independent=rows_of_scan),
    lambda x, ranks: Spec(_ranked_spec(x, ranks).shape, "int64"),
    differentiable=False,
    batch="leading",
    cuda=lambda x, ranks: _ranked_places_kernel(on_gpu.sortable(x), ranks),
    reference=_ranked_places_kernel,
    cases=_RANKS,
    doc="The indices that a stable `argsort` of the last axis would put at `ranks`.",
)


def _ranked_jvp(t: Tensor, x: Tensor, out: Tensor, ranks: tuple[Any, ...]) -> Tensor:
    return rt.take_along_axis(t, _ranked_places(x, ranks=ranks))


order_statistics = custom(
    "order_statistics",
    Routine(_ranked_kernel, choose=for_order_statistics, independent=rows_of_scan),
    _ranked_spec,
    jvp=[_ranked_jvp],
    batch="leading",
    cuda=lambda x, ranks: np.sort(on_gpu.sortable(x))[..., list(ranks)],
    reference=lambda x, ranks: np.sort(x)[..., list(ranks)],
    cases=_RANKS,
    doc="The elements that sorting the last axis would put at `ranks`, found without sorting.",
)


_argpartition = composite(
    "argpartition",
    lambda x, axis, rank: argsort(x, axis),
    reference=lambda x, axis, rank: x.argsort(axis, "stable"),
    cases=[Case((2, 3, 4), axis=-2, rank=1)],
    doc="Indices that put the element of each `rank` in its place, between smaller and larger.",
)


def _first_places_kernel(x: Any, count: int, descending: bool) -> Any:
    return _argsort_kernel(x, -1, descending, True)[..., :count]


def _first_places_spec(x: Spec, count: Any, descending: bool) -> Spec:
    size = spec_along(x, -1).shape[-1]
    require((count >= 0) & (count <= size), "there are no {} places in shape {}", count, x.shape)
    return Spec((*x.shape[:-1], count), "int64")


_first_places = custom(
    "first_places",
    Routine(_first_places_kernel, choose=for_first_places, independent=rows_of_scan),
    _first_places_spec,
    differentiable=False,
    batch="leading",
    reference=_first_places_kernel,
    cuda=lambda x, **attrs: _first_places_kernel(on_gpu.sortable(x), **attrs),
    cases=[Case((50,), count=3, descending=True), Case((2, 3, 4), count=2, descending=False)],
    doc="The first `count` indices of a stable `argsort` of the last axis, without the others.",
)


def _topk_reference(x: Any, k: int, axis: int, largest: bool) -> Any:
    order = np.argsort(x, axis, stable=True)
    indices = np.take(np.flip(order, axis) if largest else order, range(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def _distinct(*shape: int) -> Any:
    """A sample without ties, whose order would be a matter of choice."""
    return lambda rng, dtype: rng.permutation(np.prod(shape)).reshape(shape).astype(dtype)


@replayed
@public_composite(
    "x",
    reference=_topk_reference,
    cases=[
        Case(_distinct(6), k=3, axis=-1, largest=True),
        Case(_distinct(4, 3), k=2, axis=0, largest=False),
    ],
)
def topk(x: Any, /, k: Any, axis: int = -1, largest: bool = True, sorted: bool = True) -> Chosen:
    """The `k` largest or smallest elements along `axis`, best first, and their indices.

    Of equal elements, the earlier come first.
    """
    x, k = as_tensor(x), as_size("topk", k)
    axis = from_end("topk", axis, x.ndim)
    size = x.shape[axis]
    require((k >= 0) & (k <= size), "topk: k must be within 0 and {}, got {}", size, k)
    lines = rt.moveaxis(x, axis, -1)
    chosen = _first_places(lines, count=k, descending=bool(largest))
    return Chosen(*[rt.moveaxis(y, -1, axis) for y in (rt.take_along_axis(lines, chosen), chosen)])


@replayed
@public_composite(
    "x",
    reference=lambda x, k, axis: tuple(f(x, axis).take(k - 1, axis) for f in (np.sort, np.argsort)),
    cases=[Case(_distinct(6), k=3, axis=-1), Case(_distinct(4, 3), k=1, axis=0)],
)
def kthvalue(x: Any, /, k: Any, axis: int = -1, keepdims: bool = False) -> Chosen:
    """The `k`-th smallest element along `axis`, counting from 1, and its index."""
    x, k = as_tensor(x), as_size("kthvalue", k)
    axis = from_end("kthvalue", axis, x.ndim)
    size = x.shape[axis]
    require((k >= 1) & (k <= size), "kthvalue: k must be within 1 and {}, got {}", size, k)
    lines, shape = rt.moveaxis(x, axis, -1), reduced_spec(Spec(x.shape), (axis,), keepdims).shape
    if is_known(k) and k <= FEW:
        index = _first_places(lines, count=k, descending=False)[..., -1:]
    else:
        index = _ranked_places(lines, ranks=(k - 1,))
    return Chosen(rt.take_along_axis(lines, index).reshape(shape), index.reshape(shape))


for _method in (argsort, topk):
    tensor_method(_method.__name__, _method)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
