"""replay, diff, check and why. Each runs the command, so a faulty kernel cannot harm this process."""

from __future__ import annotations

import functools
import json
import numbers
import os
import subprocess
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from ._capture import Capture, Launch
from ._library import Error
from ._reports import Chain, CheckReport, Comparison, DiffReport

File = str | os.PathLike[str]
Which = str | int | Launch | Iterable[str | int | Launch]


@functools.cache
def command() -> str:
    """The one that was installed with this module."""
    for file in metadata.files("reprise-cuda") or ():
        if file.parts[-2:] == ("bin", "reprise"):
            # 'pip install --target' moves it to beside the module, and leaves its record as it was.
            moved = Path(__file__).parents[1] / "bin/reprise"
            return str(moved if moved.exists() else Path(file.locate()).resolve())
    raise Error("the reprise command is missing; install reprise-cuda again")


def unrecorded_environment() -> dict[str, str]:
    """Or else the command's own launches would join a recording of this process."""
    names = ("LD_PRELOAD", "NVTX_INJECTION64_PATH", "KOKKOS_TOOLS_LIBS")
    return {name: value for name, value in os.environ.items() if name not in names or "libreprise" not in value}


def run(*words: str) -> subprocess.CompletedProcess[str]:
    environment = unrecorded_environment()
    return subprocess.run([command(), *words], env=environment, capture_output=True, text=True, errors="replace")


def _path(file: File | Capture) -> str:
    return os.path.abspath(file.path if isinstance(file, Capture) else file)


def _files(files: File | Capture | Iterable[File | Capture]) -> list[str]:
    return [_path(files)] if isinstance(files, str | os.PathLike | Capture) else list(map(_path, files))


def _launches(which: Which) -> list[str]:
    if isinstance(which, Launch):
        return [which.id]
    if isinstance(which, str | int | numbers.Integral):
        return str(which).split()
    words = [word for one in which for word in _launches(one)]
    if not words:
        raise Error("the list of launches is empty; leave it out to take them all")
    return words


def _ask(verb: str, words: Sequence[str], options: dict[str, object]) -> tuple[int, dict[str, Any], str]:
    flags: list[str] = []
    for name, given in options.items():
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                flags.append(flag if value is True else f"{flag}={value}")
    done = run(verb, "--json", *flags, *words)
    if done.returncode not in (0, 1, 3) or not done.stdout:
        raise Error(done.stderr.strip().removeprefix("reprise: ") or f"reprise {verb} ended with {done.returncode}")
    return done.returncode, json.loads(done.stdout), done.stderr


def replay(
    capture: File | Capture,
    launches: Which = "",
    *,
    code: File | Iterable[File] = (),
    rtol: float | None = None,
    atol: float | None = None,
    ulp: int | None = None,
    **options: object,
) -> Comparison:
    """`code` stands for --with. Any other option of the command is a keyword, such as kernel="norm" or repeat=10."""
    options |= {"with": _files(code), "rtol": rtol, "atol": atol, "ulp": ulp}
    return Comparison(*_ask("replay", [_path(capture), *_launches(launches)], options))


def diff(
    first: File | Capture,
    second: File | Capture,
    *,
    noise: File | Capture | Iterable[File | Capture] = (),
    rtol: float | None = None,
    atol: float | None = None,
    ulp: int | None = None,
    **options: object,
) -> DiffReport:
    options |= {"noise": _files(noise), "rtol": rtol, "atol": atol, "ulp": ulp}
    return DiffReport(*_ask("diff", [_path(first), _path(second)], options))


def check(
    capture: File | Capture | None = None, launches: Which = "", *, program: Sequence[File] = (), **options: object
) -> CheckReport:
    """Give a capture, or else a `program` to record, as a list of words."""
    if isinstance(program, str):
        raise Error("give the program as a list of words, such as ['python', 'train.py']")
    words = [] if capture is None else [_path(capture), *_launches(launches)]
    return CheckReport(*_ask("check", [*words, "--", *map(str, program)] if program else words, options))


def why(
    capture: File | Capture,
    launch: str | int | Launch,
    argument: int | None = None,
    index: int | Sequence[int] | None = None,
    **options: object,
) -> Chain:
    """Without an argument and an index, it takes the first NaN that the launch wrote, or else the first element."""
    words = [_path(capture), *_launches(launch)]
    if argument is not None:
        element = ",".join(map(str, index)) if isinstance(index, Iterable) else index
        words.append(str(argument) if index is None else f"{argument}:{element}")
    elif index is not None:
        raise Error("an index needs the number of its argument")
    return Chain(*_ask("why", words, options))
