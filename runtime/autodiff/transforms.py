"""`grad`, `value_and_grad`, `vjp` and `jvp`: each records `f` from fresh leaves and walks that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..core import trees
from ..core.convert import as_tensor
from ..core.graph import Scope
from ..core.tensor import Tensor, alias, contents, snapshot
from ..core.tensor import stop_gradient as stop
from ..plugin.registry import ops
from .forward import push_forward
from .leaves import (
    check_exact,
    fresh_leaf,
    matching,
    node_behind,
    or_zeros,
    released,
    results_of,
    standing_for,
)
from .reverse import sweep
from .rules import Cotangent, filled_like

Function = Callable[..., Any]
Argnums = int | Sequence[int]


class Recording:
    """One call of `f`, kept so that derivatives can be pushed or pulled through it."""

    def __init__(
        self,
        name: str,
        f: Function,
        primals: Sequence[Any],
        has_aux: bool = False,
        allow_int: bool = False,
    ) -> None:
        self.name = name
        values, self.input_tree = trees.tree_flatten(tuple(primals))
        with Scope() as scope:
            try:
                self.inputs = [
                    alias(x) if allow_int and x.dtype.kind in "biu" else fresh_leaf(x, scope)
                    for x in map(as_tensor, values)
                ]
            except TypeError as error:
                raise TypeError(f"{name}: {error}") from None
            result = f(*self.input_tree.unflatten(map(snapshot, self.inputs)))
            if has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
                raise TypeError(f"{name}: with has_aux, the function must return (result, aux)")
            result, aux = result if has_aux else (result, None)
            values, self.output_tree = trees.tree_flatten(result)
            self.outputs = results_of(values, name)
            if not allow_int:
                check_exact(self.inputs, self.outputs, name)
            self.within(scope)
        self.aux = (trees.tree_map(released, aux),) if has_aux else ()

    def within(self, scope: Scope) -> None:
        """For a walk that must itself be recorded."""

    def check_holomorphic(self) -> None:
        for x in (*self.inputs, *self.outputs):
            if x.dtype.kind != "c":
                raise TypeError(
                    f"{self.name}: with holomorphic=True, inputs and outputs must be complex; "
                    f"got {x.dtype}"
                )

    def value(self) -> Any:
        return self.output_tree.unflatten([released(output) for output in self.outputs])

    def given(self, tree: Any, values: list[Tensor], structure: Any, what: str) -> list[Any]:
        """A user's tangents or cotangents, one per value; None stands for absent."""
        what = f"{self.name}: a {what}"
        try:
            leaves = _leaves_up_to(structure, tree)
        except ValueError as error:
            raise ValueError(f"{what} must have the structure of its value: {error}") from None
        return [None if x is None else matching(x, y, what) for x, y in zip(leaves, values)]

    def push(self, tangents: Sequence[Tensor | None]) -> list[Tensor]:
        found = push_forward(self.outputs, dict(zip(map(node_behind, self.inputs), tangents)))
        return [or_zeros(tangent, output) for tangent, output in zip(found, self.outputs)]

    def pull(self, cotangents: Sequence[Tensor | None], free: bool = False) -> list[Tensor]:
        roots, seeds = [], []
        for output, cotangent in zip(self.outputs, cotangents):
            if cotangent is not None and contents(output)[1] is not None:
                roots.append(node_behind(output))
                seeds.append(Cotangent(cotangent))
        found = sweep(roots, seeds, [node_behind(x) for x in self.inputs], free=free)
        return [or_zeros(g.applied() if g else None, x) for g, x in zip(found, self.inputs)]


def _leaves_up_to(structure: Any, tree: Any) -> list[Any]:
    """What `tree` has at each leaf of `structure`. One None may stand for a whole branch."""
    if tree is None or structure.is_leaf():
        return [tree] * structure.num_leaves
    branches = zip(structure.children(), structure.one_level().flatten_up_to(tree))
    return [leaf for branch in branches for leaf in _leaves_up_to(*branch)]


def split_arguments(
    name: str, f: Function, argnums: Argnums, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Function, list[Any]]:
    """`f` as a function of the arguments at `argnums` alone, and those arguments."""
    if argnums == 0 and len(args) == 1 and not kwargs:
        return f, [args[0]]
    chosen = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-len(args) <= i < len(args) for i in chosen):
        raise TypeError(f"{name}: argnums is {argnums}, but got {len(args)} positional argument(s)")
    if len({i % len(args) for i in chosen}) < len(chosen):
        raise ValueError(f"{name}: argnums {argnums} names an argument twice")

    def partial(*values: Any) -> Any:
        merged = list(args)
        for position, value in zip(chosen, values):
            merged[position] = value
        return f(*merged, **kwargs)

    return partial, [args[i] for i in chosen]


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

    @standing_for(fun, "grad")
    def with_gradient(*args: Any, **kwargs: Any) -> Any:
        f, primals = split_arguments("grad", fun, argnums, args, kwargs)
        call = Recording("grad", f, primals, has_aux, allow_int)
        if len(call.outputs) != 1 or not call.output_tree.is_leaf():
            raise TypeError(f"grad: the function must return one scalar, got {call.output_tree}")
        (y,) = call.outputs
        if holomorphic:
            call.check_holomorphic()
        if y.ndim or (y.dtype.kind in "bc" and not holomorphic):
            raise TypeError(
                f"grad: the function must return a real scalar, got shape {y.shape} of {y.dtype}; "
                "sum it, or use vjp or jacobian"
            )
        found = call.pull([filled_like(y, 1)], free=True)
        gradients = call.input_tree.unflatten(map(ops.conj, found) if holomorphic else found)
        value = (released(y), *call.aux) if has_aux else released(y)
        return value, gradients[0] if isinstance(argnums, int) else gradients

    return with_gradient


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
    both = value_and_grad(fun, argnums, has_aux, holomorphic, allow_int)

    @standing_for(fun, "grad")
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, result = both(*args, **kwargs)
        return (result, value[1]) if has_aux else result

    return gradient


def vjp(fun: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and a function from its cotangent to the tuple of the primals' cotangents.

    A cotangent of None is absent: a true zero.
    """
    call = Recording("vjp", fun, primals, has_aux)

    def pullback(cotangent: Any) -> Any:
        cotangents = call.given(cotangent, call.outputs, call.output_tree, "cotangent")
        return call.input_tree.unflatten(call.pull(cotangents))

    return call.value(), pullback, *call.aux


def jvp(
    fun: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fun(*primals)` and its derivative along `tangents`. A tangent of None is a true zero."""
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError("jvp: primals and tangents must be tuples, with one entry per argument")
    call = Recording("jvp", fun, primals, has_aux)
    given = call.given(tuple(tangents), call.inputs, call.input_tree, "tangent")
    return call.value(), call.output_tree.unflatten(call.push(given)), *call.aux


def stop_gradient(x: Any) -> Any:
    """The same tensor or pytree, as a constant for every transform and for the tape."""
    if isinstance(x, Tensor):
        return stop(x)
    return trees.tree_map(lambda leaf: stop(as_tensor(leaf)), x)
