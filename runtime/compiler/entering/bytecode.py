"""Which names a function's code loads, and what it does with them."""

from __future__ import annotations

import dis
import functools
import types
from typing import Any

WHOLE = object()  # any part of the value may be read
WRITTEN = object()  # it is only the target of `+=` or of an item assignment
APPENDED = object()  # it is only added to, as a log is

_VARIABLES = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_ADDERS = ("append", "extend", "add")

Uses = dict[tuple[str, str], set[Any]]


def _start(instruction: dis.Instruction) -> Any:
    positions: Any = instruction.positions
    return positions.lineno, positions.col_offset


@functools.lru_cache(maxsize=1024)
def uses_of(code: types.CodeType) -> Uses:
    """For each (kind, name) that `code` loads: the above, or the constants that index it.

    The kinds are "variable", "attribute", "module", and "optional" for an attribute that is asked
    for by a string.
    """
    found: Uses = {}
    listed = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    stores = [i for i in listed if i.opname.startswith("STORE_") and _start(i)[1] is not None]
    # The load in `a.b += 1` has the place in the source of the store; in `a.b[i] = 1`, its start.
    augmented = {i.positions for i in stores}
    indexed = {_start(i) for i in stores if i.opname == "STORE_SUBSCR"}
    for load, first, second in zip(listed, listed[1:], [*listed[2:], listed[-1]]):
        if load.opname == "IMPORT_NAME":
            found[("module", load.argval)] = {WHOLE}
        if load.opname not in _VARIABLES + _ATTRIBUTES:
            continue
        subscript = second.opname == "BINARY_SUBSCR" or second.argrepr == "[]"
        if subscript and first.opname in _CONSTANTS and isinstance(first.argval, (str, int)):
            key: object = first.argval
        elif first.opname in _ATTRIBUTES:
            key = APPENDED if first.argval in _ADDERS else WHOLE
        else:
            key = WRITTEN if load.positions in augmented or _start(load) in indexed else WHOLE
        kind = "variable" if load.opname in _VARIABLES else "attribute"
        found.setdefault((kind, load.argval), set()).add(key)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            for name, keys in uses_of(constant).items():
                found.setdefault(name, set()).update(keys)
        elif isinstance(constant, str) and {"getattr", "hasattr"}.intersection(code.co_names):
            found[("optional", constant)] = {WHOLE}
            found.setdefault(("attribute", constant), set()).add(WHOLE)
    return found
