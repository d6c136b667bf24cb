"""Checks `reprise bench` against Nsight Compute, against a kernel with 10% more work, and against the same kernel."""

import argparse
import csv
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

SECOND_TURNS = ["1", "3", "5"]


def profiled_microseconds(program: Path, cold: bool) -> list[float]:
    """With the clocks left alone, as they are under `bench`."""
    options = ["--clock-control", "none", "--cache-control", "all" if cold else "none", "--print-units", "base"]
    table = subprocess.check_output(
        ["ncu", *options, "--metrics", "gpu__time_duration.sum", "--csv", program], text=True
    )
    rows = csv.DictReader(line for line in table.splitlines() if line.startswith('"'))
    return [float(row["Metric Value"].replace(",", "")) / 1000 for row in rows if row["ID"] in SECOND_TURNS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--tries", type=int, default=10)
    options = parser.parse_args()
    reprise = options.build / "bin/reprise"
    program = options.build / "bench/timed_kernels"

    with tempfile.TemporaryDirectory() as scratch:
        capture = Path(scratch) / "capture"
        subprocess.run([reprise, "record", "-o", capture, "--", program], check=True)

        def bench(*words: str | Path) -> tuple[int, Any]:
            finished = subprocess.run(
                [reprise, "bench", capture, "--json", *words], stdout=subprocess.PIPE, check=False
            )
            return finished.returncode, json.loads(finished.stdout)["launches"]

        for cold in (False, True):
            _, launches = bench(*SECOND_TURNS, *(["--cold"] if cold else []))
            for launch, profiled in zip(launches, profiled_microseconds(program, cold), strict=True):
                own = launch["variants"][0]["gpu_us"]["median"]
                cache = "cold" if cold else "warm"
                print(
                    f"{launch['short_name']}, {cache}: {own:.1f} us, ncu {profiled:.1f} us, {own / profiled - 1:+.1%}"
                )

        status, launches = bench(
            "3", "--with", program.with_name("timed_kernels_slower.fatbin"), "--fail-if-slower", "5%"
        )
        print(f"10% more rounds: exit {status}, {launches[0]['variants'][1]['ratio']}")
        for _ in range(options.tries):
            status, launches = bench(*SECOND_TURNS, "--with", program, "--fail-if-slower", "1%")
            ratios = (launch["variants"][1]["ratio"] for launch in launches)
            print(
                f"the same code: exit {status}",
                *(f"{ratio['speed']} {ratio['median']:.4f}" for ratio in ratios),
                sep=", ",
            )


if __name__ == "__main__":
    main()
