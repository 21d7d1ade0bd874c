"""The four ways to state an op. What they return can be called without being registered."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Unpack

import numpy as np

from ..core.dispatch import ExpansionPlan, Op
from ..core.dtypes import DType, as_dtype, promote_types
from ..core.functions import Function, Routine
from ..core.kernels import Elementwise, Kernel
from ..core.loop import Loop, PythonLoop, ufunc_loops
from ..core.plans import Plan
from .checks import CheckOptions, Checks
from .rules import Batch, Partials, Products, Rule, Transposes

Promote = Callable[..., Sequence[DType]]
Rules = Sequence[Rule | None] | Rule


def common_dtype(*dtypes: DType) -> tuple[DType, ...]:
    """A `promote` rule that casts all inputs to the dtype that holds them all."""
    return (functools.reduce(promote_types, dtypes),) * len(dtypes)


def elementwise(
    name: str,
    kernel: Any,
    partials: Sequence[Any] | None = None,
    *,
    attrs: Mapping[str, Any] | None = None,
    dtypes: Sequence[Any] = ("float32", "float64"),
    outputs: int = 1,
    promote: Promote | None = None,
    complex: Callable[..., Any] | None = None,
    expansion: Callable[..., Any] | None = None,
    arithmetic: Literal["+", "-", "*", "/", "**2", "**3", "neg", "copy"] | None = None,
    cuda: str | Sequence[str] | None = None,
    doc: str | None = None,
    **checks: Unpack[CheckOptions],
) -> Op:
    """An op that maps each element of its broadcast inputs on its own.

    kernel: a ufunc, loops of a `NativeLibrary`, a Python function of arrays, or a list of these, of
        which the first that has a signature serves it. Halves run on the float32 loop.
    partials: per input, a number or `rule(*inputs, out, **attrs)`, written in ops and holomorphic.
        A rule may return a number or a `Selected`; with several outputs it gets them as a tuple and
        returns one partial for each. Differentiating by an input whose rule is None raises.
    attrs: the attributes and their defaults. Native loops read them from their context.
    dtypes, outputs: what a Python function takes, and how many arrays of that dtype it returns.
    promote: `promote(*dtypes)` gives what the inputs are cast to before a loop is chosen.
    complex: a function of tensors that stands in when an input is complex.
    expansion: the same as a function of other ops. A compiled program runs it in place of the
        kernel, and so shares its parts with their other users. Derivatives use `partials`, but
        `jet` of a high order may differentiate the expansion of an op with one input.
    arithmetic: the IEEE operation that this op is exactly; the compiler may merge and collect it.
    cuda: the scalar expression in x, y and z for the GPU, if the loops do not carry one; with
        several outputs, one for each. It may use all that an expression of `loops.h` may.
    """
    parts = list(kernel) if isinstance(kernel, list) else [kernel]
    parts = [as_ufunc(part) or part for part in parts]
    if partials is not None and not isinstance(partials, (tuple, list)):
        raise TypeError(f"{name}: `partials` is a list with one per input, got {partials!r:.60}")
    arity = _arity(parts[0], partials, attrs or {})
    if partials is not None and len(partials) != arity:
        raise ValueError(f"{name}: the kernel has {arity} input(s), but {len(partials)} partial(s)")
    reference = next((part for part in parts if callable(part)), None)
    if reference is not None:
        checks.setdefault("reference", reference)

    def loops() -> list[Loop]:
        return [x for part in parts for x in loops_of(part, op.label, arity, outputs, dtypes)]

    op = Op(
        _checked_name(name),
        "elementwise",
        kernel=Elementwise(loops),
        function=expansion,
        rules=Partials(tuple(partials) if partials is not None else (None,) * arity),
        arity=arity,
        defaults=dict(attrs or {}),
        promote=promote,
        otherwise=complex,
        arithmetic=arithmetic,
        devices={"cuda": cuda} if cuda else None,
        checks=_checks(name, checks),
        doc=doc,
        module=_calling_module(),
    )
    return op


def linear(
    name: str,
    kernel: Kernel | Callable[..., Any],
    shape: Callable[..., Any] | None,
    transpose: Rules,
    *,
    joint: bool = True,
    accumulate: Rule | None = None,
    overwrite: Rule | None = None,
    passes_masks: bool = False,
    batch: Batch = None,
    dtypes: Sequence[Any] | None = None,
    promote: Promote | None = None,
    cuda: Callable[..., Any] | None = None,
    doc: str | None = None,
    **checks: Unpack[CheckOptions],
) -> Op:
    """An op that is linear in its inputs: in all together if `joint`, else in each, like a product.

    transpose: per input, `rule(g, *inputs, **attrs)`, the adjoint applied to the cotangent `g`, or
        None for an input such as an index. For any number of inputs, one rule that returns a list.
        Of an input that the op is linear in, a rule may read only the shape and dtype; the other
        factors of a product arrive conjugated.
    accumulate: `rule(total, g, *inputs, **attrs)` adds the first input's transpose to `total`,
        which it may reuse, for an op whose transpose touches few elements.
    overwrite: `rule(g, *inputs, **attrs)` is the first input's transpose once more, for when it may
        reuse `g`, for an op that changes few elements.
    passes_masks: the op only moves or adds elements, and its transpose works on bools too; what a
        `where` did not select then stays exactly 0 through it.
    The other arguments are those of `custom`.
    """
    rules = Transposes(transpose, joint, accumulate, passes_masks, batch, overwrite)
    return _shaped(name, "linear", kernel, shape, rules, dtypes, promote, cuda, doc, checks)


def custom(
    name: str,
    kernel: Kernel | Callable[..., Any],
    shape: Callable[..., Any] | None,
    *,
    jvp: Rules | None = None,
    vjp: Rules | None = None,
    differentiable: bool = True,
    batch: Batch = None,
    dtypes: Sequence[Any] | None = None,
    promote: Promote | None = None,
    cuda: Callable[..., Any] | None = None,
    doc: str | None = None,
    **checks: Unpack[CheckOptions],
) -> Op:
    """Any other op. One of `jvp` and `vjp` is enough: the other is its transpose.

    kernel: `kernel(*arrays, **attrs)` on read-only NumPy arrays, or a kernel form such as `Reduce`.
    shape: `shape(*specs, **attrs)` gives the result's `Spec`, or a tuple of them. Sizes may be
        unknown: check them with `require`. None if the result's size depends on the data.
    jvp: per input, `rule(tangent, *inputs, out, **attrs)`; or one `rule(tangents, *inputs, out)`.
    vjp: per input, `rule(g, *inputs, out, **attrs)`; or one `rule(g, wanted, *inputs, out)` that
        returns a list. With several outputs, `g` and `out` are tuples. In a tuple or list, None is
        an absent derivative. An op that its own `jvp` applies to a tangent needs a `vjp` too.
    differentiable: False if the result is a constant as far as derivatives go, like an index.
    batch: for `vmap`: "leading" if an extra first axis on all inputs just carries through, or
        `rule(batched, *inputs, **attrs)`, where `batched` tells which inputs have such an axis.
        Without it, the op is looped.
    dtypes: what the first input may be, after `promote`; by default, anything.
    cuda: the kernel as a function of CuPy arrays.
    """
    rules = Products(jvp, vjp, batch)
    return _shaped(
        name, "custom", kernel, shape, rules, dtypes, promote, cuda, doc, checks, differentiable
    )


class _Shortcut(Routine):
    """A composite's routine: where it declines, the function runs, on tensors."""

    def general_plan(self, op: Any, *call: Any) -> Plan:
        return ExpansionPlan(op)


