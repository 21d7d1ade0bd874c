"""Joining tensors along an axis, and splitting them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    Assemble,
    Case,
    Op,
    Size,
    Spec,
    Tensor,
    as_tensor,
    common_dtype,
    common_size,
    hookimpl,
    linear,
    ops_in,
    require,
    stack_nested,
)

from .axes import as_size, from_end
from .indexing import WHOLE

__all__ = ["concat", "concatenate", "split", "stack"]


def _concat_spec(*specs: Spec, axis: int) -> Spec:
    shapes = tuple([spec.shape for spec in specs])
    message = "the shapes {} may differ only along axis {}"
    require(len({len(shape) for shape in shapes}) == 1, message, shapes, axis)
    shape = [
        sum(sizes) if i == axis else common_size(sizes, message, shapes, axis)
        for i, sizes in enumerate(zip(*shapes), -specs[0].ndim)
    ]
    return Spec(shape, specs[0].dtype)


def _windows(shape: Any, strides: Any, shapes: Sequence[Any], axis: int) -> list[Any]:
    starts = itertools.accumulate([part[axis] for part in shapes[:-1]], initial=0)
    return [(start * strides[axis], strides) for start in starts]


def _parts(x: Tensor, bounds: Sequence[Any], axis: int) -> list[Tensor]:
    rest = (WHOLE,) * (-axis - 1)
    return [rt.ops.slice(x, index=((a, b, None), *rest)) for a, b in itertools.pairwise(bounds)]


def _concat_transpose(g: Tensor, *inputs: Tensor, axis: int) -> list[Tensor]:
    return _parts(g, list(itertools.accumulate([x.shape[axis] for x in inputs], initial=0)), axis)


_concat = linear(
    "concat",
    Assemble(_windows),
    _concat_spec,
    _concat_transpose,
    promote=common_dtype,
    passes_masks=True,
    batch="leading",
    reference=lambda *arrays, axis: np.concatenate(arrays, axis),
    cases=[Case((2, 3), (2, 1), (2, 4), axis=-1), Case((2, 3), (0, 3), (4, 3), axis=-2)],
)


def _tensors(name: str, arrays: Sequence[Any]) -> list[Tensor]:
    tensors = [as_tensor(x) for x in arrays]
    if not tensors:
        raise ValueError(f"{name}: expected at least one tensor")
    return tensors


def concat(arrays: Sequence[Any], /, axis: int | None = 0) -> Tensor:
    """The tensors joined along an existing axis; with None, flattened first."""
    tensors = _tensors("concat", arrays)
    if axis is None:
        return _concat(*[rt.reshape(x, (x.size,)) for x in tensors], axis=-1)
    return _concat(*tensors, axis=from_end("concat", axis, tensors[0].ndim))


concatenate = concat


def stack(arrays: Sequence[Any], /, axis: int = 0) -> Tensor:
    """Tensors of one shape, joined along a new axis."""
    tensors = _tensors("stack", arrays)
    axis = from_end("stack", axis, tensors[0].ndim + 1)
    shapes, message = tuple([x.shape for x in tensors]), "stack: the shapes {} must be equal"
    require(len({len(shape) for shape in shapes}) == 1, message, shapes)
    for sizes in zip(*shapes):
        common_size(sizes, message, shapes)
    return _concat(*[rt.expand_dims(x, axis) for x in tensors], axis=axis)


def split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """`x` cut along `axis`: into that many equal sections, or before each of those indices."""
    x = as_tensor(x)
    axis = from_end("split", axis, x.ndim)
    if np.iterable(indices_or_sections):
        return _parts(x, [None, *[as_size("split", i) for i in indices_or_sections], None], axis)
    count, size = int(as_size("split", indices_or_sections)), x.shape[axis]
    require(count > 0, "split: the number of sections must be positive, got {}", count)
    require(size % count == 0, "split: size {} does not divide into {} equal sections", size, count)
    return _parts(x, [size // count * i for i in range(count + 1)], axis)


def _stack_nested(items: Any, dtype: Any) -> Tensor:
    def stacked(item: Any) -> Tensor:
        if isinstance(item, (list, tuple)) and item:
            return stack([stacked(each) for each in item])
        return rt.asarray(item, dtype if isinstance(item, (Tensor, Size)) else dtype or scalars)

    def tensors_in(item: Any) -> list[Tensor]:
        nested = isinstance(item, (list, tuple))
        return [x for each in item for x in tensors_in(each)] if nested else [item]

    # Python numbers among tensors are weak, as they are in arithmetic.
    scalars = None if dtype else rt.result_type(*tensors_in(items))
    return stacked(items)


stack_nested[0] = _stack_nested


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
