"""The pytest plug-in, as the wheel installs it."""

import json
import textwrap
import xml.etree.ElementTree as tree

import pytest
from installed import PRELUDE, use_standin

SCALE = """
    @pytest.mark.parametrize("n", [64, 96, 4096])
    def test_scale(n):
        x, out = ramp(2, n // 2), empty(2, n // 2)
        factor = {"bug": 3.03 if n == 96 else 3.0, "harmless": 3.0000002}.get(CHANGE, 3.0)
        if CHANGE == "upgrade":
            clone(x)
        launch("scale", n, out, x, factor, block=64 if CHANGE == "warps" else 32)

    def test_on_the_host():
        pass
"""


class Suite:
    def __init__(self, pytester, monkeypatch):
        self.pytester, self.monkeypatch, self.path = pytester, monkeypatch, pytester.path

    def write(self, tests, name="test_kernels"):
        self.pytester.makepyfile(**{name: "import pytest\n" + PRELUDE + textwrap.dedent(tests)})

    def run(self, *words, change="", **outcomes):
        self.monkeypatch.setenv("CHANGE", change)
        result = self.pytester.runpytest_subprocess("-p", "no:cacheprovider", *words, timeout=100)
        if outcomes:
            result.assert_outcomes(**outcomes)
            assert result.ret == bool(outcomes.get("failed"))
        self.status = result.ret
        return result.stdout.str() + result.stderr.str()

    def goldens(self):
        return {str(file.relative_to(self.path)): file.read_bytes() for file in self.path.rglob("*.golden")}


@pytest.fixture
def suite(pytester, monkeypatch):
    use_standin(monkeypatch)
    return Suite(pytester, monkeypatch)


def test_it_does_nothing_until_asked(suite):
    suite.write("""
        @pytest.mark.reprise(ulp=1)
        def test_alone():
            import sys
            assert "reprise" not in sys.modules and "LD_PRELOAD" not in os.environ
    """)
    assert "reprise:" not in suite.run("--strict-markers", passed=1)


def test_a_bug_fails_its_own_test_with_the_kernel_tensor_index_and_error(suite):
    suite.write(SCALE)
    assert "has no golden for its 1 launch" in suite.run("--reprise", passed=1, failed=3)
    assert "wrote 3 goldens" in suite.run("--reprise-update", passed=4)
    assert "3 tests as in the goldens; 1 had no launch" in suite.run("--reprise", change="upgrade", passed=4)
    suite.run("--reprise", "-k", "4096", change="warps", passed=1, deselected=3)
    suite.run("--reprise", "-n", "2", "--junitxml=out.xml", change="bug", passed=3, failed=1)
    (case,) = (one for one in tree.parse(suite.path / "out.xml").iter("testcase") if one.find("failure") is not None)
    assert case.get("name") == "test_scale[96]"
    for text in ("checked_scale (launch 1 of the test, at test_kernels.py:", "f32[2, 48] at [0, 0]", "0.01 relative"):
        assert text in case.find("failure").get("message")


def test_goldens_hold_only_what_was_written_whatever_the_memory_held(suite):
    suite.write("""
        @pytest.mark.parametrize("n", [4096, 4064, 32])
        def test_part(n):
            out = empty(4096)
            launch("fill", n + (CHANGE == "more") - (CHANGE == "fewer"), out, 5.0 + (n == 32), block=1)
    """)
    suite.run("--reprise-update", passed=3)
    goldens = suite.goldens()
    assert 4 * 4096 < len(goldens["goldens/test_kernels/test_part[4096].golden"]) < 4 * 4096 + 300
    assert not any(str(suite.path).encode() in golden for golden in goldens.values())
    backwards = [f"test_kernels.py::test_part[{n}]" for n in (32, 4064, 4096)]
    suite.run("--reprise-update", *backwards, passed=3)
    assert suite.goldens() == goldens
    suite.run("--reprise-update", "-n", "2", passed=3)
    assert suite.goldens() == goldens
    suite.run("--reprise", *backwards, passed=3)
    said = suite.run("--reprise", backwards[0], change="more", failed=1)
    assert "when the golden was made, the first at [32]" in said
    assert "f32[4096] at [31]" in suite.run("--reprise", backwards[0], change="fewer", failed=1)


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_dropped_store_fails_although_the_value_was_there_already(suite, workers):
    suite.write("""
        def test_again():
            out = empty(64)
            launch("fill", 64, out, 5.0, block=1)
            launch("fill", 64 - bool(CHANGE), out, 5.0, block=1)

        def test_last():
            if CHANGE == "exit":
                pytest.exit("enough", 0)
    """)
    suite.run("--reprise-update", passed=2)
    suite.run("--reprise", "-n", workers, passed=2)
    if workers == "0":
        suite.run("--reprise", change="exit", passed=1, failed=1)
    said = suite.run("--reprise", "-n", workers, "--junitxml=out.xml", change="fewer", passed=2, failed=1)
    assert "no longer writes 4 bytes, which only happened to be right already, the first at [63]" in said
    assert "launch 2 of the test" in tree.parse(suite.path / "out.xml").find(".//failure").text


