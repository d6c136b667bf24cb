"""`reprise check`: each kind of finding but races, and the healthy programs that look like it."""

import json
import unittest
import xml.etree.ElementTree as tree

from checking import HEAD, ON_GPU, CheckCase


class Bounds(CheckCase):
    OVERRUN = """
        scores, gains = full(0.0, 100), full(1.0, 128)
        for _ in range(3):
            launch("fill", 100 if fixed else 160, scores, 2.0)
        print("the program's own")
    """

    def test_a_write_past_a_tensor_names_both_tensors_and_the_thread_once(self):
        finding = self.finds("out-of-bounds", self.OVERRUN)
        self.assertIn("wrote 60 elements past f32[100], allocated at train.py:", finding["text"])
        self.assertIn("32 elements of that belong to f32[128]", finding["text"])
        self.assertEqual((finding["id"], finding["occurrences"]), ("0:3", 3))
        self.assertEqual((finding["block_index"], finding["thread_index"]), ([3, 0, 0], [4, 0, 0]))
        self.assert_source(finding, "PUT(out[OWN], value)")
        self.assertEqual(
            self.report["summary"] | {"launches": 6, "checked": 6, "incomplete": 0}, self.report["summary"]
        )

    def test_a_read_past_a_tensor_counts_only_if_the_result_depends_on_it(self):
        program = """
            x, out = full(1.0, 100), full(0.0, 128)
            launch("prefix", 128, out, x, 100 if fixed else 101)
        """
        self.assertIn("read 28 elements past f32[100]", self.finds("out-of-bounds", program)["text"])
        self.check(program, "fixed", status=0)
        self.assertEqual(self.report["summary"]["harmless"], 1)

    def test_a_wrong_index_that_lands_in_another_tensor_is_out_of_bounds(self):
        program = """
            mine, theirs = full(0.0, 128), full(0.0, 128)
            launch("scatter", 2, mine, upload(5, 6 if fixed else 200))
        """
        self.assertIn("that memory belongs to f32[128]", self.finds("out-of-bounds", program)["text"])

    def test_a_copy_has_the_bounds_and_the_life_of_its_tensors(self):
        program = """
            short, other, source = full(0.0, 128), full(1.0, 128), full(2.0, 256)
            copy(short, source, 512 if fixed else 1024)
        """
        self.assertIn("wrote 128 elements past f32[128]", self.finds("out-of-bounds", program)["text"])
        program = """
            x = full(0.0, 128)
            pointer, x = At(x.address), x if fixed else None
            download(pointer, 128)
        """
        self.assertIn("read 128 elements of f32[128]", self.finds("use-after-free", program)["text"])

    def test_a_tensor_that_a_table_points_to_is_given(self):
        program = """
            source, target, table = full(1.0, 64), full(0.0, 64), raw(16)
            addresses = struct.pack("2Q", target.address, source.address)
            gpu.call("cuMemcpyHtoD_v2", u64(table.address), addresses, size_t(16))
            launch("through", 64 if fixed else 96, table)
        """
        self.check(program, "fixed", status=0)
        self.check(program, status=1)

    def test_allocations_have_bounds_without_a_framework(self):
        finding = self.finds(
            "out-of-bounds", "launch('fill', 64 if fixed else 96, raw(256), 1.0)", options=["--no-framework"]
        )
        self.assertRegex(finding["text"], r"wrote 128 bytes past allocation \d+ \(256 B, argument 0\)")

    def test_a_pointer_that_outlives_its_tensor_is_a_use_after_free(self):
        program = """
            kept, x = full(0.0, 64), full(0.0, 64)
            pointer = At(x.address)
            if not fixed:
                del x
            launch("fill", 64, pointer, 1.0)
        """
        self.assertIn("which was freed at train.py:", self.finds("use-after-free", program)["text"])

    def test_a_graph_that_outlives_its_tensor_is_a_use_after_free_whoever_has_the_bytes(self):
        program = """
            graphs, out, workspace = [], full(0.0, 64), full(0.0, 1 << 10)
            if "unmapped" in flags:
                workspace = empty(1 << 20)
            with gpu.capture(graphs):
                launch("fill", 64, workspace, 1.0)
                launch("scale", 64, out, workspace, 2.0)
            gpu.call("cuGraphLaunch", graphs[0], gpu.stream)
            wait()
            if not fixed:
                del workspace
            pool.empty_cache()
            weights = full(9.0, 1 << 10)
            gpu.call("cuGraphLaunch", graphs[0], gpu.stream)
            download(weights, 1)
        """
        finding = self.finds("use-after-free", program)
        self.assertIn("that memory now belongs to f32[1024]", finding["text"])
        self.assertEqual((self.line(finding), finding["iteration"]), ('launch("fill", 64, workspace, 1.0)', 2))
        self.assertIn("it writes to 0x", self.finds("use-after-free", program, "unmapped")["text"])

    def test_a_graph_keeps_its_own_temporaries(self):
        program = """
            graphs, out = [], full(0.0, 64)
            with gpu.capture(graphs):
                for step in range(2):
                    temporary = empty(64)
                    launch("fill", 64 if fixed or step == 0 else 32, temporary, 1.0)
                    launch("scale", 64, out, temporary, 2.0)
                    del temporary
            for _ in range(2):
                gpu.call("cuGraphLaunch", graphs[0], gpu.stream)
            download(out, 64)
        """
        self.finds("uninitialised", program)


