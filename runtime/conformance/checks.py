"""The form of a check: which samples it takes, and what it does with each."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .samples import Sample
from .subject import Subject

Samples = Callable[[Subject], Iterable[Sample]]
Run = Callable[[Subject, Sample], int]
Remark = Callable[[Subject], str]


@dataclass(frozen=True)
class Check:
    """`run` returns how many numbers it compared. An `essential` check fails if that stays 0.

    `remark` tells, once the check has passed, what it could not cover.
    """

    name: str
    samples: Samples
    run: Run
    essential: bool
    shrinks: bool
    remark: Remark


def over(
    samples: Samples,
    *,
    name: str | None = None,
    essential: bool = False,
    shrinks: bool = True,
    remark: Remark = lambda subject: "",
) -> Callable[[Run], Check]:
    """Make a function of one sample a check."""
    return lambda run: Check(name or run.__name__, samples, run, essential, shrinks, remark)