def test_a_store_into_a_tensor_that_the_launch_was_not_given_fails(suite):
    suite.write("""
        def test_spill():
            out, neighbour = empty(128), ramp(128)
            launch("fill", 128 + (CHANGE == "more"), out, 5.0, block=1)
    """)
    suite.run("--reprise-update", passed=1)
    assert "f32[128], which no argument points to: it changed" in suite.run("--reprise", change="more", failed=1)


def test_tolerances_come_from_the_configuration_then_the_rules_then_the_marker(suite):
    suite.write(SCALE)
    suite.run("--reprise-update", passed=4)
    suite.run("--reprise", change="harmless", passed=1, failed=3)
    suite.pytester.makepyprojecttoml("[tool.pytest.ini_options]\nreprise_ulp = 4")
    suite.run("--reprise", change="harmless", passed=4)
    (suite.path / "rules.json").write_text(json.dumps({"rules": [{"kernel": "scale", "rtol": 0.02}]}))
    suite.run("--reprise", "-o", "reprise_rules=rules.json", change="bug", passed=4)
    suite.write(SCALE.replace("def test_scale", "@pytest.mark.reprise(rtol=1e-3)\n    def test_scale"))
    suite.run("--reprise", "-o", "reprise_rules=rules.json", change="bug", passed=3, failed=1)
    assert "reprise_rtol is '1,5'; give a number" in suite.run("--reprise", "-o", "reprise_rtol=1,5")
    assert suite.status == pytest.ExitCode.USAGE_ERROR


def test_other_launches_or_a_damaged_golden_never_pass(suite):
    suite.write("""
        def test_stops():
            if not CHANGE:
                full(1.0, 32)

        def test_adds():
            for _ in range(2 if CHANGE else 1):
                full(1.0, 32)

        def test_reshapes():
            full(1.0, *([4, 8] if CHANGE else [8, 4]))

        def test_damaged():
            full(1.0, 32)

        def test_fails_by_itself():
            full(1.0, 32)
            assert CHANGE
    """)
    suite.run("--reprise-update", passed=4, failed=1)
    golden = suite.path / "goldens/test_kernels/test_damaged.golden"
    golden.write_bytes(golden.read_bytes().replace(b"\x80\x3f", b"\x80\x3e", 1))
    said = suite.run("--reprise", change="yes", failed=5)
    for text in (
        "was checked_fill, and is missing now",
        "2 was not there",
        "the shape [8, 4]",
        "is damaged",
        "has no golden",
    ):
        assert text in said


def test_shared_fixtures_tuning_and_random_inputs_do_not_depend_on_the_order(suite):
    suite.write("""
        import random, sys, types

        class Autotuner:
            def _bench(self, out):
                for _ in range(3):
                    launch("fill", 32, out, 2.0)

        sys.modules["triton.runtime.autotuner"] = types.SimpleNamespace(Autotuner=Autotuner)
        tuned = []

        @pytest.fixture(scope="module")
        def weights():
            return full(random.random(), 32)

        @pytest.mark.parametrize("name", ["a/b", "a:b", "A/b"])
        def test_tuned(weights, name):
            out = empty(32)
            if not tuned:
                tuned.append(Autotuner()._bench(out))
            launch("fill", 32, out, 4.0 if CHANGE else 2.0)
            launch("scale", 32, out, weights, random.random())
    """)
    suite.run("--reprise-update", passed=3)
    assert len({name.lower() for name in suite.goldens()}) == 3
    suite.run("--reprise", "test_kernels.py::test_tuned[A/b]", "test_kernels.py::test_tuned[a/b]", passed=2)
    suite.run("--reprise", change="yes", failed=3)


