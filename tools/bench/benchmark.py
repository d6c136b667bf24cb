"""Measures what recording and replay cost, each beside its baselines. The ways of a row take turns."""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from chart import bar_chart
from measure import Command, Failure, Figures, plain_writers, run, watch_room
from turns import Turns

NOTHING = ("--kernel", "no kernel has this name")
SLOW_LAUNCHES = 5
TIMED_STEPS = 120
CHARTED_ROW = "full"


@dataclass
class Row:
    title: str
    figure: str
    ways: dict[str, Callable[[], Figures]]  # the first is the baseline
    also: tuple[str, ...] = ("first_ms", "drain_ms")
    in_turns: bool = False  # its ways start together


@dataclass
class Bench:
    reprise: Path
    loop_program: Path
    step_program: Path
    scratch: Path
    log_launches: int
    step_kernel: str
    turns: Turns | None = None

    @property
    def capture(self) -> Path:
        return self.scratch / f"capture-{threading.get_native_id()}"

    def loop(self, *arguments: int | str) -> Command:
        return [self.loop_program, *map(str, arguments)]

    def step(self, steps: int = 3) -> Command:
        return [sys.executable, "-B", Path(__file__).with_name("turns.py"), self.step_program, "--steps", str(steps)]

    def whole_run(self, steps: int) -> Command:
        return [sys.executable, "-B", self.step_program, "--steps", str(steps)]

    def recording(self, program: Command, *options: str) -> Command:
        return [self.reprise, "record", "-o", self.capture, *options, "--", *program]

    def bare(self, program: Command) -> Figures:
        return run(program, turns=self.turns)

    def record(self, program: Command, *options: str) -> Figures:
        return run(self.recording(program, *options), (3,) if options == NOTHING else (0,), self.turns)

    def in_range(self, program: Command, *options: str) -> Figures:
        return self.record(program, "--profiler-range", *options)

    def record_noise(self, chunk_kib: int, launches: int) -> Figures:
        figures = self.in_range(self.loop(64, chunk_kib, launches))
        seconds = figures["launch_us"] * launches / 1e6 + figures["drain_ms"] / 1e3
        return figures | {"gb_per_s": chunk_kib * 1024 * launches / seconds / 1e9}

    def record_and_replay_step(self) -> Figures:
        figures = self.in_range(self.step())
        table = subprocess.run([self.reprise, "show", self.capture], capture_output=True, text=True, check=True).stdout
        launches = [line.split()[0] for line in table.splitlines() if line.startswith("0:")]
        replay_s = run([self.reprise, "replay", self.capture])["wall_s"]
        return figures | {
            "replay_s": replay_s,
            "replay_per_step": replay_s * 1000 / figures["last_step_ms"],
            "replay_one_s": run([self.reprise, "replay", self.capture, launches[len(launches) // 2]])["wall_s"],
        }

    def read_log(self, launches: int, state: str = "none") -> Figures:
        self.record(self.loop(64, 1, launches, "sparse"), "--state", state)
        show = run([self.reprise, "show", self.capture])
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            copy = shutil.copytree(self.capture, Path(folder) / "copy")
            diff = run([self.reprise, "diff", self.capture, copy], (3,) if state == "none" else (0,))
        return {
            "show_s": show["wall_s"],
            "show_mib": show["peak_mib"],
            "diff_s": diff["wall_s"],
            "diff_mib": diff["peak_mib"],
        }

    def check(self, steps: int) -> Figures:
        recording = run(self.recording(self.whole_run(steps), "--state", "checkpoint"))
        checking = run([self.reprise, "check", self.capture])
        return {"wall_s": recording["wall_s"] + checking["wall_s"], "check_mib": checking["peak_mib"]}

    def rows(self) -> dict[str, Row]:
        loop, step, in_range = self.loop, self.step, self.in_range
        steps = step(TIMED_STEPS)
        few_steps = step(12)
        reachable = ("--scope", "reachable")
        watch = ("--on", "fault,hang")
        watch_all = ("--on", "fault,nan,hang")
        room = ("gpu_mib", "host_mib", "disk_mib", "late_growth_mib")
        ncu = ["ncu", "--set", "basic", "--profile-from-start", "off"]
        memcheck = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", "compute-sanitizer", "--tool", "memcheck"]
        return {
            "idle": Row(
                "Small launches, none selected",
                "launch_us",
                {
                    "bare": lambda: run(loop(64, 1, 100_000)),
                    "preloaded": lambda: self.record(loop(64, 1, 100_000), *NOTHING),
                },
                (),
            ),
            "log": Row(
                "Training steps without snapshots",
                "median_step_ms",
                {
                    "bare": lambda: self.bare(steps),
                    "preloaded": lambda: self.record(steps, *NOTHING),
                    "--state none": lambda: self.record(steps, "--state", "none"),
                },
                ("drain_ms",),
                in_turns=True,
            ),
            "flight": Row(
                "Training steps under --on",
                "median_step_ms",
                {
                    "bare": lambda: self.bare(steps),
                    "--state none": lambda: self.record(steps, *watch, "--state", "none"),
                    "one kernel": lambda: self.record(steps, *watch, "--kernel", self.step_kernel, *reachable),
                },
                (),
                in_turns=True,
            ),
            "flight-full": Row(
                "The same with all memory, and the search for NaNs in each launch",
                "median_step_ms",
                {
                    "bare": lambda: watch_room(step(20)),
                    "--state full": lambda: watch_room(self.recording(step(20), *watch_all, "--state", "full")),
                },
                room,
            ),
            # Not in turns, since checkpoints are spaced by the clock.
            "checkpoints": Row(
                "Training steps under --on, from checkpoints",
                "mean_step_ms",
                {
                    "bare": lambda: run(step(400)),
                    "--on fault,nan,hang": lambda: self.record(step(400), *watch_all),
                    "--no-framework": lambda: self.record(step(400), *watch_all, "--no-framework"),
                },
                (),
            ),
            "check": Row(
                "A whole run of two training steps, checked",
                "wall_s",
                {
                    "bare": lambda: run(self.whole_run(2)),
                    "reprise check": lambda: run([self.reprise, "check", "--", *self.whole_run(2)]),
                    "memcheck": lambda: run([*memcheck, *self.whole_run(2)]),
                },
                (),
            ),
            "check-growth": Row(
                "Longer runs, checked",
                "wall_s",
                {f"{count} steps": partial(self.check, count) for count in (2, 4, 8)},
                ("check_mib",),
            ),
            "full": Row(
                "8 GiB live, 1 MiB changed by each launch",
                "launch_us",
                {
                    "read": lambda: run(loop(8192, 1024, 200, "read")),
                    "--state full": lambda: in_range(loop(8192, 1024, 200)),
                    "with pinned memory": lambda: in_range(loop(8192, 1024, 200, "pinned")),
                    "CUPTI checkpoint": lambda: run(loop(8192, 1024, SLOW_LAUNCHES, "checkpoint")),
                    "Nsight Compute": lambda: run([*ncu, *loop(8192, 1024, SLOW_LAUNCHES)]),
                    "copy to the host": lambda: run(loop(8192, 1024, SLOW_LAUNCHES, "fullcopy")),
                },
            ),
            "reachable": Row(
                "8 GiB live, 64 MiB reached, 64 KiB changed",
                "launch_us",
                {
                    "bare": lambda: run(loop(8192, 64, 5000)),
                    "--scope reachable": lambda: in_range(loop(8192, 64, 5000), *reachable),
                },
            ),
            "many": Row(
                "The same, beside 100,000 small allocations",
                "launch_us",
                {
                    "bare": lambda: run(loop(8192, 64, 5000, "many")),
                    "preloaded": lambda: self.record(loop(8192, 64, 5000, "many"), *NOTHING),
                    "--scope reachable": lambda: in_range(loop(8192, 64, 5000, "many"), *reachable),
                },
                ("allocate_us", "first_ms", "drain_ms"),
            ),
            "noise": Row(
                "13 GB of noise to store",
                "gb_per_s",
                {
                    "8 plain writers": lambda: plain_writers(self.capture, 200 << 26),
                    "--state full": lambda: self.record_noise(65536, 200),
                },
            ),
            "step": Row(
                "One training step, and its replay",
                "last_step_ms",
                {
                    "bare": lambda: self.bare(step()),
                    "digest, reachable": lambda: in_range(step(), "--state", "digest", *reachable),
                    "--state full": self.record_and_replay_step,
                },
                ("drain_ms", "replay_s", "replay_per_step", "replay_one_s"),
                in_turns=True,
            ),
            "debugging": Row(
                "Training steps under reprise and under PyTorch's own tools",
                "median_step_ms",
                {
                    "bare": lambda: self.bare(few_steps),
                    "digest, reachable": lambda: self.record(few_steps, "--state", "digest", *reachable),
                    "anomaly mode": lambda: self.bare([*few_steps, "--tool", "anomaly"]),
                    "NaN test": lambda: self.bare([*few_steps, "--tool", "nan-test"]),
                    "DebugMode hashes": lambda: self.bare([*few_steps, "--tool", "hashes"]),
                    "stream sanitizer": lambda: self.bare([*few_steps, "--tool", "sanitizer"]),
                },
                (),
                in_turns=True,
            ),
            "large": Row(
                "64 GiB live",
                "launch_us",
                {
                    "read": lambda: run(loop(65536, 1024, 50, "read")),
                    "--state digest": lambda: in_range(loop(65536, 1024, 50), "--state", "digest"),
                },
            ),
            "memory": Row(
                "Memory in use, with 64 GiB live",
                "gpu_mib",
                {
                    "bare": lambda: run(loop(65536, 1024, 5, "sparse")),
                    "--state full": lambda: in_range(loop(65536, 1024, 5, "sparse")),
                },
                ("host_mib",),
            ),
            "reading": Row(
                "Reading a log",
                "show_s",
                {
                    f"{self.log_launches} launches": lambda: self.read_log(self.log_launches),
                    "10 times that": lambda: self.read_log(10 * self.log_launches),
                    "with --state full": lambda: self.read_log(self.log_launches, "full"),
                },
                ("show_mib", "diff_s", "diff_mib"),
            ),
        }


def measure(bench: Bench, row: Row, rounds: int, at_once: int) -> dict[str, float]:
    """Prints the row, and gives the median of each way that could be run."""
    samples: dict[str, list[Figures]] = {way: [] for way in row.ways}
    failures: dict[str, Failure] = {}

    def take_sample(way: str) -> None:
        try:
            if way not in failures:
                samples[way].append(row.ways[way]())
        except Failure as failure:
            failures[way] = failure
        finally:
            shutil.rmtree(bench.capture, ignore_errors=True)
            if bench.turns:
                bench.turns.leave()

    order = list(row.ways) * rounds
    group = len(row.ways) * at_once if row.in_turns else 1
    for first in range(0, len(order), group):
        ways = order[first : first + group]
        bench.turns = Turns(len(ways)) if row.in_turns else None
        with ThreadPoolExecutor(len(ways)) as threads:
            list(threads.map(take_sample, ways))

    def median(way: str, figure: str) -> float:
        return statistics.median(figures[figure] for figures in samples[way])

    def spread(way: str, figure: str) -> str:
        values = [figures[figure] for figures in samples[way]]
        return f"{median(way, figure):.5g} ({min(values):.5g} to {max(values):.5g})"

    print(f"\n{row.title}: {row.figure}, as the median (least to most) and times the first")
    baseline = next(iter(row.ways))
    for way in row.ways:
        if way in failures:
            print(f"  {way:<20} not measured: {failures[way]}")
            continue
        ratio = "" if baseline in failures else f"{median(way, row.figure) / median(baseline, row.figure):.3f}"
        others = ", ".join(f"{figure} {spread(way, figure)}" for figure in row.also if figure in samples[way][0])
        print(f"  {way:<20} {spread(way, row.figure)}  {ratio}  {others}")
    sys.stdout.flush()
    return {way: median(way, row.figure) for way in row.ways if way not in failures}


def main() -> int:
    here = Path(__file__).parent
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="all, unless some are named")
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--samples", type=int, default=5)
    parser.add_argument(
        "--at-once", type=int, default=1, help="samples of a training row to take side by side, at 22 GiB each"
    )
    parser.add_argument("--step", type=Path, default=here / "training_step.py", help="another training program")
    parser.add_argument("--step-kernel", default="nll_loss_forward", help="a kernel that runs once in each step")
    parser.add_argument("--log-launches", type=int, default=1_000_000)
    parser.add_argument("--chart", type=Path, help=f"an SVG file to draw the row {CHARTED_ROW} in")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        loop = (options.build / "bench/launch_cost").resolve()
        reprise = options.build / "bin/reprise"
        bench = Bench(reprise, loop, options.step, Path(scratch), options.log_launches, options.step_kernel)
        rows = bench.rows()
        if min(options.samples, options.at_once) < 1 or not set(options.rows) <= rows.keys():
            parser.error(f"take at least one sample, and name rows among: {' '.join(rows)}")
        if shutil.which("nvidia-smi") is None:
            parser.error("there is no nvidia-smi; run this on a machine with an NVIDIA GPU")
        names = options.rows or list(rows)
        if options.chart and CHARTED_ROW not in names:
            parser.error(f"--chart draws the row {CHARTED_ROW}; name that too")
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        card = subprocess.check_output(query, text=True).splitlines()[0]
        print(card, flush=True)
        medians = {name: measure(bench, rows[name], options.samples, options.at_once) for name in names}
    if options.chart and medians[CHARTED_ROW]:
        title = f"Time for each launch: {rows[CHARTED_ROW].title} ({card.split(',')[0]}; log scale)"
        options.chart.write_text(bar_chart(title, medians[CHARTED_ROW], "--state full"), encoding="utf-8")
    return 0 if all(medians[name].keys() == rows[name].ways.keys() for name in names) else 2


if __name__ == "__main__":
    sys.exit(main())
