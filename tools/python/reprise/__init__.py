"""Read, replay, compare and check reprise's captures, and steer a recording from inside the program.

Use a capture, and all that comes from it, from one thread at a time.
"""

from . import _program
from ._buffer import Buffer
from ._capture import Capture, Launch, Launches
from ._commands import check, diff, replay, why
from ._library import Error, library
from ._program import recording, trigger
from ._reports import (
    Chain,
    CheckReport,
    ComparedLaunch,
    Comparison,
    Difference,
    DiffReport,
    Finding,
    Line,
    Report,
    Step,
)

__all__ = [
    "Buffer",
    "Capture",
    "Chain",
    "CheckReport",
    "ComparedLaunch",
    "Comparison",
    "DiffReport",
    "Difference",
    "Error",
    "Finding",
    "Launch",
    "Launches",
    "Line",
    "Report",
    "Step",
    "check",
    "diff",
    "recording",
    "replay",
    "trigger",
    "why",
]
__version__: str = library.reprise_version().decode()

_program.await_selection()