class Uninitialised(CheckCase):
    def test_of_two_tensors_it_names_the_one_whose_result_is_used(self):
        program = """
            padded, wrong, out = empty(32), empty(32), empty(32)
            launch("fill", 16, padded, 1.0)
            launch("fill", 16 if fixed else 8, wrong, 1.0)
            launch("divide", 32, out, padded, wrong)
            download(out, 16)
        """
        self.assertEqual(self.finds("uninitialised", program)["index"], [8])

    def test_padding_that_is_only_moved_stays_padding(self):
        program = """
            structs, moved = raw(256), raw(256)
            launch("scatter", 32, structs, upload(*range(0, 64, 2)))
            launch("scale", 64, moved, structs, 1.0 if fixed else 2.0)
            download(moved, 64)
        """
        self.finds("uninitialised", program)

    def test_it_counts_once_a_result_that_depends_on_it_goes_to_the_host(self):
        program = """
            old = full(7.0, 4, 32)
            del old
            grad, scaled, moved = empty(4, 32), empty(4, 32), empty(4, 32)
            launch("fill", 96, grad, 1.0)
            launch("scale", 128, scaled, grad, 2.0)
            copy(moved, scaled, 512)
            launch("scale", 128, scaled, moved, 2.0)
            download(scaled, 96 if fixed else 97)
        """
        finding = self.finds("uninitialised", program)
        self.assertEqual(self.line(finding), 'launch("scale", 128, scaled, grad, 2.0)')
        self.assertIn("read 32 elements that nothing had written, starting with f32[4, 32] at [3, 0]", finding["text"])
        self.assertEqual(
            (finding["index"], self.line(finding["other"])), ([3, 0], "download(scaled, 96 if fixed else 97)")
        )

    def test_a_copy_carries_it_along(self):
        program = """
            source, moved, out = empty(64), full(0.0, 64), empty(64)
            launch("fill", 64 if fixed else 32, source, 1.0)
            copy(moved, source, 256)
            launch("scale", 64, out, moved, 1.0)
            download(out, 64)
        """
        self.assertEqual(self.finds("uninitialised", program)["index"], [32])

    def test_a_tensor_that_goes_to_the_host_half_written_is_a_finding_and_raw_memory_undecided(self):
        program = """
            out = raw(256) if "raw" in flags else empty(64)
            launch("fill", 64 if fixed else 32, out, 1.0)
            download(out, 64)
        """
        self.assertIsNone(self.finds("uninitialised", program)["id"])
        self.check(program, "raw", status=3)
        self.assertEqual([one["kind"] for one in self.report["undecided"]], ["uninitialised"])

    def test_unwritten_rows_that_are_swapped_out_and_in_are_undecided(self):
        program = """
            cache, host = empty(64), (ctypes.c_float * 64)()
            launch("fill", 32, cache, 1.0)
            wait()
            gpu.call("cuMemcpyDtoH_v2", host, u64(cache.address), size_t(256))
            gpu.call("cuMemcpyHtoD_v2", u64(cache.address), host, size_t(256))
        """
        self.check(program, status=3)
        self.assertIn("came back", self.report["undecided"][0]["details"][-1])

    def test_an_index_on_which_the_launch_would_fault_is_a_finding(self):
        program = """
            zeros = full(0.0, 32)
            del zeros
            indices, table, out = empty(32, dtype="i32"), full(1.0, 32), empty(32)
            launch("gather", 32, out, table, indices)
        """
        self.assertIn("a launch faults", self.finds("uninitialised", program)["text"])

    @unittest.skipIf(ON_GPU, "a real GPU reports this store")
    def test_a_store_that_is_not_reported_counts_even_where_it_changes_nothing(self):
        program = """
            for _ in range(2):
                x, out = empty(128), empty(128)
                launch("unannounced", 128 if fixed else 96, x, 3.0)
                launch("scale", 128, out, x, 1.0)
                download(out, 128)
                del x, out
        """
        self.assertEqual(self.finds("uninitialised", program)["index"], [96])


