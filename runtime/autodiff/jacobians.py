"""Whole Jacobians and Hessians: one recording, and one batched sweep over a basis."""

from __future__ import annotations

from typing import Any

from ..core import trees
from ..core.graph import deriving
from ..core.tensor import Tensor
from ..plugin.registry import ops
from .batching import vmap
from .leaves import released, standing_for
from .recording import Recording, split_arguments
from .transforms import Argnums, Function


def _blocks(sweep: Function, values: list[Tensor], position: int, axis: int) -> list[Tensor]:
    """What `sweep` gives for each unit vector of one value, along the first or last axis."""
    x = values[position]
    index = ops.iota(size=x.size).to_device(x.device)
    with deriving():
        identity = ops.equal(ops.reshape(index, shape=(x.size, 1)), index).astype(x.dtype)
        units = ops.reshape(identity, shape=(x.size, *x.shape))

    def along(unit: Tensor) -> Any:
        return sweep([unit if i == position else None for i in range(len(values))])

    return vmap(along, out_axes=axis)(units)


def _jacobian(
    name: str,
    forward: bool,
    fun: Function,
    argnums: Argnums,
    has_aux: bool,
    holomorphic: bool,
    allow_int: bool = False,
) -> Function:
    @standing_for(fun, name)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        f, primals = split_arguments(name, fun, argnums, args, kwargs)
        call = Recording(name, f, primals, has_aux, allow_int)
        inputs, outputs = call.inputs, call.outputs
        if holomorphic:
            call.check_holomorphic()
        elif any(x.dtype.kind == "c" for x in (inputs if forward else outputs)):
            side, other = ("inputs", "jacrev") if forward else ("outputs", "jacfwd")
            raise TypeError(f"{name}: the {side} must be real; use {other} or holomorphic=True")
        if forward:
            columns = [_blocks(call.push, inputs, i, -1) for i in range(len(inputs))]
            rows = [[column[j] for column in columns] for j in range(len(outputs))]
        else:
            rows = [_blocks(call.pull, outputs, j, 0) for j in range(len(outputs))]
            rows = [list(map(ops.conj, row)) for row in rows] if holomorphic else rows
        results = []
        for y, row in zip(outputs, rows):
            blocks = [ops.reshape(block, shape=y.shape + x.shape) for x, block in zip(inputs, row)]
            tree = call.like_inputs(blocks)
            results.append(tree[0] if isinstance(argnums, int) else tree)
        result = trees.tree_map(released, call.like_outputs(results))
        return (result, *call.aux) if has_aux else result

    return jacobian


def jacfwd(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """The Jacobian of `fun`, of shape output + input, in forward mode: best for few inputs."""
    return _jacobian("jacfwd", True, fun, argnums, has_aux, holomorphic)


def jacrev(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """The Jacobian of `fun`, of shape output + input, in reverse mode: best for few outputs."""
    return _jacobian("jacrev", False, fun, argnums, has_aux, holomorphic, allow_int)


jacobian = jacrev


def hessian(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """The second derivatives of `fun`, of shape output + input + input."""
    options = argnums, has_aux, holomorphic
    return _jacobian("hessian", True, _jacobian("hessian", False, fun, *options), *options)
