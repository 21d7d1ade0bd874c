"""Running sums, products and extremes, and differences. No derivative divides by a factor."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Op,
    Routine,
    Spec,
    Tensor,
    as_tensor,
    common_dtype,
    composite,
    custom,
    hookimpl,
    is_known,
    linear,
    ops_in,
    public_composite,
    replayed,
    require,
    snapshot,
    tensor_method,
)

from . import on_gpu
from .axes import Axes, Ints, all_from_end, from_end, require_same, spec_along
from .creation import filled
from .devices import as_operands
from .reductions import CASES, accumulated, merged_last, reduced_spec, with_axes_kept
from .routines import (
    for_cumulative_prod,
    for_cumulative_sum,
    for_prod,
    for_product_of_others,
    for_recurrence,
    for_running_best,
    for_running_extreme,
    rows_of_scan,
)
from .shaping import flattened_if_none
from .slicing import along, reversed_along

__all__ = [
    "cummax", "cummin", "cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "diff", "prod",
]  # fmt: skip

_SCANS = [Case((5,), axis=-1), Case((2, 3, 4), axis=-2)]
_BESTS = [Case((5,), axis=-1, largest=True), Case((2, 3, 4), axis=-2, largest=False)]


class Chosen(NamedTuple):
    values: Tensor
    indices: Tensor


def _after(first: Any, x: Tensor, axis: int) -> Tensor:
    """`x` with one value put in front along `axis`."""
    shape = list(x.shape)
    shape[axis] = 1
    return rt.ops.concat(filled(first, x, tuple(shape)), x, axis=axis)


def delayed(x: Tensor, first: Any, axis: int) -> Tensor:
    """`x` moved one place on along `axis`, with `first` in the place that is left."""
    return rt.ops.reshape(along(_after(first, x, axis), axis, None, -1), shape=x.shape)


def _quietly(ufunc: np.ufunc) -> Any:
    return np.errstate(all="ignore")(lambda x, axis: ufunc.accumulate(x, axis, x.dtype))


_cumulative_sum: Op = linear(
    "cumulative_sum",
    Routine(_quietly(np.add), choose=for_cumulative_sum, independent=rows_of_scan),
    spec_along,
    [lambda g, x, axis: reversed_along(_cumulative_sum(reversed_along(g, axis), axis=axis), axis)],
    passes_masks=True,
    batch="leading",
    cuda=lambda x, axis: on_gpu.accumulated("cumsum", x, axis),
    reference=lambda x, axis: x.cumsum(axis, x.dtype),
    cases=_SCANS,
    doc="The running sum along `axis`.",
)


@np.errstate(all="ignore")
def _recurrence_kernel(factors: Any, terms: Any, axis: int) -> Any:
    """Each round doubles how far back the terms reach."""
    result = terms.copy()
    a, y, reach = np.moveaxis(factors, axis, 0).copy(), np.moveaxis(result, axis, 0), 1
    while reach < len(y):
        y[reach:] += a[reach:] * y[:-reach]
        a[reach:] = a[reach:] * a[:-reach]
        reach *= 2
    return result


def _recurrence_reference(factors: Any, terms: Any, axis: int) -> Any:
    a, y = np.moveaxis(factors, axis, 0), np.moveaxis(terms, axis, 0).copy()
    for i in range(1, len(y)):
        y[i] += a[i] * y[i - 1]
    return np.moveaxis(y, 0, axis)


def _recurrence_spec(factors: Spec, terms: Spec, axis: int) -> Spec:
    shapes = factors.shape, terms.shape
    require_same(*shapes, "the shapes {} and {} must be equal", *shapes)
    return spec_along(terms, axis)


def _backwards(g: Tensor, factors: Tensor, axis: int) -> Tensor:
    """The adjoint of the recurrence in its terms, which is the recurrence from the other end."""
    later = delayed(reversed_along(rt.conj(factors), axis), 0, axis)
    return reversed_along(_recurrence(later, reversed_along(g, axis), axis=axis), axis)


def _recurrence_jvp(tangents: Any, a: Tensor, b: Tensor, out: Tensor, axis: int) -> Tensor:
    by_factors, terms = tangents
    if by_factors is not None:
        carried = by_factors * delayed(out, 0, axis)
        terms = carried if terms is None else terms + carried
    return _recurrence(a, terms, axis=axis)


def _recurrence_vjp(g: Tensor, wanted: Any, a: Tensor, b: Tensor, out: Tensor, axis: int) -> Any:
    by_terms = _backwards(g, a, axis)
    return [by_terms * rt.conj(delayed(out, 0, axis)) if wanted[0] else None, by_terms]


_recurrence: Op = custom(
    "recurrence",
    Routine(_recurrence_kernel, choose=for_recurrence, independent=rows_of_scan),
    _recurrence_spec,
    jvp=_recurrence_jvp,
    vjp=_recurrence_vjp,
    batch="leading",
    promote=common_dtype,
    cuda=_recurrence_kernel,
    reference=_recurrence_reference,
    cases=[Case((5,), (5,), axis=-1), Case((2, 3, 4), (2, 3, 4), axis=-2)],
    doc="y[i] = a[i] * y[i - 1] + b[i] along `axis`, from y[0] = b[0].",
)
_cumulative_prod: Op = custom(
    "cumulative_prod",
    Routine(_quietly(np.multiply), choose=for_cumulative_prod, independent=rows_of_scan),
    spec_along,
    jvp=[lambda t, x, out, axis: _recurrence(x, t * delayed(out, 1, axis), axis=axis)],
    vjp=[lambda g, x, out, axis: _backwards(g, x, axis) * rt.conj(delayed(out, 1, axis))],
    batch="leading",
    cuda=lambda x, axis: on_gpu.accumulated("cumprod", x, axis),
    reference=lambda x, axis: x.cumprod(axis, x.dtype),
    cases=_SCANS,
    doc="The running product along `axis`.",
)


def _before_times_after(x: Tensor, axes: Ints) -> Tensor:
    """For each element, the product of those before it times the product of those after it."""
    lines, restore = merged_last(x, axes)
    before, after = (
        _cumulative_prod(delayed(line, 1, -1), axis=-1)
        for line in (lines, reversed_along(lines, -1))
    )
    return restore(before * reversed_along(after, -1))


def _others_reference(x: Any, axes: Ints) -> Any:
    (axis,), places = axes, range(x.shape[axes[0]])
    return (
        np.stack([np.delete(x, i, axis).prod(axis, x.dtype) for i in places], axis) if places else x
    )


_product_of_others = composite(
    "product_of_others",
    replayed(_before_times_after),
    routine={"choose": for_product_of_others},
    reference=_others_reference,
    cases=[Case((3, 4), axes=(-2,)), Case((5,), axes=(-1,))],
    doc="For each element, the product of all others over `axes`.",
)


def _prod_jvp(t: Tensor, x: Tensor, out: Tensor, axes: Ints, keepdims: bool) -> Tensor:
    return rt.ops.sum(t * _product_of_others(x, axes=axes), axes=axes, keepdims=keepdims)


def _prod_vjp(g: Tensor, x: Tensor, out: Tensor, axes: Ints, keepdims: bool) -> Tensor:
    return with_axes_kept(g, x, axes, keepdims) * rt.conj(_product_of_others(x, axes=axes))


def _prod_kernel(x: Any, axes: Ints, keepdims: bool) -> Any:
    with np.errstate(all="ignore"):
        return x.prod(axes, x.dtype, keepdims=keepdims)


# Not a `Reduce`: in another order than NumPy's, factors that offset each other may overflow.
_prod = custom(
    "prod",
    Routine(_prod_kernel, choose=for_prod),
    reduced_spec,
    jvp=[_prod_jvp],
    vjp=[_prod_vjp],
    batch="leading",
    cuda=lambda x, axes, keepdims: x.prod(axes, keepdims=keepdims).astype(x.dtype, copy=False),
    reference=_prod_kernel,
    cases=CASES,
    doc="The product over `axes`.",
)


@replayed
def prod(x: Any, /, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The product over `axis`, by default over all. Its derivatives are exact at zeros."""
    x = accumulated(x, dtype)
    return _prod(x, axes=all_from_end("prod", axis, x.ndim), keepdims=keepdims)


