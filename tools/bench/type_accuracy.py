"""How often reprise infers the type of a written buffer rightly, going by the tensors of a PyTorch program.

A buffer counts if its pointer lies in an argument or a result of the operator that launched the kernel. For a kernel
that no operator launched, it is the last tensor seen at that address. A library's workspaces have no known type.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

TYPES = {
    "float64": "f64",
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8e4m3",
    "float8_e5m2": "f8e5m2",
    "complex128": "c128",
    "complex64": "c64",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    "bool": "bool",
}


def true_type(operators: list[Any], ranges: list[str], address: int) -> str | None:
    if not ranges:
        return None
    place, number = ranges[0].split()
    for tensors in [operators[int(number)]] if place == "op" else operators[int(number) :: -1]:
        for start, size, dtype in tensors:
            if start <= address < start + size:
                return TYPES[dtype.removeprefix("torch.")]
    return None


def score(launches: list[Any], operators: list[Any]) -> None:
    guesses: Counter[tuple[str, str, str | None]] = Counter()
    for launch in launches:
        pointers = (pointer for argument in launch["arguments"] for pointer in argument["pointers"])
        written = {int(one["address"], 16): one["dtype"] for one in pointers if one["direction"] == "written"}
        for address, dtype in written.items():
            guesses[launch["kernel"], dtype, true_type(operators, launch["ranges"], address)] += 1
    known = {case: count for case, count in guesses.items() if case[2]}
    wrong = {case: count for case, count in known.items() if case[1] != case[2]}
    total = sum(known.values())
    print(f"{total - sum(wrong.values())} of {total} right; {guesses.total() - total} more have no known type")
    print(f"counting each kernel and type once: {len(known) - len(wrong)} of {len(known)}")
    for (kernel, dtype, truth), count in wrong.items():
        print(f"    {count} x {dtype} for {truth}: {kernel[:200]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--profiler-range", action="store_true")
    parser.add_argument("capture", type=Path, help="the folder to record into")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="a Python file and its arguments")
    options = parser.parse_args()
    reprise = options.build / "bin/reprise"
    log = options.capture.with_suffix(".tensors.json")
    selection = ["--profiler-range"] if options.profiler_range else []
    logged = [sys.executable, Path(__file__).with_name("tensor_log.py"), log, *options.program]
    subprocess.run([reprise, "record", "-o", options.capture, *selection, "--", *logged], check=True)
    shown = subprocess.check_output([reprise, "show", options.capture, "--details", "--json"])
    score(json.loads(shown)["launches"], json.loads(log.read_bytes()))


if __name__ == "__main__":
    main()
