"""Laying buffers out in one piece of memory, where those that are never live together overlap."""

from __future__ import annotations

import bisect
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)


def last_uses(steps: Sequence[Iterable[Key]]) -> list[list[Key]]:
    """For each step, the buffers that no later step uses."""
    last = {key: index for index, used in enumerate(steps) for key in used}
    ending: list[list[Key]] = [[] for _ in steps]
    for key, index in last.items():
        ending[index].append(key)
    return ending


def place(steps: Sequence[Iterable[Key]], sizes: Mapping[Key, int]) -> tuple[dict[Key, int], int]:
    """An offset for each key of `sizes` that the steps use, and the total size."""
    offsets: dict[Key, int] = {}
    gaps: list[tuple[int, int]] = []  # start and end, in order
    total = 0
    for used, ending in zip(steps, last_uses(steps)):
        for key in used:
            if key in offsets or key not in sizes:
                continue
            size = sizes[key]
            fitting = [
                (end - start, i) for i, (start, end) in enumerate(gaps) if end - start >= size
            ]
            if fitting:
                start, end = gaps.pop(index := min(fitting)[1])
                if start + size < end:
                    gaps.insert(index, (start + size, end))
            else:
                start = gaps.pop()[0] if gaps and gaps[-1][1] == total else total
                total = start + size
            offsets[key] = start
        for key in ending:
            if key in sizes:
                _free(gaps, offsets[key], offsets[key] + sizes[key])
    return offsets, total


def _free(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    index = bisect.bisect(gaps, (start, end))
    if index < len(gaps) and gaps[index][0] == end:
        end = gaps.pop(index)[1]
    if index and gaps[index - 1][1] == start:
        index -= 1
        start = gaps.pop(index)[0]
    gaps.insert(index, (start, end))


def padded(nbytes: int) -> int:
    """Whole cache lines; an odd number of them, so that large buffers do not share cache sets."""
    lines = max(1, -(-nbytes // 64))
    return 64 * (lines if lines < 16 else (lines + 2) | 1)
