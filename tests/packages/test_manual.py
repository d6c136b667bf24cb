"""Runs each Python example of the manual. Those that need PyTorch and a GPU are skipped without them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from installed import BUILD, COMMAND, ROOT, use_standin

EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))
]


def run(*words):
    done = subprocess.run(words, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    if "import torch" not in code:
        use_standin(monkeypatch)
    elif not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("no GPU")
    for capture, program in (("demo.reprise", "demo_good"), ("bug.reprise", "demo_bug")):
        if capture in code:
            run(COMMAND, "record", "-o", capture, "--", BUILD / "test" / program)
    Path("test_example.py").write_text(code)
    if "def test_" in code:
        for option in ("--reprise-update", "--reprise"):
            run(sys.executable, "-m", "pytest", option)
    else:
        run(sys.executable, "test_example.py")