class Failures(CheckCase):
    FAULT = """
        table = full(0.0, 64)
        launch("scatter", 4, table, upload(1, 2, 3 if fixed else -(1 << 30), 4))
        download(table, 1)
    """
    HANG = """
        flags_ = upload(*[float(fixed or i != 5) for i in range(32)])
        launch("await", 32, flags_)
        wait()
    """

    def test_a_fault_has_its_address_and_thread_in_check_replay_and_the_flight_recorder(self):
        finding = self.finds("fault", self.FAULT)
        self.assertIn("which is 4.0 GiB before f32[64]", finding["text"])
        self.assertEqual(finding["thread_index"], [2, 0, 0])
        self.assert_source(finding, "PUT(out[GET(indices")
        self.assertEqual(self.json("replay", "run", status=1)["launches"][0]["thread_index"], [2, 0, 0])
        self.record(HEAD, self.FAULT, options=["--on", "fault"], status=1)
        self.assertRegex(self.recorded.stderr, r"(?s)in block 0, thread 2.*4.0 GiB before.*next: ")

    def test_a_hang_has_the_thread_that_spins_and_what_it_reads(self):
        finding = self.finds("hang", self.HANG, options=["--timeout", "1s"])
        self.assertEqual((finding["thread_index"], finding["index"]), ([5, 0, 0], [5]))
        self.assertIn("it reads 0 (0x0) each time", finding["text"])
        self.assert_source(finding, "GET(flags[OWN])")

    def test_results_may_vary_by_rounding_and_no_more(self):
        program = """
            x, total, tickets = upload(*[1.0 + 1 / (i + 3) for i in range(4096)]), upload(0.0), empty(4096, dtype="i32")
            launch("sum", 4096, total, x)
            if not fixed:
                launch("tickets", 4096, tickets, upload(0))
            download(total, 1)
        """
        self.assertEqual(self.finds("nondeterministic", program)["short_name"], "checked_tickets")

    def test_a_race_between_blocks_is_found_although_replays_agree(self):
        self.environment["STANDIN_IN_ORDER"] = "checked_scale"
        program = """
            x = upload(*(100.0 + i / 1e4 for i in range(96)))
            launch("scale", 64, empty(64) if fixed else x, At(x.address + 128), 1.0)
        """
        finding = self.finds("nondeterministic", program)
        self.assertIn("depends on the order of its blocks", finding["text"])
        self.assertEqual([finding["block_index"], finding["other"]["block_index"]], [[1, 0, 0], [0, 0, 0]])
        self.assertEqual(finding["index"], [32])

    def test_a_race_between_any_one_pair_of_blocks_is_found(self):
        self.environment["STANDIN_IN_ORDER"] = "checked_gather"
        program = """
            reader, writer = sorted(map(int, flags))
            x = upload(*(100.0 + i for i in range(256)))
            indices = [128 + i for i in range(128)]
            indices[reader] = writer
            indices[writer - 1], indices[reader - 1] = writer - 1, writer - 1  # this overlap is harmless
            launch("gather", 128, x, x, upload(*indices), block=8)
            launch("fill", 256, x, 0.0)
        """
        for reader, writer in ((3, 19), (3, 67), (33, 113)):
            finding = self.finds("nondeterministic", program, str(reader), str(writer))
            self.assertEqual(finding["index"], [writer])
            blocks = [finding["block_index"][0], finding["other"]["block_index"][0]]
            self.assertEqual(blocks, [writer // 8, reader // 8])

    def test_blocks_may_update_their_own_parts_of_one_line(self):
        self.check('x = full(1.0, 48)\nlaunch("scale", 48, x, x, 2.0, block=3)', status=0)

    @unittest.skipIf(ON_GPU, "a GPU's replays may or may not agree")
    def test_one_block_may_not_clear_a_sum_that_others_add_to(self):
        self.environment["STANDIN_IN_ORDER"] = "checked_recount"
        self.check('launch("recount", 64, upload(0), block=1)', status=3)
        (finding,) = self.report["undecided"]
        self.assertEqual(finding["kind"], "nondeterministic")

    def test_one_block_may_not_read_a_sum_that_others_add_to(self):
        self.environment["STANDIN_IN_ORDER"] = "checked_sum"
        program = 'x = upload(*(100.0 + i for i in range(64)))\nlaunch("sum", 64, At(x.address + 132), x, block=8)'
        self.check(program, status=3)
        self.assertIn("order of its blocks", self.report["undecided"][0]["details"][0])

    def test_blocks_may_store_the_same_value_or_order_themselves(self):
        program = """
            launch("scatter", 64, full(0.0, 32), upload(*[3] * 64))
            launch("total", 8, full(0.0, 1), empty(8), upload(0), block=1)
        """
        self.check(program, status=0)

    def test_a_race_in_shared_memory_has_both_threads(self):
        finding = self.finds("nondeterministic", 'launch("shared", 1024, empty(1024, dtype="i32"), block=128)')
        self.assertEqual((finding["thread_index"], finding["access"]), ([0, 0, 0], "write"))
        self.assertGreaterEqual(finding["other"]["thread_index"][0], 32)
        self.assert_source(finding, "count =")


class Command(CheckCase):
    def test_a_stored_capture_of_either_kind_is_checked_and_a_selection_narrows_it(self):
        for state in ("full", "checkpoint"):
            self.record(HEAD, Bounds.OVERRUN, options=["--state", state])
            self.assertEqual(self.json("check", "run", status=1)["findings"][0]["thread_index"], [4, 0, 0])
            self.assertEqual(self.json("check", "run", "0-1")["summary"]["checked"], 2)
        self.record(HEAD, Bounds.OVERRUN, options=["--state", "digest"])
        self.assertIn("keeps no memory", self.reprise("check", "run", status=3).stdout)

    def test_the_report_has_the_line_first_and_a_rule_allows_the_finding(self):
        done = self.check(Bounds.OVERRUN, options=["--junit", "out.xml", "--html", "out.html"], status=1)
        self.assertIn("the program's own", done.stderr)
        self.assertEqual(tree.parse(self.folder / "out.xml").getroot().get("failures"), "1")
        text = self.reprise("check", "run", status=1).stdout
        self.assertTrue(text.startswith("out-of-bounds write in checked_fill (launch 0:3)\n"), text)
        (self.folder / "rules.json").write_text(json.dumps({"rules": self.report["findings"][0]["rules"]}))
        self.assertEqual(self.json("check", "run", "--rules", "rules.json")["summary"]["allowed"], 3)
        (self.folder / "rules.json").write_text('{"rules": [{"kernel": "fill", "allow": "race"}]}')
        self.reprise("check", "run", "--rules", "rules.json", status=1)

    def test_without_the_sanitizer_it_finds_stray_writes_and_never_passes(self):
        self.environment["REPRISE_SANITIZER"] = str(self.folder / "train.py")
        self.check(Bounds.OVERRUN, status=1)
        self.check(Bounds.OVERRUN, "fixed", status=3)
        self.assertEqual(self.report["summary"]["checked"], 0)
        self.assertIn("pip install", self.report["incomplete"][0]["reason"])
        self.environment["REPRISE_SANITIZER"] = "nowhere"
        self.assertIn("REPRISE_SANITIZER is 'nowhere'", self.reprise("check", "run", status=2).stderr)

    def test_a_program_that_fails_or_launches_nothing_does_not_pass(self):
        self.check("full(1.0, 32); wait(); sys.exit(4)", options=["--allow-skipped"], status=3)
        self.assertIn("with status 4", self.report["not_checked"][0])
        self.reprise("check", "--", "true", status=3)
        self.assertIn("put -- before a program", self.reprise("check", "python3", status=2).stderr)

    def test_the_exact_bytes_of_each_launch_can_be_written_out(self):
        self.check("x = full(1.0, 40)", options=["--accesses", "seen.jsonl"], status=0)
        line = (self.folder / "seen.jsonl").read_text().splitlines()[1]
        masks = [step["mask"] for step in json.loads(line)["seen"]["accesses"]["writes"]["steps"]]
        self.assertEqual(masks, [2**64 - 1, 2**32 - 1, 0])