def composite(
    name: str,
    function: Callable[..., Any],
    *,
    kernel: Callable[..., Any] | None = None,
    routine: Mapping[str, Any] | None = None,
    jvp: Rules | None = None,
    vjp: Rules | None = None,
    batch: Batch = None,
    dtypes: Sequence[Any] | None = None,
    promote: Promote | None = None,
    doc: str | None = None,
    **checks: Unpack[CheckOptions],
) -> Op:
    """An op that is `function(*inputs, **attrs)` of other ops.

    kernel: a faster function of NumPy arrays, for eager calls on the CPU.
    routine: or a `Routine`'s `choose` and `independent`, by name. Compiled programs may run it too.
        Where it declines or fails, `function` runs.
    jvp, vjp: a more accurate rule than differentiating `function`; see `custom`, also for the rest.
    With neither a kernel nor a rule, `function` gets its operands as they came, unpromoted.
    """
    form = None if kernel is None else Function(kernel)
    return Op(
        _checked_name(name),
        "composite",
        function=function,
        kernel=form if routine is None else _Shortcut(function, **routine),
        rules=None if jvp is None and vjp is None else Products(jvp, vjp, batch),
        dtypes=None if dtypes is None else tuple(map(as_dtype, dtypes)),
        promote=promote,
        checks=_checks(name, checks),
        doc=doc or function.__doc__,
        module=_calling_module(),
    )


