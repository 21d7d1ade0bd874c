"""`detect_nans`: a watcher that the core hands every op to, and that stops at one making a NaN.

A derivative rule may make NaNs that a mask removes later, as in the unselected branch of `where`.
So the NaN of a rule is only noted, and followed through the ops that it passes. It stops the
program when it comes out in a derivative. A rule's infinities are followed in the same way, because
the infinite slope behind a NaN often belongs to another op.
"""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

import runtime as rt

from .core.array import Array
from .core.dispatch import Op
from .core.graph import Node, ancestors, current_watcher, set_watcher
from .core.op import as_tuple
from .core.tensor import Tensor, contents, from_contents

MOST_FRAMES = 3


class Origin(NamedTuple):
    """What the user asked for, such as "log" or "the derivative of log", and where."""

    subject: str
    frames: list[tuple[str, int, str, None]]

    def told(self, event: str) -> str:
        return f"{self.subject} {event}\n{''.join(traceback.format_list(self.frames))}".rstrip()


def _here(subject: str) -> Origin:
    frames = []
    for frame, line in traceback.walk_stack(sys._getframe()):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("runtime", "runtime_plugins", "contextlib"):
            frames.append((frame.f_code.co_filename, line, frame.f_code.co_name, None))
        if len(frames) == MOST_FRAMES:
            break
    return Origin(subject, frames[::-1])


def _parts(values: Any) -> tuple[list[Array], list[Node]]:
    """The arrays and the nodes of the tensors among `values`."""
    pairs = [contents(x) for x in values if isinstance(x, Tensor)]
    return [x for x, _ in pairs if x is not None], [x for _, x in pairs if x is not None]


def _plain(value: Any) -> Tensor:
    return (
        from_contents(contents(value)[0], None) if isinstance(value, Tensor) else rt.asarray(value)
    )


def _numpy(x: Tensor) -> np.ndarray:
    return np.asarray((x.astype(rt.float32) if x.dtype.is_half else x).to_device("cpu"))


def _is_special(array: Array) -> bool:
    return array.layout.dtype.kind in "fc" and not rt.all(rt.isfinite(from_contents(array, None)))


def _how_made(op: Op, args: tuple[Any, ...], result: np.ndarray) -> str | None:
    """The call that put a NaN into `result`, or None if it only passed on those it was given."""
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


class _Notes:
    """A text for each of some arrays, for as long as anything else holds the array."""

    def __init__(self) -> None:
        self._by_id: dict[int, tuple[Array, str]] = {}

    def first(self, arrays: Iterable[Array]) -> str | None:
        return next((self._by_id[id(x)][1] for x in arrays if id(x) in self._by_id), None)

    def add(self, array: Array, text: str) -> None:
        # Two references are those of the note and of the call that counts.
        self._by_id = {k: note for k, note in self._by_id.items() if sys.getrefcount(note[0]) > 2}
        self._by_id[id(array)] = array, text


class _Watcher:
    """`replaying` is the origin of a traced op while that is run again, as `vmap` does."""

    def __init__(self) -> None:
        self.replaying: Origin | None = None
        self._rule: Origin | None = None
        self._nans, self._infinities = _Notes(), _Notes()  # of rules, and where they began

    def differentiating(self, node: Node) -> None:
        """The rule of this node is about to run."""
        subject, frames = node.origin or _here(node.op.name)
        article = "a higher derivative" if "derivative of " in subject else "the derivative"
        self._rule = Origin(f"{article} of {subject.rpartition('derivative of ')[2]}", frames)

    def releasing(self, *arrays: Array) -> None:
        """These values are about to reach the user's code."""
        if report := self._nans.first(arrays):
            raise FloatingPointError(report)

    def call(self, op: Op, args: tuple[Any, ...], attrs: dict[str, Any], in_rule: bool) -> Any:
        """Run an op. What it does inside, if it is a composite, is not watched."""
        origin = self.replaying or (self._rule if in_rule else None) or _here(op.name)
        given, sources = _parts(args)
        if not in_rule:
            self.releasing(*given)
        with detect_nans(False):
            result = op(*args, **attrs)
            arrays, nodes = _parts(as_tuple(result))
            for node in ancestors(nodes, max([x.serial + 1 for x in sources], default=0)):
                node.origin = node.origin or origin
            for array in filter(_is_special, arrays):
                self._examine(op, args, array, origin, in_rule)
        return result

    def _examine(
        self, op: Op, args: tuple[Any, ...], array: Array, origin: Origin, in_rule: bool
    ) -> None:
        given, result = _parts(args)[0], _numpy(from_contents(array, None))
        cause = self._infinities.first(given)
        if in_rule and np.isinf(result).any():
            self._infinities.add(array, cause or origin.told("is infinite"))
        if not np.isnan(result).any():
            return
        report = self._nans.first(given)
        if report is None and (call := _how_made(op, args, result)):
            report = origin.told(f"made a NaN, in {call}") + (f"\nand {cause}" if cause else "")
        if report is not None:
            self._nans.add(array, report)
            if not in_rule:
                self.releasing(array)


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
