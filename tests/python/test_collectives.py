"""What replay and diff make of a job's collectives."""

import shutil
import sys
import textwrap

from recording import BUILD, PRELUDE, TensorCase

# Each rank has the same sum delivered, as an all-reduce would.
JOB = """
    import os
    rank = int(os.environ["RANK"])

    def exchange(mine, theirs, result, stream):
        values = [ctypes.c_uint64(mine), theirs, ctypes.c_uint64(result.address), ctypes.c_uint(4000)]
        pointers = (ctypes.c_void_p * 4)(*map(ctypes.addressof, values))
        kernel = gpu.make("cuModuleGetFunction", gpu.module, b"ncclDevKernel_Exchange")
        gpu.call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, stream, pointers, None)

    def all_reduce(x, word):
        theirs = gpu.make("cuMemAllocHost_v2", ctypes.c_size_t(8))
        ctypes.c_uint.from_address(theirs.value).value = word
        exchange(theirs.value + 4, theirs, x, gpu.stream)
        gpu.call("cuCtxSynchronize")

    if "uneven" in flags and rank == 1:
        for _ in range(4):
            all_reduce(own := ramp(64), ONE), clone(own)
    if "view" in flags:
        block = Tensor((64,))
        gpu.call("cuMemsetD32_v2", ctypes.c_uint64(block.address), int("other" in flags), ctypes.c_size_t(64))
        ramp(1), all_reduce(block, ONE), clone(Tensor((1,), block=block.block))
    if "received" in flags:
        received = ramp(1, first=ONE + ("plant" in flags and rank == 0))
        all_reduce(received, ONE + 5), clone(received)
    if "table" in flags:
        reduced, later, table = ramp(64), ramp(64, first=ONE + ("other" in flags)), Tensor((4,), "i32")
        pool.launch("link", 1, table, later, reduced)
        all_reduce(reduced, ONE + 7), pool.launch("follow", 64, table), clone(reduced)

    if "moved" in flags:
        if "other" in flags:
            displacing = Tensor((256,))
        bucket = ramp(40_000)
        all_reduce(bucket, ONE + ("network" in flags)), clone(bucket)
    if "exchanged" in flags:
        # As a job's ranks check their shapes at the start: no launch is given the result.
        gathered, halves, zeros = ramp(2), [Tensor((1,)), Tensor((1,))], (ctypes.c_uint * 2)()
        all_reduce(gathered, ONE + ("network" in flags))
        for at, half in enumerate(halves):
            to, source = ctypes.c_uint64(half.address), ctypes.c_uint64(gathered.address + 4 * at)
            gpu.call("cuMemcpyDtoDAsync_v2", to, source, ctypes.c_size_t(4), gpu.stream)
        gpu.call("cuCtxSynchronize")
        gpu.call("cuMemcpyHtoD_v2", ctypes.c_uint64(gathered.address), zeros, ctypes.c_size_t(8))
    if "sent" in flags:
        # The program copies what it sends, and goes on, while the collective still waits for the other rank.
        sent, received, kept = ramp(64, first=1), ramp(64), Tensor((64,))
        theirs = gpu.make("cuMemAllocHost_v2", ctypes.c_size_t(8))
        ctypes.c_uint.from_address(theirs.value).value = 0
        gpu.call("cuCtxSynchronize")
        with operator("c10d::allgather_", sent, received):
            exchange(sent.address, theirs, received, gpu.make("cuStreamCreate", 1))
        to, source = ctypes.c_uint64(kept.address), ctypes.c_uint64(sent.address)
        gpu.call("cuMemcpyDtoDAsync_v2", to, source, ctypes.c_size_t(256), gpu.stream)
        ramp(64), gpu.call("cuStreamSynchronize", gpu.stream)
        ctypes.c_uint.from_address(theirs.value).value = ONE + ("other" in flags)
        gpu.call("cuCtxSynchronize")
        clone(received)

    for step in range(3):
        is_planted = "plant" in flags and step == 1
        gradient = ramp(64, first=ONE + (1000 if is_planted and rank == 1 else 0))
        if "copied" in flags and step == 0:
            word = ctypes.c_uint(ONE + ("plant" in flags and rank == 1))
            gpu.call("cuMemcpyHtoD_v2", ctypes.c_uint64(gradient.address), ctypes.byref(word), ctypes.c_size_t(4))
            is_planted = "plant" in flags
        all_reduce(gradient, ONE + 7 + (is_planted or ("network" in flags and step == 1)))
        if "unused" not in flags:
            result = clone(gradient)
"""


