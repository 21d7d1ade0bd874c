from typing import Any

from .op import Record
from .plans import Plan
from .tensor import Tensor

class Op(Record):
    """An op. Call it with its operands by position and its attributes by keyword."""

    # The few ops with several outputs return a tuple, which unpacks and indexes as a tensor does.
    def __call__(self, *args: Any, **attrs: Any) -> Tensor: ...
    def reusing(self, *args: Any, **attrs: Any) -> Tensor: ...

class ExpansionPlan(Plan):
    def __init__(self, op: Op) -> None: ...
