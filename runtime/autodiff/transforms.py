"""`grad`, `value_and_grad`, `vjp` and `jvp`: each records `f` from fresh leaves and walks that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..core import trees
from ..core.convert import as_tensor
from ..core.tensor import Tensor
from ..core.tensor import stop_gradient as stop
from .leaves import standing_for
from .recording import Recording, split_arguments

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def _differentiated(
    name: str, fun: Function, argnums: Argnums, has_aux: bool, holomorphic: bool, allow_int: bool
) -> Function:
    @standing_for(fun, name)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        f, primals = split_arguments(name, fun, argnums, args, kwargs)
        call = Recording(name, f, primals, has_aux, allow_int)
        gradients = call.gradients(holomorphic)
        result = gradients[0] if isinstance(argnums, int) else gradients
        if name == "grad":
            return (result, *call.aux) if has_aux else result
        return (call.value(), *call.aux) if has_aux else call.value(), result

    return gradient


def value_and_grad(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """A function that returns `fun`'s value and its gradient. The options are those of `grad`.

    With `has_aux`, the result is ((value, aux), gradient).
    """
    return _differentiated("value_and_grad", fun, argnums, has_aux, holomorphic, allow_int)


def grad(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """The gradient of the real scalar function `fun` by its arguments `argnums`, which are pytrees.

    With `has_aux`, `fun` returns (value, aux), and the result is (gradient, aux). `holomorphic`
    gives a complex function's derivative. `allow_int` makes integer and bool inputs constants.
    """
    return _differentiated("grad", fun, argnums, has_aux, holomorphic, allow_int)


def vjp(fun: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and a function from its cotangent to the tuple of the primals' cotangents.

    A cotangent of None is absent: a true zero.
    """
    call = Recording("vjp", fun, primals, has_aux)

    def pullback(cotangent: Any) -> Any:
        cotangents = call.given(cotangent, call.outputs, call.output_tree, "cotangent")
        return call.like_inputs(call.pull(cotangents))

    return call.value(), pullback, *call.aux


def jvp(
    fun: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fun(*primals)` and its derivative along `tangents`. A tangent of None is a true zero."""
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError("jvp: primals and tangents must be tuples, with one entry per argument")
    call = Recording("jvp", fun, primals, has_aux)
    given = call.given(tuple(tangents), call.inputs, call.input_tree, "tangent")
    return call.value(), call.like_outputs(call.push(given)), *call.aux


def stop_gradient(x: Any) -> Any:
    """The same tensor or pytree, as a constant for every transform and for the tape."""
    if isinstance(x, Tensor):
        return stop(x)
    return trees.tree_map(lambda leaf: stop(as_tensor(leaf)), x)
