"""Steers the recording from inside the program. Outside 'reprise record', none of this does anything."""

import contextlib
import ctypes
import dis
import inspect
import itertools
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from ._commands import run

_preload = ctypes.CDLL(None)
is_recorded = hasattr(_preload, "reprise_program_select")
if is_recorded:
    _preload.reprise_program_position.restype = ctypes.c_char_p

_lock = threading.RLock()
_depth = 0


class Position(NamedTuple):
    capture: str
    process: int
    next_launch: int


def position() -> Position | None:
    """None, until the program has begun to use CUDA."""
    process, launch = ctypes.c_uint32(), ctypes.c_uint64()
    folder = is_recorded and _preload.reprise_program_position(ctypes.byref(process), ctypes.byref(launch))
    return Position(os.fsdecode(folder), process.value, launch.value) if folder else None


def persist() -> None:
    """Waits until a reader can find every launch so far."""
    _preload.reprise_program_persist()


def finish() -> None:
    """Seals this process's part of the capture."""
    _preload.reprise_program_finish()


def _add_depth(step: int) -> None:
    global _depth
    with _lock:
        _depth += step
        if is_recorded:
            _preload.reprise_program_select(_depth > 0)


@contextlib.contextmanager
def recording() -> Iterator[None]:
    """Selects the launches that any thread makes inside it. The others are not recorded."""
    _add_depth(1)
    try:
        yield
    finally:
        _add_depth(-1)


@contextlib.contextmanager
def not_recording() -> Iterator[None]:
    depth = _depth
    _add_depth(-depth)
    try:
        yield
    finally:
        _add_depth(depth)


def trigger() -> bool:
    """Does what 'reprise trigger' does: starts under --paused, or writes what --on keeps. False if it did neither."""
    if not is_recorded:
        return False
    if place := position():
        done = run("trigger", "--", place.capture)
        if done.returncode != 0:
            print(done.stderr or done.stdout, end="", file=sys.stderr)
        return done.returncode == 0
    if os.environ.get("REPRISE_PAUSED") == "1" and "REPRISE_RUN" in os.environ:
        # The recorder looks for this when the program begins to use CUDA.
        Path(os.environ["REPRISE_OUTPUT"], "trigger").touch()
        return True
    return False


def _uses_recording(code: CodeType) -> bool:
    names = (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    return any(
        (first.argval, second.argval) == ("reprise", "recording")
        or (second.opname == "IMPORT_NAME" and second.argval == "reprise" and "recording" in (first.argval or ()))
        for first, second in itertools.pairwise(names)
    ) or any(isinstance(inner, CodeType) and _uses_recording(inner) for inner in code.co_consts)


def await_selection() -> None:
    """If the code that imports this module uses recording(), launches before its first block are left out too."""
    frame = inspect.currentframe() if is_recorded else None
    while frame and (frame.f_globals.get("__package__") in ("reprise", "importlib")):
        frame = frame.f_back
    if frame and _uses_recording(frame.f_code):
        _add_depth(0)
