"""What a forward replay excuses as rounding, where tensors share the allocator's memory."""

from checking import HEAD
from recording import TensorCase

SUMS = """
    terms = upload(*[1.0 + 1 / (i + 3) for i in range(4096)])
    def rounded():
        totals = full(0.0, 32768)
        for at in range(0, 131072, 8192):
            launch("sum", 4096, At(totals.address + at), terms)
        return totals
"""


class Rounding(TensorCase):
    def outcome(self, program, status):
        self.record(HEAD, SUMS, program, options=("--state", "checkpoint", "--checkpoint-every", "1h"))
        self.report = self.json("replay", "run", status=status)
        return self.report["intervals"][0]

    def test_it_does_not_excuse_a_race_in_another_tensor(self):
        program = """
            x, y = full(0.0, 64), full(0.0, 64)
            launch("sleep", 1)  # loading a kernel may wait for the GPU
            wait()
            download(rounded(), 32768)
            gpu.call("cuStreamWaitEvent", side, delay(), 0)
            launch("fill", 64, x, 3.0, stream=side)
            launch("sum", 64, y, x)  # at another site than the sums that round
            assert download(y, 64)[0] == 0
        """
        interval = self.outcome(program, 3)
        self.assertIn("no launch that leads there was seen to vary", interval["reason"])

    def test_it_does_not_excuse_another_kernel_that_varies_in_memory_that_it_has_freed(self):
        program = """
            counter, spacer = upload(0), empty(32768)
            download(rounded(), 32768)
            tickets = empty(32768, dtype="i32")
            launch("tickets", 4096, tickets, counter)
            download(tickets, 32768)
        """
        self.outcome(program, 3)
        judged = [(launch["short_name"], launch["verdict"]) for launch in self.report["launches"]]
        self.assertEqual(judged, [("checked_sum", "nondeterministic"), ("checked_tickets", "nondeterministic")])

    def test_it_excuses_what_it_leads_to_and_what_a_new_tensor_has_left_of_it(self):
        program = """
            totals, scaled, copied = rounded(), empty(32768), empty(65536)
            launch("scale", 32768, scaled, totals, 2.0)
            place = totals.address
            del totals
            partly_written = empty(32768)
            assert partly_written.address == place
            launch("fill", 32, At(place + 128), 1.0)
            launch("scale", 32768, At(copied.address + 65536), partly_written, 2.0)
            download(scaled, 32768), download(partly_written, 32768)
        """
        self.assertEqual(self.outcome(program, 0)["outcome"], "rounding")
