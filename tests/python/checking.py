"""Runs programs under `reprise check`."""

import json
import os
import sys
import textwrap

from recording import BUILD, PRELUDE, TensorCase

ON_GPU = "REPRISE_TEST_GPU" in os.environ
HEAD = textwrap.dedent(PRELUDE) + "import time\nfrom checked import *\nfixed = 'fixed' in flags\n"


class CheckCase(TensorCase):
    def setUp(self):
        super().setUp()
        standin = str(BUILD / "test/standin/libcuda.so.1")
        self.environment["REPRISE_SANITIZER"] = os.environ.get("REPRISE_SANITIZER", "") if ON_GPU else standin

    def check(self, program, *flags, options=(), status):
        (self.folder / "train.py").write_text(HEAD + textwrap.dedent(program))
        words = ("check", "--json", "--force", "-o", "run", *options, "--", sys.executable, "-B", "train.py", *flags)
        done = self.reprise(*words, status=status)
        self.report = json.loads(done.stdout)
        return done

    def finds(self, kind, program, *flags, options=()):
        """Its only finding, which has gone once the program is fixed."""
        if "fixed" in program:
            self.check(program, "fixed", *flags, options=options, status=0)
        self.check(program, *flags, options=options, status=1)
        (finding,) = self.report["findings"]
        self.assertEqual(finding["kind"], kind, finding)
        finding["text"] = "\n".join(finding["details"])
        return finding

    def line(self, side):
        return self.line_of(side["python"])

    def assert_source(self, side, text):
        """The stand-in's kernels have no lines."""
        if ON_GPU:
            self.assertTrue(side["source"]["file"].endswith("checked.cu"), side["source"])
            source = (BUILD / "test/images/checked.cu").read_text().splitlines()
            self.assertIn(text, source[side["source"]["line"] - 1])