def test_an_output_behind_a_table_is_compared_even_if_it_did_not_change(suite):
    suite.write("""
        def test_through():
            source, table = ramp(64, first=ONE + (CHANGE == "bug")), empty(4)
            target = ramp(64, step=64 if CHANGE else 0)
            data = struct.pack("QQ", target.address, source.address)
            gpu.call("cuMemcpyHtoDAsync_v2", u64(table.address), data, size_t(16), gpu.stream)
            launch("through", 64, table)
    """)
    suite.run("--reprise-update", passed=1)
    suite.run("--reprise", change="same", passed=1)
    assert "f32[64] at [0]" in suite.run("--reprise", change="bug", failed=1)


def test_an_output_behind_a_table_is_known_by_its_pointer(suite):
    suite.write("""
        def test_pick():
            tensors, table = [empty(64), empty(64)], empty(4)
            if CHANGE == "order":
                tensors.reverse()
            data = struct.pack("QQ", *(one.address for one in tensors))
            gpu.call("cuMemcpyHtoDAsync_v2", u64(table.address), data, size_t(16), gpu.stream)
            launch("pick", 64, table, int(CHANGE == "bug"))
    """)
    suite.run("--reprise-update", passed=1)
    suite.run("--reprise", change="order", passed=1)
    assert "that it did not write when the golden was made" in suite.run("--reprise", change="bug", failed=1)


def test_a_slice_behind_a_table_may_lie_anywhere_in_its_tensor(suite):
    suite.write("""
        @pytest.fixture(scope="module")
        def slices():
            arena = full(0.0, 4096)
            return (arena.address + at for at in range(0, 4096, 256) if arena)

        @pytest.mark.parametrize("turn", [1, 2])
        def test_slice(slices, turn):
            table, data = empty(4), struct.pack("QQ", next(slices), next(slices))
            gpu.call("cuMemcpyHtoDAsync_v2", u64(table.address), data, size_t(16), gpu.stream)
            launch("pick", 64, table, int(CHANGE == "bug"))
    """)
    suite.run("--reprise-update", passed=2)
    assert len(set(suite.goldens().values())) == 1
    suite.run("--reprise", "test_kernels.py::test_slice[2]", passed=1)
    suite.run("--reprise", change="bug", failed=2)


def test_a_store_into_padding_or_a_freed_tensor_is_named(suite):
    suite.write("""
        def test_padding():
            first, out = empty(4096), empty(30)
            launch("fill", 30 + bool(CHANGE), out, 5.0, block=1)

        def test_freed():
            out = empty(64)
            out = At(out.address) if CHANGE else out
            launch("fill", 64, out, 5.0)
    """)
    suite.run("--reprise-update", passed=2)
    said = suite.run("--reprise", change="yes", failed=2)
    assert "bytes past the end of f32[30]" in said and "no live tensor has that memory now" in said
    said = suite.run("--reprise-update", "-k", "padding", change="yes")
    assert suite.status == 1 and "checked_fill writes memory that no tensor has" in said


def test_an_output_at_an_offset_is_known_by_its_age(suite):
    suite.write("""
        def test_offset():
            base, first, second = empty(32), empty(64), empty(64)
            target = second if CHANGE else first
            launch("scatter", 1, base, upload((target.address - base.address) // 4))
    """)
    suite.run("--reprise-update", passed=1)
    suite.run("--reprise", passed=1)
    suite.run("--reprise", change="other", failed=1)


@pytest.mark.parametrize("place", ["same value", "pinned"])
def test_a_stray_store_that_no_snapshot_shows_fails(suite, place):
    suite.write("""
        def test_stray():
            out, neighbour = empty(32), full(1.0, 32)
            pinned = gpu.make("cuMemAllocHost_v2", size_t(256)).value
            stray = {"same value": neighbour.address, "pinned": pinned}.get(CHANGE, out.address)
            data, offsets = struct.pack("qq", 0, (stray - out.address) // 4), empty(4)
            gpu.call("cuMemcpyHtoDAsync_v2", u64(offsets.address), data, size_t(16), gpu.stream)
            launch("far", 2, out, offsets)
    """)
    suite.run("--reprise-update", passed=1)
    suite.run("--reprise", passed=1)
    suite.run("--reprise", change=place, passed=1, failed=1)


def test_no_test_passes_if_its_stores_cannot_be_traced(suite):
    suite.write(SCALE)
    suite.run("--reprise-update", "-k", "64", passed=1, deselected=3)
    suite.monkeypatch.setenv("REPRISE_SANITIZER", "none")
    assert "its stores could not be checked" in suite.run("--reprise", "-k", "64", passed=1, failed=1, deselected=3)


