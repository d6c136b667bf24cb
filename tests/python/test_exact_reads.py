"""What `diff` and `extract` gain from the bytes that a launch really read."""

import struct

from checking import HEAD, CheckCase


class Diff(CheckCase):
    # The runs differ in the table's second half alone.
    PROGRAM = """
        table, out = full(1.0, 256), full(0.0, 2)
        launch("fill", 128, At(table.address + 512), 2.0 if "second" in flags else 3.0)
        launch("gather", 2, out, table, upload(0, 200 if "far" in flags else 5 if "second" in flags else 6))
        launch("scale", 2, out, table, 2.0 if "second" in flags else 3.0)
    """

    def roles(self, *flags):
        self.record(HEAD, self.PROGRAM, capture="first", arguments=flags)
        self.record(HEAD, self.PROGRAM, capture="second", arguments=("second", *flags))
        launches = self.json("diff", "first", "second", status=1)["launches"]
        return {launch["id"]: (launch["role"], launch["role_by_reads"]) for launch in launches}

    def test_a_difference_in_a_part_that_it_never_read_makes_no_effect(self):
        self.assertEqual(self.roles(), {"0:3": ("cause", True), "0:5": ("cause", True)})
        self.assertIn("the memory that it read was equal", self.reprise("diff", "first", "second", status=1).stdout)

    def test_one_that_it_read_does(self):
        self.assertEqual(self.roles("far")["0:4"], ("effect", True))

    def test_without_tracing_the_verdict_is_the_same(self):
        self.environment["REPRISE_SANITIZER"] = "none"
        self.assertEqual(self.roles(), {"0:3": ("cause", False), "0:5": ("effect", False)})


class Extract(CheckCase):
    def extract(self, program, launch, *options):
        self.record(HEAD, program)
        (extracted,) = self.json("extract", "run", launch, "-o", "one", *options)["launches"]
        self.assertEqual(self.json("replay", "one")["launches"][0]["verdict"], "exact")
        return extracted

    def test_it_keeps_the_chunks_that_were_read_after_one_experiment(self):
        program = """
            table, out = full(1.0, 1 << 18), full(5.0, 2)
            launch("gather", 2, out, table, upload(7, 200_000))
        """
        extracted = self.extract(program, "3")
        self.assertEqual(extracted["experiments"], 1)
        self.assertLessEqual(extracted["input_bytes"], 4 << 16)

    def test_unread_bytes_of_a_program_s_own_pool_are_overwritten(self):
        program = """
            own = raw(1024)
            launch("fill", 256, own, 7.0)
            launch("scale", 32, At(own.address + 512), own, 2.0)
        """
        self.assertFalse(self.extract(program, "2")["keeps_neighbours"])
        self.reprise("export", "one", "2", "--whole", "-o", "out")
        kept = b"".join(file.read_bytes() for file in sorted((self.folder / "out").glob("*before*")))
        self.assertEqual(kept.count(struct.pack("f", 7.0)), 64, "its input, and the old contents of its output")
        self.assertIn(b"\x47" * 384, kept)