def _scan(op: Op, x: Any, axis: int | None, dtype: Any, initial: int | None) -> Tensor:
    x = accumulated(x, dtype)
    message = "{}: an axis must be given for shape {}"
    require(axis is not None or x.ndim <= 1, message, op.name, x.shape)
    x, axis = flattened_if_none(op.name, x, axis)
    result = op(x, axis=axis)
    return result if initial is None else _after(initial, result, axis)


@replayed
def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Tensor:
    """The running sum along `axis`, after a leading 0 if `include_initial`."""
    return _scan(_cumulative_sum, x, axis, dtype, 0 if include_initial else None)


@replayed
def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Tensor:
    """The running product along `axis`, after a leading 1 if `include_initial`."""
    return _scan(_cumulative_prod, x, axis, dtype, 1 if include_initial else None)


@replayed
def cumsum(x: Any, /, axis: int | None = None, dtype: Any = None) -> Tensor:
    """The running sum along `axis`, by default of all elements in order."""
    return _scan(_cumulative_sum, *flattened_if_none("cumsum", x, axis), dtype, None)


@replayed
def cumprod(x: Any, /, axis: int | None = None, dtype: Any = None) -> Tensor:
    """The running product along `axis`, by default of all elements in order."""
    return _scan(_cumulative_prod, *flattened_if_none("cumprod", x, axis), dtype, None)