class Collectives(TensorCase):
    def record_job(self, capture, *flags, state="full"):
        (self.folder / "train.py").write_text(textwrap.dedent(PRELUDE) + textwrap.dedent(JOB))
        ranks = 'for rank in 0 1; do RANK=$rank WORLD_SIZE=2 "$0" -B train.py "$@"; done'
        self.reprise(
            "record", "--force", "-o", capture, "--state", state, "--", "sh", "-c", ranks, sys.executable, *flags
        )

    def test_diff_names_the_rank_whose_input_differed_first(self):
        for state in ("full", "digest"):
            self.record_job("good", state=state)
            self.record_job("again", state=state)
            self.record_job("bad", "plant", state=state)
            self.reprise("diff", "good", "again")
            report = self.json("diff", "good", "bad", status=1)
            self.assertEqual(report["first_divergence"]["id"], "1:4")
            self.assertEqual(report["first_differing_inputs"], [{"rank": 1, "id": "1:5"}])
            reasons = {launch["id"]: launch["reason"] for launch in report["launches"]}
            self.assertIn("although this rank's input was equal", reasons["0:5"])
        self.assertIn(
            "is from rank 1, in launch 1:5 or a later one", self.reprise("diff", "good", "bad", status=1).stdout
        )

    def test_a_collective_that_alone_goes_wrong_blames_no_rank(self):
        self.record_job("good")
        self.record_job("bad", "network")
        report = self.json("diff", "good", "bad", status=1)
        self.assertEqual((report["first_divergence"]["id"], report["first_differing_inputs"]), ("0:5", []))

    def report_of(self, kind, change, status=1):
        self.record_job("good", kind)
        self.record_job("bad", kind, change)
        return self.json("diff", "good", "bad", status=status)

    def test_no_rank_is_named_without_a_common_count_or_after_an_unknown_input(self):
        report = self.report_of("uneven", "plant")
        self.assertEqual((report["first_divergence"]["id"], report["first_differing_inputs"]), ("1:16", []))
        self.assertEqual(self.report_of("copied", "plant")["first_differing_inputs"], [])

    def test_what_a_result_replaced_is_no_input(self):
        self.assertEqual([one["rank"] for one in self.report_of("received", "plant")["first_differing_inputs"]], [1])

    def test_bytes_that_it_did_not_deliver_are_not_held_against_a_collective(self):
        for report in (self.report_of("view", "other", status=3), self.report_of("table", "other")):
            self.assertNotIn("delivered other values", str(report["launches"]))

    def test_a_result_is_compared_wherever_it_lies_or_was_copied(self):
        for kind in ("moved", "exchanged"):
            report = self.report_of(kind, "other", status=3 if kind == "moved" else 0)
            self.assertNotIn("ncclDevKernel", str(report["launches"]))
            self.record_job("bad", kind, "other", "network")
            self.assertEqual(self.json("diff", "good", "bad", status=1)["first_divergence"]["id"], "0:2")

    def test_a_copy_of_what_it_sends_does_not_show_that_it_has_ended(self):
        self.assertEqual(self.report_of("sent", "other")["first_divergence"]["short_name"], "ncclDevKernel_Exchange")

    def test_a_result_that_nothing_uses_is_not_compared(self):
        self.record_job("good", "unused")
        self.record_job("bad", "unused", "network")
        self.assertIn("no later snapshot shows", self.reprise("diff", "good", "bad", status=3).stdout)

    def test_only_nccl_s_own_pinned_memory_is_left_out_of_snapshots(self):
        program = """
            assert ctypes.CDLL(sys.argv[1]).start_proxy() == 0
            for _ in range(8):
                ramp(1 << 16)
        """
        self.run_program(program, str(BUILD / "test/libnccl_proxy.so"))
        self.reprise("replay", "run")
        self.run_program(program, shutil.copy(BUILD / "test/libnccl_proxy.so", self.folder / "libother.so"))
        self.assertIn("the host may have written", self.reprise("replay", "run", status=3).stdout)
