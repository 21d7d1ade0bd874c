"""What an op's record tells the conformance kit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

Interval = tuple[float, float]


class Case:
    """One call to check: operands by position, attributes by keyword.

    A tuple operand is a shape, to be filled from the op's domain in each dtype. A function is
    called with a NumPy generator and dtype and returns an array. Anything else is passed as it is.
    """

    def __init__(self, *operands: Any, **attrs: Any) -> None:
        self.operands, self.attrs = operands, attrs


class CheckOptions(TypedDict, total=False):
    """The keywords that every constructor takes for the kit; see `Checks`."""

    domain: Interval | Sequence[Interval]
    reference: Callable[..., Any]
    cases: Sequence[Case]
    kinks: Sequence[tuple[Any, Any]]
    skip: Mapping[str, str]


@dataclass(frozen=True)
class Checks:
    """`domain`: where samples are drawn, one interval or one per input.
    `reference`: the truth, as a function of NumPy arrays and attributes; by default the kernel.
    `cases`: the shapes and attributes to try; an elementwise op needs them only for attributes.
    `kinks`: pairs of a point where the op is not smooth and its slope there, with several inputs
    a tuple each.
    `skip`: for each check that cannot apply to this op, the reason, which the report shows.
    """

    domain: Interval | Sequence[Interval] = (-2.0, 2.0)
    reference: Callable[..., Any] | None = None
    cases: Sequence[Case] = ()
    kinks: Sequence[tuple[Any, Any]] = ()
    skip: Mapping[str, str] = field(default_factory=dict)
