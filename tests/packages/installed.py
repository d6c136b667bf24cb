"""For the tests of the installed wheel, whose programs run on the stand-in driver and the imitation of PyTorch."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["REPRISE_BUILD"]).resolve()
COMMAND = Path(sys.executable).with_name("reprise")
PRELUDE = "import os, gpu, pool\nfrom tensors import *\nfrom checked import *\nCHANGE = os.environ.get('CHANGE')\n"


def use_standin(monkeypatch):
    packages = [ROOT / "tests/python/site-packages", ROOT / "tests/python/imitation/site-packages"]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, packages)))
    if "REPRISE_TEST_GPU" in os.environ:
        return
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "test/standin"))
    monkeypatch.setenv("REPRISE_SANITIZER", str(BUILD / "test/standin/libcuda.so.1"))


def record(name, program, *options, status=0):
    Path("train.py").write_text(PRELUDE + textwrap.dedent(program))
    words = [COMMAND, "record", "--force", "-o", name, *options, "--", sys.executable, "train.py"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=100)
    assert done.returncode == status, done.stderr
    return done
