"""The manual's Python blocks run as they stand. Those of one page run in order, as one script.

A block that needs more than `make test` installs says so in its first line: `# Needs: gpu`, or
module names, as in `# Needs: torch, jax`. It is left out where they are missing. A page with a
block that says `# Needs: mpiexec` runs as two ranks.
"""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from launching import run_ranks

import runtime as rt

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```(?:python3?|py)\b.*\n((?:.*\n)*?)\1```", re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if BLOCK.search(page.read_text())
]


def is_available(need):
    if need == "gpu":
        try:
            rt.zeros(1, device="cuda")
        except (ImportError, RuntimeError, ValueError):
            return False
        return True
    return need == "mpiexec" or importlib.util.find_spec(need) is not None


def script_of(text):
    """The blocks that can run here, each on the lines that it has in the page; and their needs."""
    lines, needed = [""] * len(text.splitlines()), set()
    for block in BLOCK.finditer(text):
        code = [line.removeprefix(block[1]) for line in block[2].splitlines()]
        marker = re.match(r"\s*# Needs: (.*)", block[2], re.IGNORECASE)
        needs = re.findall(r"\w+", marker[1].lower()) if marker else []
        if all(map(is_available, needs)):
            start = text.count("\n", 0, block.start(2))
            lines[start : start + len(code)] = code
            needed.update(needs)
    return "\n".join(lines), needed


def test_blocks_keep_their_lines_and_missing_needs_leave_them_out():
    page = "a\n```python\nx = 1\n```\n```sh\nls\n```\n  ```python\n  y = 2\n  ```\n"
    script, _ = script_of(page + "```python\n# Needs: no_such_module\nz = 3\n```\n")
    assert {i: line for i, line in enumerate(script.split("\n"), 1) if line} == {
        3: "x = 1",
        9: "y = 2",
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path):
    text, needs = script_of(page.read_text())
    if not text.strip():
        pytest.skip("every block needs something that is missing")
    script = tmp_path / f"page_{page.stem}.py"
    script.write_text(text)
    if "mpiexec" in needs:
        run_ranks(script)
        return
    result = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=os.environ | {"MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, f"line numbers are those of {page.name}\n{result.stderr}"
