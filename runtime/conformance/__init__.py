"""The conformance kit: `check(op)` tests an op from its record alone."""

from .report import Failure, Report, Result, table
from .runner import CHECKS, DEVICES, check
from .selection import ops_of

__all__ = ["CHECKS", "DEVICES", "Failure", "Report", "Result", "check", "ops_of", "table"]
