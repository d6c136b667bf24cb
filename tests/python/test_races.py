"""`reprise check`: races, and the healthy programs that look like them."""

import unittest

from checking import ON_GPU, CheckCase


class Races(CheckCase):
    def test_the_branches_of_a_graph_race_unless_an_edge_orders_them(self):
        program = """
            x, y, z = full(0.0, 64), full(0.0, 64), full(0.0, 64)
            graph = gpu.make("cuGraphCreate", 0)
            producer = add_node(graph, [], "fill", 64, x, 1.0)
            other = add_node(graph, [], "fill", 64, z, 1.0)
            add_node(graph, [other, producer] if fixed else [other], "scale", 64, y, x, 2.0)
            gpu.call("cuGraphLaunch", gpu.make("cuGraphInstantiateWithFlags", graph, u64(0)), gpu.stream)
        """
        self.assertIn("no edge of the graph orders the two", self.finds("race", program)["text"])

    def test_the_launches_of_one_graph_are_in_order_whatever_their_streams(self):
        program = """
            graphs, x = [], full(0.0, 64)
            wait()
            with gpu.capture(graphs):
                launch("scale", 64, x, x, 1.0)
            for stream in side, gpu.stream:
                gpu.call("cuGraphLaunch", graphs[0], stream)
        """
        self.check(program, status=0)

    def test_another_stream_must_wait_for_a_stream_ordered_allocation(self):
        program = """
            x = At(gpu.make("cuMemAllocAsync", size_t(256), gpu.stream).value)
            order(gpu.stream, side) if fixed else time.sleep(0.1)
            launch("fill", 64, x, 1.0, stream=side)
        """
        self.assertIn("allocates that memory", self.finds("race", program)["text"])

    def test_a_race_comes_before_the_uninitialised_read_that_it_causes(self):
        program = """
            x, y = empty(64), empty(64)
            launch("scale", 64, y, x, 1.0, stream=side)
            launch("fill", 64, x, 1.0)
            wait()
            download(y, 64)
        """
        self.check(program, status=1)
        self.assertEqual([finding["kind"] for finding in self.report["findings"]], ["race", "uninitialised"])

    def test_a_missing_wait_is_a_race_although_it_did_not_strike(self):
        program = """
            x, y = full(0.0, 64), full(0.0, 64)
            wait()
            launch("fill", 64, x, 3.0)
            time.sleep(0.1)
            if fixed:
                order(gpu.stream, side)
            launch("scale", 64, y, x, 2.0, stream=side)
            wait()
        """
        finding = self.finds("race", program)
        self.assertEqual(
            [self.line(finding)[:14], self.line(finding["other"])[:13]], ['launch("scale"', 'launch("fill"']
        )
        self.assertEqual([finding["access"], finding["other"]["access"]], ["read", "write"])
        self.assertEqual(finding["other"]["thread_index"], [0, 0, 0])
        self.assert_source(finding, "GET(in[OWN])")

    def test_the_reuse_of_a_tensor_that_another_stream_reads_blames_that_reader(self):
        program = """
            stash, act = full(0.0, 64), full(3.0, 64)
            order(gpu.stream, side)
            launch("scale", 64, stash, act, 2.0, stream=side)
            if fixed:
                order(side, gpu.stream)
            del act
            scratch = full(-5.0, 64)
            wait()
        """
        finding = self.finds("race", program)
        self.assertIn("stream=side", self.line(finding))
        self.assertIn("record_stream", finding["text"])

    def test_work_may_share_a_tensor_its_atomics_and_bytes_that_it_does_not_use(self):
        program = """
            x, y, counter = full(0.0, 128), full(0.0, 128), upload(0)
            wait()
            for stream, half in ((gpu.stream, x), (side, At(x.address + 256))):
                launch("count", 32, counter, stream=stream)
                launch("fill", 64, half, 1.0, stream=stream)
            wait()
            launch("prefix", 128, y, x, 64 if fixed else 65)
            launch("fill", 64, At(x.address + 256), 2.0, stream=side)
            wait()
        """
        self.finds("race", program)

    def test_a_copy_races_too(self):
        program = """
            x, y = full(0.0, 64), full(0.0, 64)
            wait()
            copy(y, x, 256, side)
            if fixed:
                gpu.call("cuStreamSynchronize", side)
            launch("fill", 64, x, 1.0)
            wait()
        """
        self.assertEqual(self.finds("race", program)["other"]["call"], "cuMemcpyAsync")

    def test_a_free_in_a_stream_that_does_not_wait_is_a_use_after_free(self):
        program = """
            x = At(gpu.make("cuMemAllocAsync", size_t(256), gpu.stream).value)
            order(gpu.stream, side)
            launch("fill", 64, x, 1.0, stream=side)
            if fixed:
                order(side, gpu.stream)
            time.sleep(0.1)
            gpu.call("cuMemFreeAsync", u64(x.address), gpu.stream)
            wait()
        """
        self.assertEqual(self.finds("use-after-free", program)["other"]["call"], "cuMemFreeAsync")

    def test_the_host_may_not_change_a_source_before_its_copy_but_the_gpu_may(self):
        program = """
            x, y, flag = full(1.0, 64), full(2.0, 64), full(0.0, 32)
            staging = At(gpu.make("cuMemAllocHost_v2", size_t(256)).value)
            wait()
            gpu.call("cuStreamWaitEvent", gpu.stream, delay(), 0)
            if fixed:
                copy(staging, y, 256)
            copy(x, staging, 256)
            if not fixed:
                ctypes.memset(staging.address, 7, 256)
            wait()
        """
        self.assertIn("the host changed its source", self.finds("race", program)["text"])

    @unittest.skipUnless(ON_GPU, "the stand-in's launches do not overlap")
    def test_a_dependent_launch_must_wait_before_it_reads(self):
        program = """
            sums, out = full(0.0, 32), full(0.0, 32)
            launch("release", 32, sums, 3.0)
            launch("depend", 32, out, sums, int(fixed), starts_early=True)
            wait()
        """
        finding = self.finds("race", program)
        self.assertEqual([finding["short_name"], finding["other"]["short_name"]], ["checked_depend", "checked_release"])

    @unittest.skipUnless(ON_GPU, "the stand-in's launches do not overlap")
    def test_a_dependent_launch_may_overtake_two_others(self):
        program = """
            sums, other, out = full(0.0, 32), full(0.0, 32), full(0.0, 32)
            launch("release", 32, sums, 3.0)
            launch("release", 32, other, 3.0, starts_early=not fixed)
            launch("depend", 32, out, sums, 0, starts_early=True)
            wait()
        """
        self.assertEqual(self.line(self.finds("race", program)["other"]), 'launch("release", 32, sums, 3.0)')

    def test_a_copy_or_a_consumer_may_escape_a_capture_too(self):
        program = """
            graphs, x, y = [], full(0.0, 64), full(0.0, 64)
            wait()
            with gpu.capture(graphs):
                if "copy" in flags:
                    copy(x, y, 256, side)
                launch("scale", 64, x, x, 2.0)
                if "consumer" in flags:
                    launch("scale", 64, y, x, 2.0, stream=side)
                if "producer" in flags:
                    launch("scale", 64, x, y, 1.0)
            wait()
            gpu.call("cuGraphLaunch", graphs[0], gpu.stream)
        """
        self.check(program, status=0)
        self.assertIn("reads what it wrote", self.finds("escaped-capture", program, "copy")["text"])
        self.assertIn("before the graph wrote that", self.finds("escaped-capture", program, "consumer")["text"])
        both = self.finds("escaped-capture", program, "consumer", "producer")
        self.assertEqual(("reads what it wrote" in both["text"], both["occurrences"]), (True, 1))

    def test_a_launch_that_escapes_a_capture_counts_if_the_graph_uses_its_result(self):
        program = """
            graphs, x, mid, out = [], full(1.0, 64), full(0.0, 64), full(0.0, 64)
            unrelated = full(0.0, 64)
            wait()
            with gpu.capture(graphs):
                launch("scale", 64, unrelated if fixed else mid, x, 10.0, stream=side)
                launch("scale", 64, out, mid, 2.0)
            wait()
            gpu.call("cuGraphLaunch", graphs[0], gpu.stream)
            wait()
        """
        self.assertIn("stream=side", self.line(self.finds("escaped-capture", program)))
