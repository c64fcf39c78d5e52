"""`pytest --kautopsy` watches each test, and fails the one that causes an error."""

from __future__ import annotations

import shutil
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from . import _marks
from ._blocks import Block
from ._run import Json

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

MOST_NAMED_TESTS = 3


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("kautopsy").addoption(
        "--kautopsy",
        action="store_true",
        help="fail each test that makes a NaN, an infinity or another error",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "no_kautopsy: --kautopsy does not watch this test")
    if config.getoption("--kautopsy"):
        config.pluginmanager.register(Watcher())
        config.pluginmanager.register(Summary())


def remarks_in(report: Json) -> list[str]:
    """What fails no test, but must not pass for clean."""
    warnings = [f"warning: {one['message']}" for one in report["findings"] if one["severity"] == "warning"]
    gaps = [": ".join(filter(None, ["unchecked", one["op"], one["reason"]])) for one in report["unchecked"]]
    # Most suites have tests that launch nothing.
    return warnings + [
        gap for gap in gaps if not gap.startswith("unchecked: NOTHING WAS RECORDED: the block")
    ]


class Watcher:
    """A test shares one block with its setup, whose NaN it may discard. Its teardown has another."""

    def __init__(self) -> None:
        self.block: Block | None = None

    def begin(self, item: pytest.Item) -> None:
        if item.get_closest_marker("no_kautopsy"):
            return
        try:
            self.block = Block(_marks.NONFINITE, home=str(item.config.invocation_params.dir))
        except (OSError, ValueError) as error:
            pytest.exit(f"--kautopsy cannot watch the tests: {error}", pytest.ExitCode.USAGE_ERROR)

    def end(self) -> tuple[Json, str] | None:
        """The text is empty unless there is an error. Only then is the run kept."""
        block, self.block = self.block, None
        if not block or not block.is_open:
            return None
        report, text = block.verdict(ends=True)
        if any(finding["severity"] == "error" for finding in report["findings"]):
            return report, text
        shutil.rmtree(block.path, ignore_errors=True)
        return report, ""

    # Nothing is captured yet, so the verdict on a crash reaches the terminal.
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self.begin(item)
        yield
        self.end()

    # Other plug-ins run a test several times in one protocol.
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if not self.block:
            self.begin(item)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        goes_on = call.when == "setup" and call.excinfo is None
        verdict = None if goes_on else self.end()
        if verdict and call.when != "teardown":
            self.begin(item)
        if verdict and verdict[1] and call.excinfo is None:
            call.excinfo = pytest.CallInfo.from_call(
                lambda: pytest.fail(verdict[1], False), call.when
            ).excinfo
        outcome = yield
        if not verdict:
            return
        report, (facts, text) = outcome.get_result(), verdict
        # An attribute of a report reaches xdist's controller.
        report.kautopsy = {"launches": facts["launch_count"], "remarks": remarks_in(facts)}
        if text and text.splitlines()[0] not in report.longreprtext:
            report.sections.append(("kautopsy", text))
            if report.skipped and not hasattr(report, "wasxfail"):
                report.kautopsy["remarks"].append(text.splitlines()[0].removeprefix("kautopsy: "))


class Summary:
    def __init__(self) -> None:
        self.launches = 0
        self.launching_tests: set[str] = set()
        self.remarks: dict[str, dict[str, None]] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not (facts := getattr(report, "kautopsy", None)):
            return
        self.launches += facts["launches"]
        if facts["launches"]:
            self.launching_tests.add(report.nodeid)
        for remark in facts["remarks"]:
            self.remarks.setdefault(remark, {})[report.nodeid] = None

    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> None:
        terminalreporter.section("kautopsy")
        for remark, tests in self.remarks.items():
            named = ", ".join(list(tests)[:MOST_NAMED_TESTS])
            others = f" and {len(tests) - MOST_NAMED_TESTS} more" if len(tests) > MOST_NAMED_TESTS else ""
            terminalreporter.line(f"{remark} (in {named}{others})")
        if self.launches:
            terminalreporter.line(
                f"launches watched: {self.launches}, in {len(self.launching_tests)} of the tests"
            )
        else:
            terminalreporter.line("NOTHING WAS RECORDED: no test launched anything that kautopsy could see")
