"""NumPy's functions on tensors: ours of the same name runs, so the result keeps its gradient.

Where we have none, or it lacks an option, NumPy's own runs on the values, unless that would cut a
gradient.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import runtime as rt

from ..core.tensor import Tensor, tensor_method
from ..plugin.constructors import as_ufunc

Function = Callable[..., Any]
Call = tuple[tuple[Any, ...], dict[str, Any]]

NAMESPACES = {"numpy": "", "numpy.linalg": "linalg", "numpy.fft": "fft"}
RENAMED_OPTIONS = {"a_max": "max", "a_min": "min", "newshape": "shape"}
FOLDS = {
    ("add", "reduce"): "sum",
    ("multiply", "reduce"): "prod",
    ("maximum", "reduce"): "max",
    ("minimum", "reduce"): "min",
    ("logical_and", "reduce"): "all",
    ("logical_or", "reduce"): "any",
    ("add", "accumulate"): "cumulative_sum",
    ("multiply", "accumulate"): "cumulative_prod",
}
ABOUT_SHAPES = {np.shape, np.ndim, np.size}
ABOUT_DTYPES = {np.can_cast, np.iscomplexobj, np.isrealobj, np.result_type}
# What shares a name with one of ours, and means something else.
NUMPYS_OWN = {np.put_along_axis, np.save}
_ops_by_ufunc: dict[np.ufunc, Function] = {}


def _array_ufunc(x: Tensor, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
    """Runs a NumPy or SciPy ufunc as our op."""
    if not all(map(_is_known_type, map(type, inputs))):
        return NotImplemented
    name, ours = ufunc.__name__, _op_for(ufunc)
    if method == "__call__" and ours is not None and not options:
        return ours(*inputs)
    if ufunc.nout == 1 and isinstance(target := options.get("out", [None])[0], Tensor):
        if "where" not in options:
            del options["out"]
            return _stored(name, getattr(ufunc, method)(*inputs, **options), target)
    elif ours is not None and (name, method) in FOLDS:
        fold = getattr(rt, FOLDS[name, method])
        if _accepts(fold, call := (inputs, {"axis": 0} | _without_defaults(options))):
            return fold(*call[0], **call[1])
    elif ours is not None and method == "outer" and not options:
        left, right = map(rt.asarray, inputs)
        return ours(left.reshape(left.shape + (1,) * right.ndim), right)
    if method == "at" and isinstance(inputs[0], Tensor):  # NumPy would write despite read-only
        raise TypeError(f"{name}.at cannot write to a tensor; assign to an index of it instead")
    label = name if method == "__call__" else f"{name}.{method}"
    return _on_values(label, getattr(ufunc, method), inputs, options)


def _stored(name: str, result: Any, target: Tensor) -> Tensor:
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(f"{name}: the result is {result.dtype}, and `out` only {target.dtype}")
    target[...] = result
    return target


def _array_function(x: Tensor, function: Any, types: Any, args: Any, kwargs: Any, /) -> Any:
    """Runs a NumPy function as ours of the same name."""
    if not all(map(_is_known_type, types)):
        return NotImplemented
    if function in ABOUT_SHAPES:
        return function(*_replaced(args, _shaped_like), **kwargs)
    if function in ABOUT_DTYPES:
        return function(*_replaced(args, lambda t: np.empty(0, t.dtype.dtype)), **kwargs)
    ours = _function_for(function)
    if ours is not None and _accepts(ours, call := _translated(function, ours, args, kwargs)):
        return ours(*call[0], **call[1])
    return _on_values(f"{function.__module__}.{function.__name__}", function, args, kwargs)


def _is_known_type(kind: type) -> bool:
    return issubclass(kind, (Tensor, np.ndarray)) or not getattr(kind, "__array_ufunc__", None)


def _shaped_like(x: Tensor) -> Any:
    return np.broadcast_to(False, x.shape)


def _op_for(ufunc: np.ufunc) -> Function | None:
    found = _ops_by_ufunc.get(ufunc) or _search_op(ufunc)
    if found is not None:  # a miss is not remembered, as a plugin may yet bring the op
        _ops_by_ufunc[ufunc] = found
    return found


def _search_op(ufunc: np.ufunc) -> Function | None:
    name = ufunc.__name__
    for theirs, ours in ((np, rt), (sys.modules.get("scipy.special"), rt.special)):
        found = getattr(ours, name, None)
        if found is not None and as_ufunc(getattr(theirs, name, None)) is ufunc:
            return found
    alike = (op for op in rt.ops if op.kind == "elementwise" and not op.defaults)
    return next((op for op in alike if as_ufunc(op.checks.reference) is ufunc), None)


def _function_for(function: Function) -> Function | None:
    if function is np.trace:  # rt.trace records a program, and rt.linalg's takes the last axes
        return Tensor.trace
    place, name = NAMESPACES.get(function.__module__), function.__name__
    if place is None or function in NUMPYS_OWN:
        return None
    found = getattr(getattr(rt, place) if place else rt, name, None)
    return found if callable(found) else None


@functools.lru_cache(1024)
def _signature(function: Function) -> inspect.Signature | None:
    with contextlib.suppress(ValueError):  # older NumPy has none for functions written in C
        return inspect.signature(function)
    return None


def _accepts(function: Function, call: Call) -> bool:
    try:
        if (signature := _signature(function)) is not None:
            signature.bind(*call[0], **call[1])
    except TypeError:
        return False
    return True


def _without_defaults(options: dict[str, Any]) -> dict[str, Any]:
    absent = [k for k, v in options.items() if v is None and k in ("dtype", "out")]
    return {key: value for key, value in options.items() if key not in absent}


def _translated(theirs: Function, ours: Function, args: Any, kwargs: Any) -> Call:
    """NumPy's call with what it requires by position, and its options under our names."""
    source, target = _signature(theirs), _signature(ours)
    if source is None or target is None:
        return args, _without_defaults(kwargs)
    operands: list[Any] = []
    options: dict[str, Any] = {}
    for name, value in source.bind(*args, **kwargs).arguments.items():
        parameter = source.parameters[name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            operands += value
        elif parameter.kind is parameter.VAR_KEYWORD:
            options |= value
        elif name not in RENAMED_OPTIONS and (
            parameter.default is parameter.empty or parameter.kind is parameter.POSITIONAL_ONLY
        ):
            operands.append(value)
        elif not _is_default(value, parameter.default):
            options[name if name in target.parameters else RENAMED_OPTIONS.get(name, name)] = value
    # What we take only by position follows the operands.
    for parameter in list(target.parameters.values())[len(operands) :]:
        if parameter.kind is not parameter.POSITIONAL_ONLY or parameter.name not in options:
            break
        operands.append(options.pop(parameter.name))
    return tuple(operands), options


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (type(value) is type(default) is str and value == default)


def _replaced(value: Any, convert: Callable[[Tensor], Any]) -> Any:
    if isinstance(value, Tensor):
        return convert(value)
    if isinstance(value, (list, tuple)):
        items = [_replaced(item, convert) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def _on_values(name: str, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    def values(x: Tensor) -> Any:
        if x.requires_grad:
            given = f" with {', '.join(kwargs)}" if kwargs else ""
            raise TypeError(
                f"{name}{given} has no differentiable counterpart in runtime, and would cut the "
                "gradient; call .detach() first if you mean to"
            )
        return np.asarray(x)

    # The undispatched function, because tensors in other containers would lead back here.
    function = getattr(function, "_implementation", function)
    return function(
        *_replaced(args, values), **{k: _replaced(v, values) for k, v in kwargs.items()}
    )


tensor_method("__array_ufunc__", _array_ufunc)
tensor_method("__array_function__", _array_function)