def _running_best_kernel(x: Any, axis: int, largest: bool, scan: Any = np.ufunc.accumulate) -> Any:
    with np.errstate(all="ignore"):
        leads = (x == scan(np.maximum if largest else np.minimum, x, axis)) | (x != x)
    places = np.arange(x.shape[axis], like=x).reshape(x.shape[axis], *(1,) * (-axis - 1))
    return scan(np.maximum, leads * places, axis)


_running_best = custom(
    "running_best",
    Routine(_running_best_kernel, choose=for_running_best, independent=rows_of_scan),
    lambda x, axis, largest: spec_along(x, axis, rt.int64),
    differentiable=False,
    batch="leading",
    cuda=lambda x, axis, largest: _running_best_kernel(x, axis, largest, on_gpu.scanned),
    reference=_running_best_kernel,
    cases=_BESTS,
    doc="Where along `axis` the largest or smallest element so far was last seen.",
)


@np.errstate(all="ignore")
def _running_extreme_kernel(
    x: Any, axis: int, largest: bool, scan: Any = np.ufunc.accumulate
) -> Any:
    return scan(np.maximum if largest else np.minimum, x, axis)


def _running_extreme_jvp(t: Tensor, x: Tensor, out: Tensor, axis: int, largest: bool) -> Tensor:
    return rt.take_along_axis(t, _running_best(x, axis=axis, largest=largest), axis)


_running_extreme = custom(
    "running_extreme",
    Routine(_running_extreme_kernel, choose=for_running_extreme, independent=rows_of_scan),
    lambda x, axis, largest: spec_along(x, axis),
    jvp=[_running_extreme_jvp],
    batch="leading",
    cuda=lambda x, axis, largest: _running_extreme_kernel(x, axis, largest, on_gpu.scanned),
    reference=_running_extreme_kernel,
    cases=_BESTS,
    doc="The largest or smallest element so far along `axis`.",
)


def _best_so_far(name: str, x: Any, axis: int | None, largest: bool) -> Chosen:
    x, axis = flattened_if_none(name, x, axis)
    return Chosen(*[op(x, axis=axis, largest=largest) for op in (_running_extreme, _running_best)])


def _running_reference(ufunc: np.ufunc, find: Any) -> Any:
    def reference(x: Any, axis: int) -> Any:
        def latest(line: Any) -> Any:
            return np.array([i - find(line[i::-1]) for i in range(len(line))], np.int64)

        return ufunc.accumulate(x, axis), np.apply_along_axis(latest, axis, x)

    return reference


@replayed
@public_composite("x", reference=_running_reference(np.maximum, np.argmax), cases=_SCANS)
def cummax(x: Any, /, axis: int | None = None) -> Chosen:
    """The largest element so far along `axis`, and its index. Of a tie, the latest is chosen."""
    return _best_so_far("cummax", x, axis, largest=True)


@replayed
@public_composite("x", reference=_running_reference(np.minimum, np.argmin), cases=_SCANS)
def cummin(x: Any, /, axis: int | None = None) -> Chosen:
    """The smallest element so far along `axis`, and its index. Of a tie, the latest is chosen."""
    return _best_so_far("cummin", x, axis, largest=False)


@replayed
@public_composite("x", reference=np.diff, cases=[Case((5,), n=2), Case((3, 4), axis=0, prepend=1)])
def diff(x: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """The differences of neighbours along `axis`, taken `n` times, once the ends are added."""
    x = snapshot(as_tensor(x))
    axis = from_end("diff", axis, x.ndim)
    require(n >= 0, "diff: the order cannot be negative, got {}", n)
    if n and (prepend is not None or append is not None):
        edge = reduced_spec(Spec(x.shape), (axis,), True).shape
        parts = as_operands(*[part for part in (prepend, x, append) if part is not None])
        x = rt.concat([part if part.ndim else rt.broadcast_to(part, edge) for part in parts], axis)
    for _ in range(min(n, x.shape[axis]) if is_known(x.shape[axis]) else n):
        later, earlier = along(x, axis, 1), along(x, axis, None, -1)
        x = later != earlier if x.dtype is rt.bool else later - earlier
    return x


for _method in (prod, cumsum, cumprod):
    tensor_method(_method.__name__, _method)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
