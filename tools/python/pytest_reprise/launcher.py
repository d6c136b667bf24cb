"""Runs pytest again under the recorder, and afterwards writes the goldens that it asked for."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

import reprise
from reprise._commands import command

from . import SCRATCH_VARIABLE, shared

# These options of the recorder's would leave launches, or what they wrote, out.
_DROPPED = "KERNEL MODULE OPERATOR AT NVTX SKIP COUNT PROFILER_RANGE PAUSED ON KEEP RULES RANK JOB NO_FRAMEWORK".split()
_PYTEST = "import json, sys; sys.path[:] = json.loads(sys.argv.pop(1)); import pytest; sys.exit(pytest.main())"


def _environment(config: pytest.Config, mode: str, scratch: Path) -> dict[str, str]:
    environment = dict(os.environ)
    for name in _DROPPED:
        environment.pop(f"REPRISE_{name}", None)
    if mode == "check":
        fixed = {"STATE": "checkpoint"}
    else:
        fixed = {"STATE": "full", "PAUSED": "1", "SKIPS_PYTORCH": "0" if config.getini("reprise_pytorch") else "1"}
    fixed["OUTPUT"] = str(scratch / "tests.reprise").replace("%", "%%")
    environment |= {f"REPRISE_{name}": value for name, value in fixed.items()}
    return environment | {SCRATCH_VARIABLE: str(scratch)}


@contextlib.contextmanager
def _on_sigterm(act: Callable[[], object]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: act()))
        yield


def _wait_for(child: subprocess.Popen[bytes]) -> int:
    with _on_sigterm(child.terminate):
        while True:
            with contextlib.suppress(KeyboardInterrupt):  # the terminal has sent it to the tests too
                status = child.wait()
                return status if status >= 0 else 128 - status


def _write_goldens(scratch: Path) -> bool:
    """It comes last, since tracing needs the GPU's memory that the tests held."""
    print("reprise: replaying the launches, to learn which bytes they write", flush=True)
    answered = shared.ask_for_all("write", shared.read_notes(scratch, "update"))
    for note, outcome in answered:
        if failure := outcome.get("failure"):
            print(f"reprise: no golden was written for {note['id']}: {' '.join(failure)}")
        elif outcome["is_removed"]:
            print(f"reprise: removed the golden of {note['id']}, which no longer launches a kernel of its own")
        elif outcome["untraced"]:
            print(f"reprise: a launch of {note['id']} cannot be traced in full, so its golden may lack some bytes")
    sizes = [outcome["size"] for _, outcome in answered if outcome["size"]]
    print(f"reprise: wrote {shared.counted(len(sizes), 'golden')}, {sum(sizes):,} bytes")
    return not any(outcome.get("failure") for _, outcome in answered)


def run_recorded(config: pytest.Config, mode: str) -> int:
    if config.invocation_params.plugins:
        raise pytest.UsageError("reprise runs the tests in another process; name plug-ins with -p, not with plugins=")
    if capturing := config.pluginmanager.getplugin("capturemanager"):
        capturing.stop_global_capturing()  # it holds standard input, which a debugger needs
    with tempfile.TemporaryDirectory(prefix="reprise-pytest-") as scratch:
        interpreter = [sys.executable, *subprocess._args_from_interpreter_flags()]  # type: ignore[attr-defined]
        path = json.dumps(list(map(str, sys.path)))
        words = [command(), "record-tests", *interpreter, "-c", _PYTEST, path, *config.invocation_params.args]
        status = _wait_for(subprocess.Popen(words, env=_environment(config, mode, Path(scratch))))
        if mode != "update":
            return status
        if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            print("reprise: no golden was written, since pytest did not get through its tests")
            return status
        try:
            with _on_sigterm(lambda: sys.exit(128 + signal.SIGTERM)):  # so that the recording is removed
                return status if _write_goldens(Path(scratch)) else pytest.ExitCode.TESTS_FAILED
        except reprise.Error as error:
            print(f"reprise: no golden was written: {error}", file=sys.stderr)
            return pytest.ExitCode.TESTS_FAILED
