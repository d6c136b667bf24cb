"""Makes a test launch the same kernels on the same inputs, whichever tests ran before it."""

import contextlib
import random
import sys
import zlib
from collections.abc import Iterator

import numpy as np

from reprise import _program


def seed(name: str) -> None:
    number = zlib.crc32(name.encode(errors="replace"))
    random.seed(number)
    np.random.seed(number)
    if manual_seed := getattr(sys.modules.get("torch"), "manual_seed", None):
        manual_seed(number)


@contextlib.contextmanager
def own_seed(name: str) -> Iterator[None]:
    """Afterwards the generators go on as if this had not run."""
    with contextlib.ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        if hasattr(torch := sys.modules.get("torch"), "manual_seed") and torch:
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            if torch.cuda.is_initialized():
                restore.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
            else:
                restore.callback(torch.cuda.manual_seed_all, torch.initial_seed())
        seed(name)
        yield


def leave_out_autotuning() -> None:
    """Triton times a kernel for whichever test needs it first, and as often as fits into a given time."""
    tuner = getattr(sys.modules.get("triton.runtime.autotuner"), "Autotuner", None)
    if tuner is not None and not hasattr(tuner._bench, "is_unrecorded"):
        tuner._bench = _program.not_recording()(tuner._bench)
        tuner._bench.is_unrecorded = True
