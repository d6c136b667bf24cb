"""`reprise why`: the way back from one element."""

from checking import HEAD, CheckCase

PROGRAM = """
    lengths, ones = upload(*[float(i != 7) for i in range(32)]), full(1.0, 32)
    hidden, cache, other, out = empty(32), empty(32), full(1.0, 32), empty(4)
    launch("divide", 32, hidden, lengths, lengths)
    copy(cache, hidden, 128)
    for _ in range(300):
        launch("scale", 32, other, other, 1.0)
    launch("gather", 4, out, cache, upload(1, 2, 7, 3))
    download(out, 4)
"""


class Why(CheckCase):
    def why(self, *words, status=0):
        self.chain = self.json("why", "run", *words, status=status)
        return [link["short_name"] or link["call"] for link in self.chain["chain"]]

    def test_a_nan_leads_back_through_launches_and_copies_to_the_thread_that_made_it(self):
        for state in ("checkpoint", "full"):
            self.record(HEAD, PROGRAM, options=["--state", state])
            self.assertEqual(self.why("304"), ["checked_gather", "cuMemcpyAsync", "checked_divide"])
            links = self.chain["chain"]
            self.assertEqual([link["index"] for link in links], [[2], [7], [7]])
            self.assertEqual([link["thread_index"] for link in links], [[2, 0, 0], None, [7, 0, 0]])
            self.assertIn("made the NaN", self.chain["end"])
            self.assert_source(links[2], "GET(over[OWN])")

    def test_any_other_value_leads_back_to_the_host_or_to_an_argument(self):
        self.record(HEAD, PROGRAM.replace("300", "3"), options=["--state", "checkpoint", "--checkpoint-every", "0"])
        self.assertEqual(self.why("7", "0:1")[1:], ["cuMemcpyAsync", "checked_divide", "cuMemcpyHtoDAsync_v2"])
        self.assertEqual(self.chain["chain"][-1]["index"], [2])
        self.assertEqual(self.why("7", "1:[5]")[0], "cuMemcpyAsync")
        self.assertEqual(self.why("6"), ["checked_scale"] * 3 + ["checked_fill"])
        self.assertEqual(len(self.why("6", "--depth", "2", status=3)), 2)

    def test_a_stray_write_and_no_write_at_all_are_both_answers(self):
        program = """
            scores, gains, fresh, out = empty(100), full(1.0, 128), empty(32), empty(32)
            launch("fill", 160, scores, 2.0)
            launch("scale", 32, out, gains, 1.0)
            launch("scale", 32, out, fresh, 1.0)
        """
        self.record(HEAD, program, options=["--state", "checkpoint"])
        self.why("3")
        self.assertEqual(self.line(self.chain["chain"][1]), 'launch("fill", 160, scores, 2.0)')
        self.assertEqual(self.why("4"), ["checked_scale"])
        self.assertIn("nothing had written it", self.chain["end"])

    def test_a_wrong_question_is_refused(self):
        self.record(HEAD, "full(1.0, 4, 8)", options=["--state", "checkpoint"])
        for element, message in (
            ("2", "has 2 arguments"),
            ("1", "no GPU memory"),
            ("0:4,0", "within [4, 8]"),
            ("0:x", "'x'"),
        ):
            self.assertIn(message, self.reprise("why", "run", "1", element, status=2).stderr)
        self.assertIn("f32[4, 8] at [3, 1]", self.reprise("why", "run", "1", "0:3,1").stdout)


class Origins(CheckCase):
    def test_a_value_that_the_host_wrote_is_not_traced_to_an_earlier_launch(self):
        program = """
            out, managed = full(0.0, 32), At(gpu.make("cuMemAllocManaged", size_t(128), 1).value)
            launch("fill", 32, managed, 4.0)
            wait()
            ctypes.c_float.from_address(managed.address).value = 5.0
            launch("scale", 32, out, managed, 1.0)
        """
        self.check(program, status=0)
        report = self.json("why", "run", "3", "0:0")
        self.assertEqual(([link["id"] for link in report["chain"]], report["end"][:17]), (["0:3"], "the host wrote it"))
        self.assertEqual([link["id"] for link in self.json("why", "run", "3", "0:1")["chain"]], ["0:3", "0:2"])

    def test_an_input_of_a_launch_that_faults_can_be_followed(self):
        self.check("launch('scatter', 2, full(0.0, 32), upload(1, 1 << 30)); wait()", status=1)
        report = self.json("why", "run", "failed", "1:1")
        self.assertEqual((report["end"], report["drifted"]), ("that copy brought it from the host", False))
        self.assertIn("has no result", self.reprise("why", "run", "failed", status=2).stderr)
