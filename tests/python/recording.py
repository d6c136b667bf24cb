"""Records Python programs, on the stand-in driver, or with REPRISE_TEST_GPU=1 on a real one."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ["REPRISE_BUILD"]).resolve()
HAS_TORCH = importlib.util.find_spec("torch") is not None


class Case(unittest.TestCase):
    imitates_torch = not HAS_TORCH

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name).resolve()
        packages = [HERE / "site-packages"] + ([HERE / "imitation/site-packages"] if self.imitates_torch else [])
        self.environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, packages)), "REPRISE_BUILD": str(BUILD)}
        self.environment["REPRISE_SANITIZER"] = "none"
        if "REPRISE_TEST_GPU" not in os.environ:
            self.environment["LD_LIBRARY_PATH"] = str(BUILD / "test/standin")

    def reprise(self, *words, status=0):
        command = [BUILD / "bin/reprise", *words]
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True, timeout=200
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done

    def json(self, *words, status=0):
        return json.loads(self.reprise(*words, "--json", status=status).stdout)

    def record(self, *parts, options=(), name="train.py", capture="run", arguments=(), status=0):
        (self.folder / name).write_text("".join(map(textwrap.dedent, parts)), encoding="utf-8")
        program = (sys.executable, "-B", name, *arguments)
        self.recorded = self.reprise("record", "--force", "-o", capture, *options, "--", *program, status=status)
        if status == 1 or "--on" not in options:
            self.launches = self.json("show", capture, "--details")["launches"]

    def each(self, key):
        return [launch[key] for launch in self.launches]

    def lines(self):
        """The text of each launch's line."""
        return [
            place and (self.folder / place["file"]).read_text(encoding="utf-8").splitlines()[place["line"] - 1].strip()
            for place in self.each("python")
        ]


PRELUDE = """
    import sys, ctypes, gpu, pool
    from tensors import *
    from torch.nn.modules.module import Module
    flags = set(sys.argv[1:])
"""


class TensorCase(Case):
    imitates_torch = True

    def run_program(self, program, *flags, **options):
        self.record(PRELUDE, program, arguments=flags, **options)

    def compare(self, program, first, second, *tolerance, status, options=()):
        self.run_program(program, *first.split(), capture="a", options=options)
        self.run_program(program, *second.split(), capture="b", options=options)
        return self.json("diff", "a", "b", *tolerance, status=status)

    def line_of(self, place):
        return (self.folder / place["file"]).read_text().splitlines()[place["line"] - 1].strip()
