"""Runs clang-tidy on all C++, with the commands of a unity build.

Parsing the headers takes most of the time, so a unit's files are checked together. They are pasted into one file, since
some checks look only at the main file. If that finds anything, each is checked alone, which gives the right places.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def tidy(file: Path, flags: list[str]) -> str:
    """Its findings."""
    program = ROOT / ".linters/clang_tidy/data/bin/clang-tidy"
    options = ["--quiet", f"--config-file={ROOT}/.clang-tidy"]
    done = subprocess.run([program, *options, file, "--", *flags], capture_output=True, text=True)
    return "" if done.returncode == 0 else done.stdout + done.stderr


def check(files: list[Path], flags: list[str]) -> str:
    if len(files) > 1:
        with tempfile.NamedTemporaryFile(suffix=".cpp") as unit:
            Path(unit.name).write_bytes(b"".join(file.read_bytes() for file in files))
            if not tidy(Path(unit.name), [*flags, *(f"-iquote{folder}" for folder in {file.parent for file in files})]):
                return ""
        print(f"lint: checking the files of {files[0].parent} one by one", file=sys.stderr)
    return "".join(tidy(file, flags) for file in files)


def main(build: str, *names: str) -> int:
    left = {ROOT / name for name in names}
    jobs: list[tuple[list[Path], list[str]]] = []
    for entry in json.loads((ROOT / build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        is_unit = source.parent.name == "Unity"
        listed = re.findall(r'#include "(.*)"', source.read_text()) if is_unit else [source]
        files = [file for file in (Path(name).resolve() for name in listed) if file in left]
        left -= set(files)
        words = [word for word in shlex.split(entry["command"]) if not word.startswith("--param=")]
        jobs.append((files, words[1 : words.index("-o")]))
    # Those of other configurations, such as the fuzz targets, take the flags of the unit tests.
    flags = next(flags for files, flags in jobs if files and files[0].is_relative_to(ROOT / "tests/unit"))
    jobs += [([file], flags) for file in sorted(left)]
    jobs.sort(key=lambda job: -len(job[0]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings = "".join(pool.map(lambda job: check(*job), jobs))
    print(findings, end="")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
