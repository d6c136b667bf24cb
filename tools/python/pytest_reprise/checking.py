"""--reprise-check. The whole run is checked at once, so each test's reports wait until the end."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

import reprise
from reprise import _program

from . import settings, shared


@dataclass
class Test:
    item: pytest.Item
    reports: list[pytest.TestReport]
    first: int  # of its launches
    end: int
    failure: list[str] = field(default_factory=list)


def _text(finding: reprise.Finding, is_undecided: bool) -> list[str]:
    kind = f"{finding.kind}, undecided," if is_undecided else finding.kind
    places = "".join(f", {place}" for place in (finding.source, finding.line and f"from {finding.line}") if place)
    name = finding.json["short_name"] or finding.kernel
    return [f"{kind} in {name}{places}", *(f"  {line}" for line in finding.details)]


class Checking:
    def __init__(self, config: pytest.Config) -> None:
        self.capture = shared.scratch() / "tests.reprise"
        self.rules = settings.rules_file(config)
        self.tests: list[Test] = []
        self.is_wanted = True
        self.failed = 0  # by themselves
        self.problems: list[str] = []  # that belong to no test
        self.summary = "no launch was recorded, so nothing was checked"
        config.option.dist = "no"  # xdist would report a test before it has been checked

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        first = shared.next_launch()
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        self.tests.append(Test(item, reports, first, shared.next_launch()))
        self.failed += any(report.failed for report in reports)
        if self.failed == item.config.option.maxfail != 0:
            item.session.shouldfail = f"stopping after {self.failed} failures"
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            return (yield)
        except KeyboardInterrupt as interruption:
            self.is_wanted = isinstance(interruption, pytest.Session.Interrupted)
            raise
        finally:
            self._check_and_report(session)

    def _check_and_report(self, session: pytest.Session) -> None:
        why_not: str | None = "the run was interrupted"
        try:
            if self.is_wanted:
                self._check()
                why_not = None
        except reprise.Error as error:
            why_not = str(error)
        finally:
            if why_not:
                self._blame(self.tests, [f"the test was not checked: {why_not}"])
                self.summary = "nothing was checked"
            for test in self.tests:
                self._report(test)
            session.testsfailed += bool(self.problems)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        shared.keep_failures(session)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(f"reprise: {self.summary}")
        if self.problems:
            terminalreporter.write_sep("=", "reprise: not in any one test", red=True)
        for line in self.problems:
            terminalreporter.write_line(line)

    def _check(self) -> None:
        position = _program.position()
        _program.finish()
        if not any(entry.is_dir() for entry in self.capture.iterdir()):
            return
        shared.free_gpu_memory()
        self.process = position and position.process
        report = reprise.check(self.capture, rules=self.rules)
        self.summary = f"{report.summary['checked']} of {report.summary['launches']} launches were checked in full"
        for finding in report.findings + report.undecided:
            lines = _text(finding, any(finding is one for one in report.undecided))
            tests = list(self._tests_in(finding.json["occurs_in"], finding.id is None))
            if len(tests) > 1:
                also = "; a copy between two tests counts for both" if finding.id is None else ""
                lines.append(f"  that is its first occurrence, and it occurs in {len(tests)} tests{also}")
            self._blame(tests, lines)
        for some in report.json["incomplete"]:
            unknown = [test for test in self.tests if test.end > test.first]
            tests = list(self._tests_in(some["occurs_in"], False)) if some["occurs_in"] else unknown
            self._blame(tests, [f"not every launch was checked in full: {some['reason']}"])
        self.problems += [f"not checked: {text}" for text in report.json["not_checked"]]

    def _tests_in(self, ranges: list[str], is_copy: bool) -> Iterator[Test]:
        """A copy goes by the number of the next launch."""
        spans = [text.split(":")[1].split("-") for text in ranges if int(text.split(":")[0]) == self.process]
        for test in self.tests:
            if any(max(test.first, int(span[0])) < min(test.end + is_copy, int(span[-1]) + 1) for span in spans):
                yield test

    def _blame(self, tests: list[Test], lines: list[str]) -> None:
        for test in tests:
            test.failure += lines
        if not tests:
            self.problems += lines

    def _report(self, test: Test) -> None:
        item = test.item
        if test.failure and not settings.is_skipped(item):
            call = next((report for report in test.reports if report.when == "call"), test.reports[0])
            shared.fail_report(item, call, test.failure)
            if call.skipped:
                self.problems += [f"{item.nodeid}:", *test.failure]
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in test.reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