def _shaped(
    name: str,
    kind: str,
    kernel: Kernel | Callable[..., Any],
    shape: Callable[..., Any] | None,
    rules: Transposes | Products,
    dtypes: Sequence[Any] | None,
    promote: Promote | None,
    cuda: Callable[..., Any] | None,
    doc: str | None,
    checks: CheckOptions,
    differentiable: bool = True,
) -> Op:
    if not isinstance(kernel, Kernel):
        checks.setdefault("reference", kernel)
        kernel = Function(kernel)
    return Op(
        _checked_name(name),
        kind,
        kernel=kernel,
        shape=shape,
        rules=rules,
        dtypes=None if dtypes is None else tuple(map(as_dtype, dtypes)),
        promote=promote,
        devices={"cuda": cuda} if cuda else None,
        differentiable=differentiable,
        checks=_checks(name, checks),
        doc=doc,
        module=_calling_module(),
    )


def _calling_module() -> str | None:
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return None if frame is None else frame.f_globals.get("__name__")


def _checks(name: str, options: CheckOptions) -> Checks:
    """A constructor takes any keyword, so a misspelt one of its own arrives here."""
    if unknown := options.keys() - CheckOptions.__optional_keys__:
        raise TypeError(f"{name}: an op has no option {min(unknown)!r}")
    return Checks(**options)


def _checked_name(name: str) -> str:
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise ValueError(f"an op's name must be an ASCII identifier, got {name!r}")
    return name


def as_ufunc(kernel: Any) -> np.ufunc | None:
    """The ufunc that `kernel` is or wraps: SciPy's array-API wrappers and Numba's hide one."""
    for candidate in (kernel, getattr(kernel, "ufunc", None), getattr(kernel, "__wrapped__", None)):
        if isinstance(candidate, np.ufunc):
            return candidate
    return None


def _arity(kernel: Any, partials: Sequence[Any] | None, attrs: Mapping[str, Any]) -> int:
    if isinstance(kernel, np.ufunc):
        if kernel.signature is not None:
            raise TypeError(f"{kernel.__name__} is not elementwise: it has core dimensions")
        return kernel.nin
    if isinstance(kernel, tuple):
        return len(kernel[0].inputs)
    if not callable(kernel):
        raise TypeError(f"a kernel is a ufunc, native loops or a function, got {kernel!r:.60}")
    if partials is not None:
        return len(partials)
    return sum(name not in attrs for name in inspect.signature(kernel).parameters)


def loops_of(
    kernel: Any, label: str, arity: int, outputs: int, dtypes: Iterable[Any]
) -> Sequence[Loop]:
    if isinstance(kernel, np.ufunc):
        return ufunc_loops(kernel)
    if isinstance(kernel, tuple):
        return kernel
    return [PythonLoop(kernel, (d,) * arity, (d,) * outputs, label) for d in map(as_dtype, dtypes)]
