"""Runs the programs of the benchmark, and gathers the figures that they print."""

import os
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path

Figures = dict[str, float]
Command = Sequence[str | Path]


class Failure(Exception):
    pass


def run(command: Command, statuses: Sequence[int] = (0,)) -> Figures:
    """Gives each "name number" line of standard error, the wall time, the peak memory and the drain.

    The drain runs from the last such line to the exit.
    """
    figures: Figures = {}
    log = []
    start = last_figure = time.perf_counter()
    try:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    except OSError as error:
        raise Failure(error) from error
    with process:
        for line in process.stderr or ():
            log.append(line)
            if figure := re.fullmatch(r"(\w+) ([\d.]+)\n", line):
                figures[figure[1]] = float(figure[2])
                last_figure = time.perf_counter()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    end = time.perf_counter()
    # A recording that lost its snapshots would be quick for the wrong reason.
    if process.returncode not in statuses or re.search("without their memory|now overlap", "".join(log)):
        raise Failure(f"{command[0]} exited {process.returncode}: {''.join(log[-3:]).strip()}")
    return figures | {"wall_s": end - start, "drain_ms": (end - last_figure) * 1000, "peak_mib": usage.ru_maxrss / 1024}


def plain_writers(folder: Path, size: int, writers: int = 8) -> Figures:
    """The rate at which that many threads put noise into the folder, a MiB at a time."""
    block = os.urandom(1 << 20)
    blocks = size // writers // len(block)

    def write(number: int) -> None:
        with open(folder / str(number), "wb", buffering=0) as file:
            for _ in range(blocks):
                file.write(block)

    folder.mkdir()
    threads = [threading.Thread(target=write, args=(number,)) for number in range(writers)]
    start = time.perf_counter()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    seconds = time.perf_counter() - start
    written = sum(file.stat().st_size for file in folder.iterdir())
    shutil.rmtree(folder)
    if written != writers * blocks * len(block):
        raise Failure(f"{folder} has no room for {size} bytes")
    return {"gb_per_s": written / seconds / 1e9}
