"""Makes a test launch the same kernels on the same inputs, whichever tests ran before it."""

import random
import sys
import zlib

import numpy as np

from reprise import _program


def seed(name: str) -> None:
    number = zlib.crc32(name.encode(errors="replace"))
    random.seed(number)
    np.random.seed(number)
    if manual_seed := getattr(sys.modules.get("torch"), "manual_seed", None):
        manual_seed(number)


def leave_out_autotuning() -> None:
    """Triton times a kernel for whichever test needs it first, and as often as fits into a given time."""
    tuner = getattr(sys.modules.get("triton.runtime.autotuner"), "Autotuner", None)
    if tuner is not None and not hasattr(tuner._bench, "is_unrecorded"):
        tuner._bench = _program.not_recording()(tuner._bench)
        tuner._bench.is_unrecorded = True
