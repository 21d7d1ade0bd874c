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
    composite,
    derive,
    hookimpl,
    linear,
    ops_in,
    public_composite,
    replayed,
    require,
    tensor_method,
)

from .axes import as_size, from_end, require_same
from .devices import together
from .slicing import WHOLE, along, get_slice

__all__ = [
    "append", "array_split", "column_stack", "concat", "concatenate", "dstack", "hsplit", "hstack",
    "split", "stack", "unstack", "vsplit", "vstack",
]  # fmt: skip

MOST_SECTIONS = 2**24


def _concat_spec(*specs: Spec, axis: int) -> Spec:
    shapes = tuple([spec.shape for spec in specs])
    require(len(set(map(len, shapes))) == 1, "the shapes {} must have one rank", shapes)
    message = "the shapes {} may differ only along axis {}"
    shape = [
        sum(sizes) if i == axis else common_size(sizes, message, shapes, axis)
        for i, sizes in enumerate(zip(*shapes), -specs[0].ndim)
    ]
    return Spec(shape, specs[0].dtype)


def _windows(shape: Any, strides: Any, shapes: Sequence[Any], axis: int) -> list[Any]:
    starts = itertools.accumulate([part[axis] for part in shapes[:-1]], initial=0)
    return [(start * strides[axis], strides) for start in starts]


def _parts(x: Tensor, bounds: Sequence[Any], axis: int) -> list[Tensor]:
    return [along(x, axis, start, stop) for start, stop in itertools.pairwise(bounds)]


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
    return tensors if all(x.ndim for x in tensors) else together(tensors)


@replayed
def concat(arrays: Sequence[Any], /, axis: int | None = 0) -> Tensor:
    """The tensors joined along an existing axis; with None, flattened first."""
    tensors = _tensors("concat", arrays)
    if axis is None:
        return _concat(*[rt.ravel(x) for x in tensors], axis=-1)
    return _concat(*tensors, axis=from_end("concat", axis, tensors[0].ndim))


concatenate = concat


@replayed
def stack(arrays: Sequence[Any], /, axis: int = 0) -> Tensor:
    """Tensors of one shape, joined along a new axis."""
    tensors = _tensors("stack", arrays)
    axis = from_end("stack", axis, tensors[0].ndim + 1)
    shapes, message = tuple([x.shape for x in tensors]), "stack: the shapes {} must be equal"
    for shape in shapes[1:]:
        require_same(shapes[0], shape, message, shapes)
    return _concat(*[rt.expand_dims(x, axis) for x in tensors], axis=axis)


_stack = composite(
    "stack",
    lambda *arrays, axis=0: stack(arrays, axis),
    reference=lambda *arrays, axis: np.stack(arrays, axis),
    cases=[Case((2, 3), (2, 3), axis=1)],
    doc="The operands, joined along a new axis.",
)


@replayed
def hstack(arrays: Sequence[Any], /) -> Tensor:
    """Vectors joined end to end, or other tensors along their second axis."""
    tensors = [rt.atleast_1d(x) for x in _tensors("hstack", arrays)]
    return concat(tensors, 0 if tensors[0].ndim == 1 else 1)


@replayed
def vstack(arrays: Sequence[Any], /) -> Tensor:
    """Tensors joined along their first axis, with a vector as one row."""
    return concat([rt.atleast_2d(x) for x in _tensors("vstack", arrays)], 0)


@replayed
def dstack(arrays: Sequence[Any], /) -> Tensor:
    """Tensors joined along their third axis, with a vector as one row and a matrix as one layer."""
    tensors = [rt.atleast_2d(x) for x in _tensors("dstack", arrays)]
    return concat([x if x.ndim > 2 else x[..., None] for x in tensors], 2)


@replayed
def column_stack(arrays: Sequence[Any], /) -> Tensor:
    """Tensors joined along their second axis, with a vector as one column."""
    tensors = _tensors("column_stack", arrays)
    return concat([x if x.ndim > 1 else x.reshape(x.size, 1) for x in tensors], 1)


@replayed
def append(x: Any, /, values: Any, axis: int | None = None) -> Tensor:
    """`x` followed by `values` along `axis`; by default, both flattened."""
    return concat([x, values], axis)


def _split(name: str, x: Any, cuts: Any, axis: int, equal: bool) -> list[Tensor]:
    x = as_tensor(x)
    axis = from_end(name, axis, x.ndim)
    if np.iterable(cuts):
        return _parts(x, [None, *[as_size(name, i) for i in cuts], None], axis)
    count, size = int(as_size(name, cuts)), x.shape[axis]
    require(count > 0, "{}: the number of sections must be positive, got {}", name, count)
    require(count <= MOST_SECTIONS, "{}: at most {} sections, got {}", name, MOST_SECTIONS, count)
    longer = 0 if equal else size % count
    if equal:
        message = "split: size {} does not divide into {} equal sections"
        require(size % count == 0, message, size, count)
    return _parts(x, [size // count * i + derive(min, i, longer) for i in range(count + 1)], axis)


@replayed
@public_composite(
    "x",
    reference=lambda x, indices_or_sections: tuple(np.split(x, indices_or_sections)),
    cases=[Case((4, 3), indices_or_sections=2), Case((5,), indices_or_sections=(1, 3))],
)
def split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """`x` cut along `axis`: into that many equal sections, or before each of those indices."""
    return _split("split", x, indices_or_sections, axis, equal=True)


@replayed
def array_split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """`split`, where the first sections may be one longer than the others."""
    return _split("array_split", x, indices_or_sections, axis, equal=False)


def hsplit(x: Any, /, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the second axis, or along the only one."""
    return split(x, indices_or_sections, 0 if rt.ndim(x) == 1 else 1)


def vsplit(x: Any, /, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the first axis."""
    return split(x, indices_or_sections, 0)


@replayed
def unstack(x: Any, /, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices of `x` along `axis`, without that axis."""
    x = as_tensor(x)
    axis = from_end("unstack", axis, x.ndim)
    rest = (WHOLE,) * (-axis - 1)
    return tuple([get_slice(x, index=(i, *rest)) for i in range(x.shape[axis])])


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


tensor_method("__stack__", _stack_nested)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())
