"""Making an error name what the user called, however deep inside it was raised."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any

from numpy.exceptions import AxisError

MISUSES = (TypeError, ValueError, IndexError)
# NumPy's and PyTorch's words for the same argument.
SYNONYMS = [("axis", "axes", "dim", "dims"), ("keepdims", "keepdim")]


def name_error(error: BaseException, name: str) -> None:
    """Begin the message with `name`. Of the names that it has, only the innermost stays."""
    if isinstance(error, AxisError) and len(error.args) > 1:  # it writes its own message
        error.args = (*error.args[:2], name)
        AxisError.__init__(error, *error.args)
    elif len(error.args) == 1 and isinstance(message := error.args[0], str):
        named = message.startswith((f"{name}:", f"{name}(", f"{name} (plugin "))
        error.args = (message if named else re.sub(r"^(\w+: (?=\w+: ))?", f"{name}: ", message),)


def blame_call(error: BaseException, function: Callable[..., Any], keywords: Iterable[str]) -> None:
    """`name_error`, and advice if one of the `keywords` is another library's."""
    if function.__name__.startswith("_"):  # the user did not call it
        return
    name_error(error, function.__name__)
    if type(error) is not TypeError or not keywords:
        return
    known = inspect.signature(function).parameters
    advice = [
        f"{ours}= for {given}="
        for words in SYNONYMS
        for given in keywords
        for ours in words
        if given in words and given not in known and ours in known
    ]
    if advice:
        error.args = (f"{error}; write {' and '.join(advice)}",)
