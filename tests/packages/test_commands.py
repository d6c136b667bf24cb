"""The installed module's commands, tensors and displays, and what it does inside a recorded program."""

import ctypes
import subprocess
import sys

import numpy as np
import pytest
from installed import record

import reprise

pytestmark = pytest.mark.usefixtures("standin")

SCALE = """
    x, out = ramp(4, 8, step=1 << 16), empty(4, 8)
    launch("scale", 32, out, x, 4.0 if CHANGE else 2.0)
"""


def test_a_launch_has_its_site_scalars_and_shaped_tensors():
    record("run", SCALE + "    add_(Tensor((8, 4), strides=(1, 8), block=out.block), x, 0.5)")
    _, ramp, scale, add = reprise.Capture("run").launches()
    assert (scale.line.file, scale.operator, add.operator, scale.ranges) == ("train.py", None, "aten::add_", [])
    assert (scale.scalars(), add.scalars(), ramp.scalars({1: "u32"})) == ({2: 2.0}, {0: 0.5}, {1: 0x3F800000, 2: 65536})
    x = scale.tensor(1)
    assert x.shape == (4, 8)
    np.testing.assert_array_equal(scale.tensor(0), 2 * x)
    np.testing.assert_array_equal(add.tensor(2, before=True), 2 * x.T)
    np.testing.assert_array_equal(np.from_dlpack(add.buffer(2)), 2.5 * x.T)


def test_dlpack_names_the_types_that_numpy_lacks():
    record("run", SCALE)
    (launch,) = reprise.Capture("run").launches(kernel="scale")
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    for dtype, code_bits_lanes in (("bf16", b"\4\20\1\0"), ("f8e4m3", b"\12\10\1\0"), ("f32", b"\2\40\1\0")):
        capsule = reprise.Buffer(**vars(launch.buffer(0)) | {"dtype": dtype}).__dlpack__()
        assert ctypes.string_at(pointer_of(capsule, b"dltensor") + 20, 4) == code_bits_lanes


def test_replay_and_diff_are_true_only_if_they_hold(monkeypatch):
    record("good", SCALE)
    monkeypatch.setenv("CHANGE", "yes")
    record("bad", SCALE)
    good = reprise.Capture("good")
    replayed = reprise.replay(good, good.launches(kernel="scale"), repeat=2)
    assert replayed and [(one.id, one.verdict) for one in replayed.launches] == [("0:2", "exact")]
    report = reprise.diff(good, "bad")
    (difference,) = report.first_divergence.differences
    assert (bool(report), report.status, report.first_divergence.id) == (False, 1, "0:2")
    assert (difference.tensor, difference.index, difference.max_rel) == ("f32[4, 8]", (0, 0), 1)
    assert "f32[4, 8] at [0, 0]: expected 2, actual 4" in repr(report)
    with pytest.raises(reprise.Error, match="missing does not exist"):
        reprise.diff(good, "missing")
    with pytest.raises(reprise.Error, match="is empty"):
        reprise.replay(good, good.launches(kernel="no_such"))


def test_check_and_why():
    record("run", SCALE + "    launch('fill', 160, empty(100), 1.0)", "--state", "checkpoint")
    for report in (reprise.check("run"), reprise.check(program=[sys.executable, "train.py"])):
        (finding,) = report.findings
        assert (bool(report), finding.kind, finding.tensor) == (False, "out-of-bounds", "f32[100]")
        assert finding.line.file == "train.py" and "out-of-bounds" in report._repr_html_()
    chain = reprise.why("run", 2, 0, (1, 0))
    assert [(step.id, step.index) for step in chain.steps] == [("0:2", (1, 0)), ("0:1", (1, 0))]


def test_a_notebook_shows_the_users_text_as_text():
    record("run", "    with operator('my::<b>&'):\n        launch('fill', 32, empty(32), 1.0)")
    capture = reprise.Capture("run")
    for shown in (capture, capture.launches(), capture.launches()[1]):
        assert "&lt;b&gt;&amp;" in shown._repr_html_() and "<b>" not in shown._repr_html_()
    assert list(capture.launches().to_pandas().set_index("id").kernel.items()) == [
        ("0:0", "fill"),
        ("0:1", "checked_fill"),
    ]


@pytest.mark.parametrize("options", [(), ("--paused",), ("--profiler-range",)])
def test_recording_selects_the_launches_inside_it(options):
    program = """
        import reprise
        full(1.0, 32)
        for _ in range(2):
            with reprise.recording():
                with reprise.recording():
                    full(2.0, 32)
                full(3.0, 32)
            full(4.0, 32)
    """
    record("run", program, *options)
    assert [launch.tensor(0)[0] for launch in reprise.Capture("run").launches(kernel="checked")] == [2, 3, 2, 3]
    subprocess.run([sys.executable, "train.py"], check=True)


@pytest.mark.parametrize("options", [("--paused",), ("--on", "trigger"), ("--on", "trigger", "--state", "full")])
def test_trigger_starts_a_paused_recording_or_writes_what_is_kept(options):
    program = """
        import reprise
        full(1.0, 32), wait()
        print(reprise.trigger())
        full(2.0, 32), wait()
    """
    assert record("run", program, *options).stdout == "True\n"
    kept = [launch.scalars() for launch in reprise.Capture("run").launches(kernel="checked")]
    assert kept == [{1: 2.0 if "--paused" in options else 1.0}]
    assert reprise.trigger() is False