def test_stores_that_a_trace_does_not_show_are_kept(suite):
    suite.write("""
        @pytest.mark.parametrize("turn", [1, 2])
        def test_by_tma(turn):
            launch("unannounced", 64, empty(64), 3.0 if CHANGE else 2.0)
    """)
    suite.run("--reprise-update", passed=2)
    assert len(set(suite.goldens().values())) == 1
    suite.run("--reprise", passed=2)
    suite.run("--reprise", change="yes", failed=2)


def test_a_failure_in_a_subtest_or_a_teardown_keeps_the_golden(suite):
    suite.write("""
        @pytest.fixture
        def checked_later():
            yield
            assert not CHANGE

        def test_teardown(checked_later):
            full(3.0 if CHANGE else 2.0, 32)

        def test_subtest(subtests):
            with subtests.test():
                full(3.0 if CHANGE else 2.0, 32)
                assert not CHANGE
    """)
    suite.run("--reprise-update", passed=2)
    goldens = suite.goldens()
    assert "wrote 0 goldens" in suite.run("--reprise-update", change="yes")
    assert len(goldens) == 2 and suite.goldens() == goldens


def test_a_check_that_ends_early_passes_nothing_unchecked(suite):
    suite.write("""
        def test_overrun():
            launch("fill", 160, empty(100), 2.0)

        def test_ends():
            if CHANGE == "interrupt":
                raise KeyboardInterrupt
            pytest.exit("enough", 0) if CHANGE == "exit" else pytest.fail()

        def test_last():
            pass
    """)
    assert "past f32[100]" in suite.run("--reprise-check", change="exit", failed=1)
    assert "not checked: the run was interrupted" in suite.run("--reprise-check", change="interrupt")
    suite.run("--reprise-check", "-x", "-o", "addopts=--reprise", failed=2)


def test_goldens_without_a_test_are_listed_and_removed_on_request(suite):
    suite.write(SCALE)
    suite.write(SCALE, name="test_gone")
    suite.write(SCALE, name="test_skipped")
    suite.run("--reprise-update", passed=12)
    (suite.path / "test_gone.py").unlink()
    suite.write(SCALE.replace("64, 96", "96"))
    suite.write("pytest.importorskip('no_such_module')", name="test_skipped")
    before = suite.goldens().keys()
    (other_tools := suite.path / "goldens/test_kernels/picture.golden").write_text("not reprise's")
    assert "--reprise-prune removes 4 goldens without a test" in suite.run("--reprise", passed=3, skipped=1)
    suite.run("--reprise-prune", "test_kernels.py::test_scale[96]", passed=1)
    assert len(suite.goldens()) == 7
    suite.run("--reprise-prune", "-k", "host", passed=1, skipped=1, deselected=2)
    assert other_tools.exists()
    assert {name for name in before - suite.goldens().keys() if "gone" not in name} == {
        "goldens/test_kernels/test_scale[64].golden"
    }


def test_another_folder_and_pytorchs_own_kernels_on_request(suite):
    suite.write(SCALE)
    options = ("--reprise-dir=kept", "-o", "reprise_pytorch=true", "-k", "64")
    suite.run("--reprise-update", *options, passed=1, deselected=3)
    assert list(suite.goldens()) == ["kept/test_kernels/test_scale[64].golden"]
    assert "launch 2 was checked_scale" in suite.run("--reprise", *options, change="upgrade", failed=1, deselected=3)


def test_check_fails_each_test_that_has_the_finding(suite):
    suite.write("""
        @pytest.mark.parametrize("n", [96, 160, 64, 192])
        def test_fill(n):
            launch("fill", n, empty(100), 2.0)
    """)
    said = suite.run("--reprise-check", "-n", "2", passed=2, failed=2)
    for text in ("FAILED test_kernels.py::test_fill[160]", "FAILED test_kernels.py::test_fill[192]", "past f32[100]"):
        assert text in said
    suite.run("--reprise-check", "-k", "96", passed=1, deselected=3)
    suite.monkeypatch.setenv("REPRISE_SANITIZER", "none")
    suite.run("--reprise-check", "-k", "96", failed=1, deselected=3)
    assert "need NVIDIA's Sanitizer API" in suite.run("--reprise-update", "-k", "96")
    assert (suite.status, suite.goldens()) == (1, {})
