"""Fused passes for eager code: a partial times a large derivative, and scripts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..autodiff.rules import use_compiler
from ..core import scripts, trees
from ..core.grad_mode import enable_grad
from ..core.graph import NodeKind, Scope, ancestors
from ..core.layout import Spec
from ..core.sizes import frozen
from ..core.tensor import Tensor, contents, placeholder
from .jit import Function, Jit
from .recorded import remember

MOST_RULES = 256
FEWEST_PASSES = 3  # of two, the second already runs in the memory of the first

_compiled: dict[Any, Jit | None] = {}


def _passes(f: Function, tensors: Sequence[Tensor | None]) -> int:
    """How many ops `f` runs; 0 if it looks at values, which a trace does not have."""
    with Scope() as scope:
        inputs = [x if x is None else placeholder(Spec(x.shape, x.dtype), scope) for x in tensors]
        try:
            nodes = [contents(y)[1] for y in trees.tree_leaves(f(*inputs))]
        except TypeError:
            return 0
    order = ancestors([node for node in nodes if node is not None], scope.serial)
    return sum(node.kind == NodeKind.APPLY for node in order)


def run_fused(
    function: Callable[..., Any], settings: tuple[Any, ...], tensors: Sequence[Tensor | None]
) -> Any:
    """`function(*settings, *tensors)`, compiled; or NotImplemented where that would not pay.

    The settings begin with the op, its attributes and the position of the partial.
    """
    key = (function, frozen(settings), *[x if x is None else x.dtype for x in tensors])
    compiled = _compiled.get(key, NotImplemented)
    if compiled is NotImplemented:
        rule = functools.partial(function, *settings)
        pays = _passes(rule, tensors) >= FEWEST_PASSES
        compiled = Jit(lambda partial, *inputs: rule(*inputs)) if pays else None
        remember(_compiled, key, compiled, MOST_RULES)
    if compiled is None:
        return NotImplemented
    # As an argument, the partial has jit guard whatever it reads from outside.
    op, _, position, *_ = settings
    return compiled(op.rules.partials[position], *tensors)


def compiled_script(script: Function, tensors: Sequence[Tensor]) -> Jit:
    """Traced on plain values, so that a call has the same bits with and without derivatives."""
    compiled = Jit(script, guarded=False)
    with enable_grad():
        compiled(*[x.detach() for x in tensors])
    return compiled


use_compiler(run_fused)
scripts.use_compiler(compiled_script)
