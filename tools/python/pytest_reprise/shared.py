"""What the plug-in's parts and processes have in common."""

import contextlib
import gc
import itertools
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from reprise import _program
from reprise._commands import command, unrecorded_environment
from reprise._library import last_error, library

from . import SCRATCH_VARIABLE

Json = dict[str, Any]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def scratch() -> Path:
    if SCRATCH_VARIABLE not in os.environ or not _program.is_recorded:
        raise pytest.UsageError(
            "reprise is not recording this process; give its option on the command line or in addopts, "
            "and run xdist's workers on this machine"
        )
    return Path(os.environ[SCRATCH_VARIABLE])


def add_note(folder: Path, kind: str, note: Json) -> None:
    """For the process that sums up. Each of xdist's workers has a file of its own."""
    with (folder / f"{kind}.{os.getpid()}").open("a", encoding="ascii") as file:
        print(json.dumps(note), file=file)


def read_notes(folder: Path, kind: str) -> list[Json]:
    return [json.loads(line) for file in sorted(folder.glob(f"{kind}.*")) for line in file.read_bytes().splitlines()]


def next_launch() -> int:
    position = _program.position()
    return position.next_launch if position else 0


@contextlib.contextmanager
def _children_unrecorded() -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in os.environ.keys() - unrecorded_environment().keys()}
    try:
        yield
    finally:
        os.environ.update(hidden)


def ask(action: str, capture: str, process: int, tests: list[Json]) -> list[Json]:
    request = {"action": action, "capture": capture, "process": process, "command": command(), "tests": tests}
    with _children_unrecorded():
        reply = library.reprise_goldens(json.dumps(request).encode())
    if reply is None:
        raise last_error()
    outcomes: list[Json] = json.loads(reply)
    return outcomes


def ask_for_all(action: str, notes: list[Json]) -> list[tuple[Json, Json]]:
    """Each note with the outcome of its test."""
    notes = sorted(notes, key=lambda note: note["process"])
    outcomes = []
    for (capture, process), group in itertools.groupby(notes, lambda note: (note["capture"], note["process"])):
        outcomes += ask(action, capture, process, [note["test"] for note in group])
    return list(zip(notes, outcomes, strict=True))


def free_gpu_memory() -> None:
    """A replay needs as much of it as the tests did."""
    gc.collect()
    if cuda := sys.modules.get("torch.cuda"):
        with contextlib.suppress(RuntimeError):  # a kernel has faulted, which is reported elsewhere
            cuda.empty_cache()


def keep_failures(session: pytest.Session) -> None:
    """pytest.exit() may have given 0 before they were known."""
    if session.testsfailed and session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def fail_report(item: pytest.Item, report: pytest.TestReport, lines: list[str]) -> None:
    if not report.passed:
        report.sections.append(("reprise", "\n".join(lines)))
        return
    try:
        pytest.fail("\n".join(lines), pytrace=False)
    except pytest.fail.Exception:
        report.outcome, report.longrepr = "failed", item.repr_failure(pytest.ExceptionInfo.from_current())
    vars(report).pop("wasxfail", None)
