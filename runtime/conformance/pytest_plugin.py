"""`pytest --runtime-plugin PLUGIN` adds one test for each of the plugin's ops."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pytest

from . import DEVICES, check, ops_of


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("runtime")
    group.addoption(
        "--runtime-plugin",
        action="append",
        default=[],
        metavar="PLUGIN",
        help="run the conformance kit on this plugin's ops (repeatable)",
    )
    group.addoption("--runtime-seed", type=int, default=0, help="of the kit's samples (default: 0)")
    group.addoption("--runtime-device", choices=DEVICES, help="check only this device")


@pytest.hookimpl(tryfirst=True)  # before -k deselects
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    for name in session.config.getoption("runtime_plugin"):
        items.extend(session.genitems(PluginOps.from_parent(session, name=name, nodeid=name)))


class PluginOps(pytest.Collector):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            ops = ops_of(self.name)
        except LookupError as error:
            raise self.CollectError(str(error)) from None
        for op in ops:
            yield OpItem.from_parent(self, name=op.name, op=op)


class OpItem(pytest.Item):
    def __init__(self, *, op: Any, **node: Any) -> None:
        super().__init__(**node)
        self.op = op

    def runtest(self) -> None:
        option = self.config.getoption
        report = check(self.op, seed=option("runtime_seed"), device=option("runtime_device"))
        if not report.ok:
            pytest.fail(str(report), pytrace=False)
        self.add_report_section("call", "conformance", str(report))

    def reportinfo(self) -> tuple[Any, None, str]:
        return self.path, None, f"conformance of {self.op.label}"
