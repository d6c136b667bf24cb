"""--reprise and --reprise-update, in the process that runs the tests."""

import contextlib
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

import reprise
from reprise import _program

from . import files, repeatable, settings, shared


class Goldens:
    def __init__(self, config: pytest.Config, updates: bool) -> None:
        self.config, self.updates, self.scratch = config, updates, shared.scratch()
        self.rules = {"defaults": settings.default_rules(config), "rules": str(settings.rules_file(config) or "")}
        self.collected: dict[Path, set[Path]] = {}
        self.partial: set[Path] = set()
        self.selection = contextlib.ExitStack()
        self.first = 0
        self.has_run = self.has_failed = False
        self.notes: dict[str, shared.Json] = {}  # of the running test
        self.failed_late = 0
        self.untraced: list[str] = []
        config.option.randomly_reset_seed = False  # pytest-randomly would seed each run in another way

    # ---- Which tests exist

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            self.collected.setdefault(collector.path, set())

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        if not report.passed:
            self.partial.add(collector.path)
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.collected.setdefault(item.path, set()).add(files.golden_of(item))

    def pytest_collection_finish(self) -> None:
        names_tests = any("::" in argument for argument in self.config.args) or self.config.getoption("lf", False)
        stale = files.stale_goldens(self.config, self.collected, set(self.collected) if names_tests else self.partial)
        shared.add_note(self.scratch, "stale", {"files": list(map(str, stale))})

    # ---- One test

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self.first, self.has_run, self.has_failed, self.notes = shared.next_launch(), False, False, {}
        repeatable.seed(files.golden_of(item).name)
        if not settings.is_skipped(item):
            self.selection.enter_context(reprise.recording())
        repeatable.leave_out_autotuning()
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, object, object]:
        if request.scope == "function":
            return (yield)
        # It runs for whichever test needs it first, so it belongs to none.
        with _program.not_recording(), repeatable.own_seed(fixturedef.argname):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        repeatable.leave_out_autotuning()
        try:
            return (yield)
        finally:
            self.selection.close()
            self.has_run = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self.selection.close()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        # A subtest is reported while its test still runs.
        if report.when == "call" and self.has_run and report.passed and not settings.is_skipped(item):
            try:
                failure = self._judge(item)
            except (reprise.Error, pytest.UsageError) as error:
                failure = [str(error)]
            if failure:
                shared.fail_report(item, report, failure)
        self.has_failed |= report.failed
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        result = yield
        # A subtest or a teardown can fail although the call has passed.
        if self.has_failed and "update" in self.notes:
            self.notes.clear()
        for kind, note in self.notes.items():
            shared.add_note(self.scratch, kind, note)
        return result

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.has_failed |= report.failed

    def _judge(self, item: pytest.Item) -> list[str]:
        golden = files.golden_of(item)
        own = settings.own_rules(item)
        position = _program.position()
        outcome: shared.Json = {"launches": 0}
        if position:
            _program.persist()
            test = {"first": self.first, "end": position.next_launch, "golden": str(golden), "own": own} | self.rules
            action = "survey" if self.updates else "compare"
            (outcome,) = shared.ask(action, position.capture, position.process, [test])
            if "failure" not in outcome and (self.updates or outcome["launches"]):
                note = position._asdict() | {"id": item.nodeid, "location": item.location, "test": test}
                self.notes["update" if self.updates else "trace"] = note
        elif golden.exists():
            # It stays even under --reprise-update, since this may be a machine without a GPU.
            outcome["failure"] = [f"the test has the golden {golden}, but reprise has seen no use of a GPU"]
        self.notes["judged"] = {"launches": outcome["launches"], "fails": "failure" in outcome}
        failure: list[str] = outcome.get("failure", [])
        return failure

    # ---- The end

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            result = yield
        except pytest.exit.Exception:  # its status may be 0
            self._compare_stores()
            raise
        self._compare_stores()
        return result

    def _compare_stores(self) -> None:
        """A trace takes too long to start for each test, so a test that has passed can still fail here."""
        notes = [] if hasattr(self.config, "workerinput") else shared.read_notes(self.scratch, "trace")
        if not notes:
            return
        _program.finish()
        shared.free_gpu_memory()
        try:
            answered = shared.ask_for_all("trace", notes)
        except reprise.Error as error:
            answered = [(note, {"failure": [f"its stores could not be checked: {error}"]}) for note in notes]
        for note, outcome in answered:
            if failure := outcome.get("failure"):
                self.failed_late += 1
                report = pytest.TestReport(
                    note["id"], tuple(note["location"]), {}, "failed", "\n".join(failure), "call"
                )
                self.config.hook.pytest_runtest_logreport(report=report)
            elif outcome["untraced"]:
                self.untraced.append(note["id"])

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        shared.keep_failures(session)
        if hasattr(self.config, "workerinput"):
            return
        stale = {file for note in shared.read_notes(self.scratch, "stale") for file in note["files"]}
        self.stale = sorted(map(Path, stale))
        if self.config.option.reprise_prune:
            for golden in self.stale:
                golden.unlink()
                with contextlib.suppress(OSError):  # it holds others
                    golden.parent.rmdir()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        judged = shared.read_notes(self.scratch, "judged")
        failed = sum(note["fails"] for note in judged) + self.failed_late
        idle = sum(not note["fails"] and not note["launches"] for note in judged)
        equal = shared.counted(len(judged) - failed - idle, "test")
        parts = [f"{equal} recorded" if self.updates else f"{equal} as in the goldens"]
        parts += [f"{failed} failed"] if failed else []
        parts += [f"{idle} had no launch that a golden would hold"] if idle else []
        terminalreporter.write_line("reprise: " + "; ".join(parts), yellow=idle == len(judged))
        for test in self.untraced:
            terminalreporter.write_line(
                f"reprise: a launch of {test} cannot be traced in full, so a stray store may have passed"
            )
        if self.stale:
            done = "removed" if self.config.option.reprise_prune else "--reprise-prune removes"
            terminalreporter.write_line(f"reprise: {done} {shared.counted(len(self.stale), 'golden')} without a test:")
        for golden in self.stale:
            terminalreporter.write_line("  " + os.path.relpath(golden, self.config.invocation_params.dir))
