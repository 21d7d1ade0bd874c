"""What the kit found, and how it is shown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal

MARKS = {"pass": "ok", "fail": "FAIL", "skip": "skip"}
COLUMN = 5
A_RESULT = "a result"  # what was expected of an op that raised


@dataclass(frozen=True)
class Failure:
    """What went wrong on the smallest `input` found, and a line that makes it happen again."""

    problem: str
    input: str = ""
    expected: str = ""
    actual: str = ""
    reproduce: str = ""

    def __str__(self) -> str:
        details = [(field.name, getattr(self, field.name)) for field in fields(self)[1:]]
        lines = [f"  {name + ':':<11}{text}" for name, text in details if text]
        return "\n".join([self.problem, *lines])


@dataclass(frozen=True)
class Result:
    """One check of one op. `compared` counts numbers; `reason` tells what was left out, and why."""

    check: str
    status: Literal["pass", "fail", "skip"]
    compared: int = 0
    reason: str = ""
    failure: Failure | None = None


@dataclass(frozen=True, repr=False)
class Report:
    """All checks of one op. `report["vmap"]` is one `Result`, and `str(report)` a table."""

    name: str
    results: tuple[Result, ...]

    @property
    def failed(self) -> list[str]:
        """The names of the checks that failed."""
        return [result.check for result in self.results if result.status == "fail"]

    @property
    def ok(self) -> bool:
        return not self.failed

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, check: str) -> Result:
        return {result.check: result for result in self.results}[check]

    def __repr__(self) -> str:
        rows = [
            [f"  {r.check}", MARKS[r.status], f"{r.compared or ''}", r.reason] for r in self.results
        ]
        header = [self.name, "ok" if self.ok else "FAIL", "compared", ""]
        return "\n\n".join([aligned([header, *rows]), *self.failures()])

    def failures(self) -> list[str]:
        """Each failure in full; an exception that several checks met, only once."""
        groups: dict[str, list[Result]] = {}
        for result in self.results:
            if failure := result.failure:
                key = failure.actual if failure.expected == A_RESULT else result.check
                groups.setdefault(key, []).append(result)
        return [
            f"FAIL {self.name}, {', '.join(r.check for r in group)}: {group[0].failure}"
            for group in groups.values()
        ]


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def table(reports: Sequence[Report]) -> str:
    """A row per op and a column per check, then the reasons for skips, then each failure."""
    notes: dict[str, str] = {}

    def cell(result: Result) -> str:
        if not result.reason:
            return MARKS[result.status]
        sign, verdict = ("-", "skipped:") if result.status == "skip" else ("+", "passed, but")
        return notes.setdefault(f"{verdict} {result.reason}", f"{sign}{len(notes) + 1}")

    indent = max([len(report.name) for report in reports], default=0) + 2
    names = [result.check for result in reports[0].results] if reports else []
    lines = [" " * indent + "|".ljust(COLUMN) * i + name for i, name in enumerate(names)]
    for report in reports:
        cells = "".join(cell(result).ljust(COLUMN) for result in report.results)
        lines.append(report.name.ljust(indent) + cells.rstrip())
    skips = "\n".join(f"{mark:>4} {note}" for note, mark in notes.items())
    parts = ["\n".join(lines), skips, *[text for report in reports for text in report.failures()]]
    parts.append(f"{sum(report.ok for report in reports)} of {len(reports)} op(s) conform")
    return "\n\n".join(filter(None, parts))
