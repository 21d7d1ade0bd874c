"""Every built-in op passes the kit."""

import pytest

from runtime.conformance import check, ops_of


@pytest.mark.parametrize("op", ops_of("builtin"), ids=lambda op: op.name)
def test_op_conforms(op):
    report = check(op, device="cpu")
    assert report.ok, report
