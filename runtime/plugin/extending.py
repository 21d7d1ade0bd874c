"""Adding a kernel for another dtype or device to an op that exists."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from ..core.dispatch import Op
from ..core.dtypes import as_dtype
from ..core.functions import Function
from ..core.kernels import Elementwise
from ..core.plans import forget_plans
from .constructors import as_ufunc, loops_of


@dataclass(frozen=True)
class ExtraKernel:
    """A further kernel for `op`, given as itself or by name. It displaces none of the op's own.

    Return it from the hook `runtime_kernels`, or pass it to `register`.

    kernel: what the op's constructor takes as `kernel`, or for "cuda" as `cuda`.
    dtypes: what it is for. A Python function needs them; a ufunc or native loops by default serve
        every signature that the op lacks.
    """

    op: Op | str
    kernel: Any
    _: KW_ONLY
    dtypes: Sequence[Any] = ()
    device: str = "cpu"

    def add_to(self, op: Op, plugin: str) -> None:
        label = f"{op.name} (plugin {plugin})"
        if self.device != "cpu":
            self._add_device(op)
        elif type(op.kernel) is Elementwise:
            self._add_loops(op, label)
        elif isinstance(op.kernel, Function):
            self._add_function(op, label)
        else:
            raise TypeError(
                f"{op.label} has no CPU kernel of its own; extend the ops it is made of"
            )
        forget_plans()

    def _add_device(self, op: Op) -> None:
        if op.function is not None:
            raise TypeError(f"{op.label} is a composite; extend the ops it is made of")
        if self.device in op.devices:
            raise ValueError(f"{op.label} already has a kernel for {self.device}")
        op.devices[self.device] = self.kernel

    def _add_loops(self, op: Op, label: str) -> None:
        known, dtypes = op.kernel.signatures, set(map(as_dtype, self.dtypes))
        outputs = len(next(iter(known.values()))[0])
        offered = loops_of(as_ufunc(self.kernel) or self.kernel, label, op.arity, outputs, dtypes)
        if not offered:
            raise ValueError(f"a kernel for {op.label} that is a Python function needs `dtypes`")
        if (len(offered[0].inputs), len(offered[0].outputs)) != (op.arity, outputs):
            raise TypeError(
                f"a kernel for {op.label} needs {op.arity} input(s), {outputs} output(s)"
            )
        loops = [
            loop
            for loop in offered
            if loop.inputs not in known
            and (not dtypes or dtypes.issuperset(loop.inputs))
            and not (op.otherwise and any(dtype.kind == "c" for dtype in loop.inputs))
        ]
        if not loops:
            raise ValueError(f"the new kernel takes no dtype that {op.label} lacks")
        op.kernel.extend(lambda: loops)
        op.use_kernel(op.kernel, op.dtypes)

    def _add_function(self, op: Op, label: str) -> None:
        dtypes = tuple(map(as_dtype, self.dtypes))
        if not dtypes:
            raise ValueError(f"a kernel for {op.label} that is a Python function needs `dtypes`")
        if op.dtypes is None or set(dtypes) & set(op.dtypes):
            raise ValueError(f"{op.label} already has a kernel for {', '.join(map(str, dtypes))}")

        added = Function(self.kernel, op.kernel.widens, label)
        extras = {**op.kernel.extras, **dict.fromkeys(dtypes, added)}
        op.use_kernel(replace(op.kernel, extras=extras), op.dtypes + dtypes)
