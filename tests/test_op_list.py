"""docs/ops.md is what its tool would write now."""

import runpy
from pathlib import Path


def test_the_list_of_ops_is_current():
    tool = runpy.run_path(str(Path(__file__).parents[1] / "tools" / "write_op_list.py"))
    assert tool["PAGE"].read_text() == tool["page"](), "run `make docs`"
