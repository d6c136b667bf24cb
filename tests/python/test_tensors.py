"""Tensors in every verb, with the imitations of PyTorch and its allocator."""

import ast
import ctypes
import struct

from recording import BUILD, TensorCase

BY_TENSOR = (["--state", "digest"], ["--state", "digest", "--scope", "reachable"], ["--scope", "reachable"])


class Describing(TensorCase):
    LAYER = """
        class Layer(Module):
            def __init__(self):
                super().__init__()
                self.bias = ramp(4, 8, 32)
            def forward(self, x):
                return add_(clone(x), self.bias, build="bug" in flags)
        x = ramp(4, 8, 32, step=7)
        y = Layer()(x)
    """

    def test_a_launch_has_its_inputs_and_results(self):
        for options in ([], *BY_TENSOR):
            self.run_program(self.LAYER, options=options)
            seen = [[(one["name"], one["shape"], one["written"]) for one in own] for own in self.each("tensors")[-2:]]
            shape = [4, 8, 32]
            self.assertEqual(
                seen, [[(None, shape, False), (None, shape, True)], [("bias", shape, False), (None, shape, True)]]
            )
            self.assertEqual(self.line_of(self.each("tensors")[-2][0]["allocated_at"]), "x = ramp(4, 8, 32, step=7)")
            self.assertEqual(self.launches[1]["arguments"][0]["pointers"][0]["certainty"], "tensor")
        self.assertEqual(self.json("replay", "run")["summary"]["exact"], 5)

    def test_a_triton_kernel_has_the_views_that_it_was_called_with(self):
        program = """
            from triton.runtime.jit import JITFunction
            x, y = (Tensor((64, 32), strides=(1, 64), block=ramp(32, 64).block) for _ in range(2))
            JITFunction("copy").run(x, grid=(x.size,), warmup=False, out=y)
        """
        self.run_program(program)
        self.assertEqual(
            [(one["shape"], one["strides"]) for one in self.each("tensors")[-1]], [([64, 32], [1, 64])] * 2
        )
        self.assertIn("f32[64, 32] with strides (1, 64)", self.reprise("show", "run", "3").stdout)

    def test_without_the_framework_there_are_none(self):
        self.run_program(self.LAYER, options=["--no-framework"])
        self.assertEqual(self.each("tensors"), [[]] * 5)

    def test_a_difference_has_its_index_in_the_operators_view(self):
        program = """
            x = ramp(128, 128)
            add_(Tensor((128, 128), strides=(1, 128), block=clone(x).block), x, build="bug" in flags)
        """
        first = self.compare(program, "", "bug", status=1)["first_divergence"]["differences"][0]
        self.assertEqual((first["index"], first["values"]["element"]), ([12345 % 128, 12345 // 128], 12345))
        self.assertIn(
            "f32[128, 128] at [57, 96] (argument 2): first run", self.reprise("diff", "a", "b", status=1).stdout
        )

    def test_export_gives_shaped_arrays_whatever_their_strides(self):
        self.run_program("""
            numbers = ramp(3, 4, first=0, step=1)
            after = ramp(64)
            clone(Tensor((4, 2), strides=(1, 4), block=numbers.block, offset=4))
        """)
        self.reprise("export", "run", "3", "-o", "out")
        file = (self.folder / "out/argument0-before.npy").read_bytes()
        start = 10 + struct.unpack_from("H", file, 8)[0]
        self.assertEqual((ast.literal_eval(file[10:start].decode())["shape"], start % 64), ((4, 2), 0))
        self.assertEqual(struct.unpack("8i", file[start:]), (4, 8, 5, 9, 6, 10, 7, 11))

    def test_a_nan_has_its_tensor_and_neighbours_are_not_its_inputs(self):
        program = """
            x = ramp(8, 32, first=0, step=0)
            neighbour = Tensor((256,))
            gpu.call("cuMemsetD32_v2", ctypes.c_uint64(neighbour.address), 0x7FFFFFFF, ctypes.c_size_t(256))
            y = div(x, scalar(0.0))
            item(y)
        """
        for scope in ("all", "reachable"):
            self.run_program(program, options=["--on", "nan", "--scope", scope], status=1)
            report = self.recorded.stderr
            self.assertIn("f32[8, 32] at [0, 0]: it wrote nan, and 255 more", report)
            self.assertIn("its inputs held no NaN", report)
            self.assertIn("f32[] = [0], allocated at train.py:", report)
            self.assertLessEqual(len(report.splitlines()), 16)

    def test_copies_and_frees_have_lines(self):
        self.run_program("""
            keep = ramp(32)
            gone = ramp(32)
            del gone
            divisor = scalar(2.0)
            div(keep, divisor)
        """)
        self.assertEqual(self.line_of(self.launches[-1]["copies"][0]["python"]), "divisor = scalar(2.0)")
        now, earlier = self.json("show", "run", "3", "--history", "1")["history"][0]["tensors"]
        self.assertEqual((now["shape"], now["freed_at"], self.line_of(earlier["freed_at"])), ([], None, "del gone"))

    def test_a_node_has_the_tensors_of_its_capture(self):
        program = """
            x = ramp(2, 64)
            graphs = []
            with gpu.capture(graphs):
                y = clone(clone(x))
                z = clone(Tensor((32,), block=y.block))
            for _ in range(2):
                gpu.call("cuGraphLaunch", graphs[0], gpu.stream)
            clone(z)
        """
        for options in ([], *BY_TENSOR):
            self.run_program(program, options=options)
            shapes = [[one["shape"] for one in own] for own in self.each("tensors")[2:]]
            self.assertEqual(shapes, [[[2, 64]] * 2, [[2, 64]] * 2, [[32]] * 2] * 2 + [[[32]] * 2])
        self.assertEqual(self.json("replay", "run")["summary"]["exact"], 9)

    def test_kokkos_names_kernels_and_views(self):
        self.record("""
            import ctypes, os, gpu
            class Space(ctypes.Structure):
                _fields_ = [("name", ctypes.c_char * 64)]
            tool = ctypes.CDLL(os.environ["KOKKOS_TOOLS_LIBS"])
            header = gpu.make("cuMemAlloc_v2", ctypes.c_size_t(128 + 512))
            tool.kokkosp_allocate_data(Space(b"Cuda"), b"density", header, ctypes.c_uint64(512))
            gpu.memory = ctypes.c_void_p(header.value + 128)
            tool.kokkosp_begin_parallel_for(b"advect", 0, ctypes.byref(ctypes.c_uint64()))
            gpu.launch()
            tool.kokkosp_end_parallel_for(ctypes.c_uint64())
            gpu.launch(2)
        """)
        self.assertEqual(self.each("operator"), ["advect", None])
        self.assertEqual([(one["name"], one["written"]) for one in self.each("tensors")[0]], [("density", True)])

    def test_an_observer_sees_them(self):
        self.run_program(self.LAYER, options=["--state", "none", "--observer", BUILD / "test/libplain_observer.so"])
        self.assertIn("tensor bias f32 of 3 axes in 4096 bytes", self.recorded.stdout + self.recorded.stderr)

    def test_an_extract_has_no_neighbours(self):
        program = """
            secret = ramp(64, first=0x53454352, step=0)
            x = ramp(32)
            other = ramp(64, first=0x53454352, step=0)
            clone(x)
        """
        for scope in ("all", "reachable"):
            self.run_program(program, options=["--scope", scope])
            self.assertFalse(self.json("extract", "run", "4", "-o", scope)["launches"][0]["keeps_neighbours"])
            kept = self.json("show", scope, "4")["launches"][0]
            self.assertEqual([one["shape"] for one in kept["tensors"]], [[32], [32]])
            self.assertNotIn(b"RCES", self.read_around(scope, int(kept["tensors"][0]["address"], 16)))

    def read_around(self, capture, address):
        """Every other word that the file holds around the address."""
        library = ctypes.CDLL(str(BUILD / "lib/libreprise.so"))
        library.reprise_open.restype = library.reprise_open_scene.restype = ctypes.c_void_p
        opened = ctypes.c_void_p(library.reprise_open(bytes(self.folder / capture)))
        scene = ctypes.c_void_p(library.reprise_open_scene(opened, 0, ctypes.c_uint64(4)))
        found = ctypes.create_string_buffer(1024)
        for at in range(0, 1024, 4):
            library.reprise_read(
                scene, ctypes.c_uint64(address - 512 + at * 2), ctypes.c_size_t(4), 0, ctypes.byref(found, at)
            )
        self.assertIn(struct.pack("f", 1), found.raw)
        return found.raw


class Snapshots(TensorCase):
    PROGRAM = """
        junk = [ramp(32 * n, first=n) for n in (1, 5, 700)]
        if "moved" in flags:
            del junk[:2]
        x = ramp(20000, step=3)
        y = clone(x)
        add_(y, x, build="bug" in flags)
        item(y)
        del junk, x, y
        pool.empty_cache()
    """

    def test_digests_do_not_depend_on_place_or_neighbours(self):
        for options in BY_TENSOR:
            self.assertEqual(self.compare(self.PROGRAM, "", "moved", status=0, options=options)["summary"]["equal"], 7)
            first = self.compare(self.PROGRAM, "", "moved bug", status=1, options=options)["first_divergence"]
            self.assertEqual(first["id"], "0:6")

    def test_digests_of_tensors_and_of_allocations_are_not_compared(self):
        self.run_program(self.PROGRAM, capture="a", options=["--state", "digest", "--no-framework"])
        self.run_program(self.PROGRAM, capture="b", options=["--state", "digest"])
        self.assertIn("record either side again", self.reprise("diff", "a", "b", "--allow-skipped", status=3).stdout)

    def test_all_memory_includes_what_is_free(self):
        program = """
            x = ramp(33)
            beyond = type("Pointer", (), {"address": x.address + 33 * 4})
            pool.launch("store_words", 1, beyond, 1 + ("bug" in flags), 0)
        """
        for state in ("full", "digest"):
            self.compare(program, "", "", status=0, options=["--state", state])
            self.compare(program, "", "bug", status=1, options=["--state", state])

    def test_only_what_is_reached_is_stored_and_tables_are_followed(self):
        self.run_program(
            """
            large, x, y, table = ramp(1 << 18, step=2654435761), ramp(64), ramp(64), Tensor((4,), "i32")
            pool.launch("link", 1, table, x, y)
            pool.launch("follow", 64, table)
            """,
            options=["--scope", "reachable", "--kernel", "follow"],
        )
        self.assertEqual([one["written"] for one in self.each("tensors")[0]], [False, True])
        self.assertEqual(self.json("replay", "run")["summary"]["exact"], 1)
        self.assertLess(
            sum(file.stat().st_size for file in (self.folder / "run").rglob("*") if file.is_file()), 1 << 18
        )
