"""The tape's interface, as in PyTorch: `rt.autograd.grad` and `Tensor.backward`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, ValuesView
from typing import Any

from ..core.grad_mode import enable_grad, no_grad
from ..core.graph import Node, ancestors, current_trace
from ..core.tensor import Tensor, contents, off_tape, resolved, tensor_method
from ..plugin.registry import ops
from .arithmetic import Cotangent, filled_like
from .batching import vmap
from .leaves import matching, node_behind, or_zeros, released
from .reverse import sweep

__all__ = ["backward", "grad"]

Tensors = Tensor | Sequence[Tensor]


def _tensors(values: Any, what: str) -> list[Tensor]:
    if type(values) is Tensor:
        return [resolved(values)]
    several = isinstance(values, (tuple, list, Iterator, ValuesView))
    found = list(values) if several else [values]
    for value in found:
        if not isinstance(value, Tensor):
            raise TypeError(f"{what} must be tensors, got {type(value).__name__}")
    return [resolved(value) for value in found]


def _inputs(name: str, inputs: Tensors) -> list[Tensor]:
    tensors = _tensors(inputs, f"{name}: inputs")
    if not tensors:
        raise ValueError(f"{name}: inputs cannot be empty")
    for position, x in enumerate(tensors):
        if not x.requires_grad:
            raise RuntimeError(f"{name}: input {position} does not require a gradient")
    return tensors


def _seeds(
    name: str, outputs: Tensors, given: Any, skip_constants: bool
) -> tuple[list[Node], list[Cotangent]]:
    tensors = _tensors(outputs, f"{name}: outputs")
    if not isinstance(given, (tuple, list)):
        given = [given] * (len(tensors) if given is None else 1)
    if len(given) != len(tensors):
        raise ValueError(f"{name}: got {len(given)} cotangent(s) for {len(tensors)} output(s)")
    trace: Any = current_trace()
    if trace is not None:
        trace.sweeps_tape = True
    roots, seeds = [], []
    for position, (y, g) in enumerate(zip(tensors, given)):
        if not y.requires_grad:
            if skip_constants:
                continue
            raise RuntimeError(
                f"{name}: output {position} does not require a gradient; it depends on no leaf, or "
                "was computed under no_grad or without create_graph=True"
            )
        if g is None and (y.size != 1 or y.dtype.kind == "c"):
            raise RuntimeError(
                f"{name}: output {position} has shape {y.shape} of {y.dtype}; only a real scalar "
                "can go without a cotangent"
            )
        roots.append(node_behind(y))
        g = filled_like(y, 1) if g is None else matching(g, y, f"{name}: a cotangent")
        seeds.append(Cotangent(g))
    return roots, seeds


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
    *,
    is_grads_batched: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs`, weighted by `grad_outputs`, by each of `inputs`.

    `create_graph` makes them differentiable in turn, and `retain_graph` keeps what this pass read
    for another. An input that the outputs do not depend on raises, unless `allow_unused` (it gets
    None) or `materialize_grads` (it gets zeros). With `is_grads_batched`, the cotangents and the
    results have a batch axis in front.
    """
    if is_grads_batched:
        options = (retain_graph, create_graph, allow_unused, materialize_grads)
        return vmap(lambda each: grad(outputs, inputs, each, *options))(grad_outputs)
    lenient = bool(allow_unused or materialize_grads)
    tensors = _inputs("autograd.grad", inputs)
    keep = create_graph if retain_graph is None else retain_graph
    results = []
    with enable_grad() if create_graph else no_grad():
        roots, seeds = _seeds("autograd.grad", outputs, grad_outputs, lenient)
        found = sweep(roots, seeds, [node_behind(x) for x in tensors], tape=True, free=not keep)
        for position, (x, g) in enumerate(zip(tensors, found)):
            if g is False:
                _check_unused(position, x, roots, lenient)
            unused = g is False and not materialize_grads
            results.append(None if unused else _result(g, x, create_graph))
    return tuple(results)


def _result(g: Any, like: Tensor, create_graph: bool) -> Tensor:
    result = or_zeros(g.applied() if g else None, like)
    if create_graph and g is not False and not result.requires_grad:
        # A constant slope, as of relu, has the derivative 0, and asking for that is no mistake.
        return ops.where(True, result, like)
    # A cotangent that passed through untouched may still be on the tape.
    return result if create_graph or not result.requires_grad else released(off_tape(result))


def _check_unused(position: int, x: Tensor, roots: list[Node], lenient: bool) -> None:
    earlier = [node for node in ancestors(roots, 0, True) if node is not node_behind(x)]
    if any(node.owner and node.owner() is x for node in earlier):
        raise RuntimeError(
            f"autograd.grad: input {position} was updated after the outputs used it; "
            "keep its earlier value under another name, and differentiate by that"
        )
    if not lenient:
        raise RuntimeError(
            f"autograd.grad: the outputs do not depend on input {position}; "
            "pass allow_unused=True if that is expected"
        )


def backward(
    tensors: Tensors,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient, weighted by `grad_tensors`, to the `.grad` of each leaf, or of `inputs`."""
    keep = create_graph if retain_graph is None else retain_graph
    trace: Any = current_trace()
    if trace is not None:  # each call carries this pass on into the history of the trace's inputs
        trace.retains_graph |= bool(keep)
        trace.creates_graph |= bool(create_graph)
    with enable_grad() if create_graph else no_grad():
        roots, seeds = _seeds("backward", tensors, grad_tensors, False)
        if inputs is None:
            targets = {x: x.owner() for x in ancestors(roots, 0, True) if x.leaf and x.taped}
        else:
            targets = {node_behind(x): x for x in _inputs("backward", inputs)}
        found = sweep(roots, seeds, list(targets), tape=True, free=not keep)
        for x, g in zip(targets.values(), found):
            if g is not False and x is not None and x.requires_grad:
                term, total = _result(g, x, create_graph), x.grad
                _check_unbatched(term, x)
                x.grad = term if total is None else total + term


def _check_unbatched(term: Tensor, leaf: Tensor) -> None:
    node = contents(term)[1]
    trace: Any = None if node is None else node.trace
    if trace not in (None, current_trace()) and node_behind(leaf).serial < trace.serial:
        raise RuntimeError(
            "backward: inside vmap, a leaf from outside would get one gradient per example; "
            "return the result of rt.autograd.grad instead"
        )


def _backward(
    self: Tensor,
    gradient: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient, weighted by `gradient`, to the `.grad` of each leaf, or of `inputs`."""
    backward(self, [gradient], retain_graph, create_graph, inputs=inputs)


tensor_method("backward", _backward)
