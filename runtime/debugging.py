"""`detect_nans`: a watcher that the core hands every op to, and that stops at one making a NaN.

A derivative rule may make NaNs that a mask removes later, as in the unselected branch of `where`.
So the NaN of a rule is only noted, and followed through the ops that it passes. It stops the
program when it comes out in a derivative.
"""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import runtime as rt

from .core.array import Array
from .core.dispatch import Op
from .core.graph import Node, ancestors, current_watcher, set_watcher
from .core.tensor import Tensor, contents, from_contents

MOST_FRAMES = 3


class Origin(NamedTuple):
    """What the user asked for, such as "log" or "the derivative of log", and where."""

    subject: str
    frames: list[tuple[str, int, str, None]]


def _here(subject: str) -> Origin:
    frames = []
    for frame, line in traceback.walk_stack(sys._getframe()):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("runtime", "runtime_plugins", "contextlib"):
            frames.append((frame.f_code.co_filename, line, frame.f_code.co_name, None))
        if len(frames) == MOST_FRAMES:
            break
    return Origin(subject, frames[::-1])


def _parts(values: Any) -> list[tuple[Any, Any]]:
    """The array and the node of each tensor among `values`."""
    return [contents(x) for x in values if isinstance(x, Tensor)]


def _plain(value: Any) -> Tensor:
    return (
        from_contents(contents(value)[0], None) if isinstance(value, Tensor) else rt.asarray(value)
    )


def _numpy(x: Tensor) -> np.ndarray:
    return np.asarray((x.astype(rt.float32) if x.dtype.is_half else x).to_device("cpu"))


def _has_nan(array: Array | None) -> bool:
    if array is None or array.layout.dtype.kind not in "fc":
        return False
    return bool(rt.any(rt.isnan(from_contents(array, None))))


def _how_made(op: Op, args: tuple[Any, ...], array: Array) -> str | None:
    """The call that put a NaN into `array`, or None if it only passed on those it was given."""
    result = _numpy(from_contents(array, None))
    operands, made = [_numpy(_plain(x)) for x in args], np.isnan(result)
    elementwise = op.kind == "elementwise"
    for x in operands:
        made = made & ~(np.isnan(x) if elementwise else np.isnan(x).any())
    if not made.any():
        return None
    index = tuple(map(int, np.unravel_index(made.argmax(), made.shape)))
    shown = [
        str(np.broadcast_to(x, made.shape)[index]) if elementwise else _summary(x) for x in operands
    ]
    place = f" at index {index} of {made.shape}" if index else ""
    return f"{op.name}({', '.join(shown)}){place}"


def _summary(x: np.ndarray) -> str:
    if x.size <= 1:
        return str(x)
    return f"{x.shape} from {x.min()} to {x.max()}"


class _Watcher:
    """`replaying` is the origin of a traced op while that is run again, as `vmap` does."""

    def __init__(self) -> None:
        self.replaying: Origin | None = None
        self._rule: Origin | None = None
        self._noted: dict[int, tuple[Array, str]] = {}

    def differentiating(self, node: Node) -> None:
        """The rule of this node is about to run."""
        subject, frames = node.origin or _here(node.op.name)
        article = "a higher derivative" if "derivative of " in subject else "the derivative"
        self._rule = Origin(f"{article} of {subject.rpartition('derivative of ')[2]}", frames)

    def call(self, op: Op, args: tuple[Any, ...], attrs: dict[str, Any], in_rule: bool) -> Any:
        """Run an op. What it does inside, if it is a composite, is not watched."""
        origin = self.replaying or (self._rule if in_rule else None) or _here(op.name)
        given = _parts(args)
        reports = [self._noted[id(array)][1] for array, _ in given if id(array) in self._noted]
        if reports and not in_rule:
            raise FloatingPointError(reports[0])
        set_watcher(None)
        try:
            result = op(*args, **attrs)
            outputs = _parts(result if isinstance(result, (tuple, list)) else [result])
            oldest = max([node.serial + 1 for _, node in given if node], default=0)
            for node in ancestors([node for _, node in outputs if node], oldest):
                node.origin = node.origin or origin
            for array in [array for array, _ in outputs if _has_nan(array)]:
                report = reports[0] if reports else _report(origin, _how_made(op, args, array))
                if report and not in_rule:
                    raise FloatingPointError(report)
                if report:
                    self._note(array, report)
        finally:
            set_watcher(self)
        return result

    def _note(self, array: Array, report: str) -> None:
        # An array that only its note holds, and the call that counts, can reach no result.
        noted = self._noted.items()
        self._noted = {key: note for key, note in noted if sys.getrefcount(note[0]) > 2}
        self._noted[id(array)] = array, report

    def releasing(self, array: Array | None) -> None:
        """A transform or the tape is about to hand this value to the user."""
        if id(array) in self._noted:
            raise FloatingPointError(self._noted[id(array)][1])


def _report(origin: Origin, call: str | None) -> str | None:
    if call is None:
        return None
    lines = "".join(traceback.format_list(origin.frames))
    return f"{origin.subject} made a NaN, in {call}\n{lines.rstrip()}"


@contextlib.contextmanager
def detect_nans(enabled: bool = True) -> Iterator[None]:
    """Raise FloatingPointError at the first op or derivative on this thread that makes a NaN.

    The error names the op, its operands and the line that called it. Compiled functions run op by
    op meanwhile. It is a context manager or a decorator; `detect_nans(False)` exempts a part.
    """
    former = current_watcher()
    set_watcher((former or _Watcher()) if enabled else None)
    try:
        yield
    finally:
        set_watcher(former)
