"""The lines, operators and modules of launches, under the Python that runs this. tools/pythons runs it under many."""

import json
import subprocess
import sys
import sysconfig
import unittest
from pathlib import Path

from recording import HAS_TORCH, HERE, Case

COUNTS_CALLS = sys.version_info < (3, 14)

MODEL = """
    from torch.nn.modules.module import Module
    import gpu
    class Leaf(Module):
        def forward(self):
            gpu.launch()
    class Pair(Module):
        def __init__(self, **children):
            super().__init__()
            self.names = list(children)
            for name, child in children.items():
                setattr(self, name, child)
        def forward(self):
            for name in self.names:
                getattr(self, name)()
"""

NETWORK = """
    import torch, gpu
    kept = gpu.launch_in(torch, "_softmax", "_softmax_backward_data")
    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = torch.nn.Linear(4, 4)
        def forward(self, x):
            x = self.linear(x)
            return x.softmax(-1)
    model = torch.nn.Sequential(Block(), Block())
"""


def counted(*numbers):
    return [number if COUNTS_CALLS else None for number in numbers]


class Lines(Case):
    def test_the_offsets_are_those_of_this_pythons_headers(self):
        include = Path(sysconfig.get_path("include"))
        if not (include / "Python.h").exists():
            self.skipTest("this Python has no headers")
        subprocess.run(["cc", "-w", f"-I{include}", HERE / "layout.c", "-o", self.folder / "layout"], check=True)
        row = subprocess.check_output([self.folder / "layout"], text=True).strip()
        self.assertTrue(row in (HERE / "../../interpose/record/sites/python_stack.cpp").read_text(), row)

    def test_a_launch_has_the_innermost_line_of_the_users_own(self):
        self.record("""
            import gpu, threading
            def inner():
                gpu.launch(2)
                yield gpu.launch(3)
            gpu.launch(1)
            list(inner())
            thread = threading.Thread(target=lambda: gpu.launch(4))
            thread.start(), thread.join()
        """)
        self.assertEqual(self.lines()[:3], ["gpu.launch(1)", "gpu.launch(2)", "yield gpu.launch(3)"])
        self.assertEqual(self.launches[1]["python"], {"file": "train.py", "line": 4, "function": "inner"})
        self.assertEqual(self.launches[3]["python"]["function"], "<lambda>")
        self.assertEqual(self.each("operator") + self.each("module") + self.each("iteration"), [None] * 12)

    def test_without_code_of_the_users_it_is_a_packages_line(self):
        self.record("import gpu, threading\nthreading.Thread(target=gpu.launch).start()")
        self.assertEqual(self.launches[0]["python"]["file"], str(HERE / "site-packages/gpu.py"))
        self.reprise("extract", "run", "0", "-o", "small")
        self.assertEqual(
            json.loads(self.reprise("show", "--json", "small").stdout)["launches"][0]["python"]["file"], "gpu.py"
        )

    def test_names_may_have_any_letters(self):
        for name, function in [("größe.py", "größe"), ("模型.py", "模型"), ("🙂.py", "f")]:
            self.record(f"import gpu\ndef {function}(): gpu.launch()\n{function}()", name=name)
            self.assertEqual(self.each("python"), [{"file": name, "line": 2, "function": function}])

    def test_code_that_was_freed_leaves_no_trace(self):
        self.record("""
            import gpu
            for number in range(50):
                exec(compile("\\n" * number + "gpu.launch()", f"made{number}.py", "exec"))
        """)
        places = [(place["file"], place["line"]) for place in self.each("python")]
        self.assertEqual(places, [(f"made{number}.py", number + 1) for number in range(50)])

    def test_a_node_has_the_line_of_its_capture_and_counts_its_graphs_launches(self):
        self.record("""
            import gpu
            graphs = []
            with gpu.capture(graphs):
                gpu.launch(1)
                gpu.launch(2)
            for _ in range(2):
                gpu.call("cuGraphLaunch", graphs[0], gpu.stream)
        """)
        self.assertEqual(self.lines(), ["gpu.launch(1)", "gpu.launch(2)"] * 2)
        self.assertEqual(self.each("iteration"), [1, 1, 2, 2])

    def test_only_a_recording_that_needs_them_has_lines(self):
        for options, has_line in [
            (["--no-framework"], False),
            (["--state", "none"], False),
            (["--state", "digest"], True),
        ]:
            self.record("import gpu\ngpu.launch()", options=options)
            self.assertEqual(self.lines(), ["gpu.launch()" if has_line else None])

    def test_the_reports_of_diff_name_the_line(self):
        self.record("import gpu\ngpu.launch(1)", capture="good")
        self.record("import gpu\ngpu.launch(2)")
        self.assertIn(
            "launched at train.py:2\n", self.reprise("diff", "good", "run", "--junit", "x.xml", status=1).stdout
        )
        self.assertIn("launched at train.py:2", (self.folder / "x.xml").read_text())
        first = json.loads(self.reprise("diff", "--json", "good", "run", status=1).stdout)["first_divergence"]
        self.assertEqual(first["python"]["line"], 2)
        self.assertEqual(json.loads(self.reprise("replay", "--json", "run").stdout)["launches"][0]["python"]["line"], 2)


class Modules(Case):
    def test_each_has_its_path_from_the_first_launch_on(self):
        self.record(MODEL, "model = Pair(a=Leaf(), b=Pair(c=Leaf()))\nmodel(), model()\nLeaf()()\ngpu.launch()")
        self.assertEqual(self.each("module"), ["a", "b.c", "a", "b.c", "", None])
        self.assertEqual(self.each("iteration"), counted(1, 1, 2, 2, 1, None))

    def test_a_new_model_at_an_old_address_is_not_taken_for_the_old_one(self):
        self.record(MODEL, "for number in range(30):\n    Pair(**{f'm{number}': Leaf()})()")
        self.assertEqual(self.each("module"), [f"m{number}" for number in range(30)])
        self.assertEqual(self.each("iteration"), counted(*[1] * 30))

    def test_no_model_is_kept_alive(self):
        self.record(MODEL, "import weakref\nm = Pair(a=Leaf())\nm()\nr = weakref.ref(m.a)\ndel m\nassert r() is None")
        self.assertEqual(self.each("module"), ["a"])

    def test_one_that_is_not_in_the_tree_counts_as_the_one_around_it(self):
        self.record(MODEL, "class Maker(Module):\n    def forward(self): Leaf()()\nm = Pair(a=Maker())\nm(), m()")
        self.assertEqual(self.each("module"), ["a", "a"])

    def test_calls_that_may_have_gone_uncounted_leave_no_iteration(self):
        on_thread = "import threading\nt = threading.Thread(target=m)\nt.start(), t.join()\n"
        self.record(MODEL, "m = Pair(a=Leaf())\n", on_thread, "m()\n", on_thread)
        self.assertEqual(self.each("module"), [None, "a", "a"])
        self.assertEqual(self.each("iteration"), [None] * 3)
        self.record(MODEL, "m = Pair(a=Leaf())\nm()\ngpu.call('cuProfilerStart')\nm()", options=["--profiler-range"])
        self.assertEqual((self.each("module"), self.each("iteration")), (["a"], [None]))

    def test_launches_that_are_left_out_still_count(self):
        self.record(MODEL, "m = Pair(a=Leaf())\nfor _ in range(5): m()", options=["--skip", "3"])
        self.assertEqual(self.each("iteration"), counted(4, 5))


class Selecting(Case):
    PROGRAM = MODEL, "m = Pair(a=Leaf(), b=Pair(c=Leaf()))\nm()\nm()\ngpu.launch(7)"

    def test_every_reader_selects_by_site(self):
        self.record(*self.PROGRAM)
        line = self.launches[-1]["python"]["line"]
        for options, ids in [
            (["--module", "^b"], ["0:1", "0:3"]),
            (["--at", f"./train.py:{line}"], ["0:4"]),
            (["--at", f"{self.folder}/train.py:{line}"], ["0:4"]),
        ]:
            for verb in ("show", "replay"):
                self.assertEqual([launch["id"] for launch in self.json(verb, "run", *options)["launches"]], ids)
            self.assertEqual(self.json("diff", "run", "run", *options)["summary"]["launches"], len(ids))
        self.reprise("show", "run", "--at", f"rain.py:{line}", status=3)
        self.assertIn("such as model.py:23", self.reprise("show", "run", "--at", "train.py", status=2).stderr)

    def test_a_plain_log_finds_sites_to_select_by(self):
        self.record(*self.PROGRAM, options=["--state", "none", "--module", "c$"])
        self.assertEqual(self.each("id"), ["0:1", "0:3"])
        refusal = self.reprise("record", "--no-framework", "--module", "c", "--", "true", status=2)
        self.assertIn("drop one of the two", refusal.stderr)

    def test_show_groups_launches_by_module(self):
        self.record(*self.PROGRAM)
        rows = self.reprise("show", "run").stdout.split("KERNEL\n")[1].splitlines()
        self.assertEqual([row.split(",")[0].split()[0] for row in rows[:4]], ["a", "0:0", "b.c", "0:1"])


@unittest.skipUnless(HAS_TORCH, "this Python has no PyTorch")
class Operators(Case):
    def test_the_backward_pass_has_the_forward_line(self):
        self.record(NETWORK, "for _ in range(2):\n    model(torch.ones(4)).sum().backward()")
        self.assertEqual(self.lines(), ["return x.softmax(-1)"] * 8)
        self.assertEqual(self.each("operator"), (["aten::softmax"] * 2 + ["aten::_softmax_backward_data"] * 2) * 2)
        self.assertEqual(self.each("backward"), [None, None, "SoftmaxBackward0", "SoftmaxBackward0"] * 2)
        self.assertEqual(self.each("module"), ["0", "1", "1", "0"] * 2)
        self.assertEqual(self.each("iteration"), counted(1, 1, 1, 1, 2, 2, 2, 2))

    def test_a_function_of_the_users_has_the_line_that_applied_it(self):
        self.record("""
            import torch, gpu
            class Own(torch.autograd.Function):
                @staticmethod
                def forward(context, x):
                    return x * 2
                @staticmethod
                def backward(context, gradient):
                    gpu.launch()
                    return gradient
            y = Own.apply(torch.ones(2, requires_grad=True).sin())
            y.sum().backward()
        """)
        self.assertEqual(self.lines(), ["y = Own.apply(torch.ones(2, requires_grad=True).sin())"])
        self.assertEqual(self.each("operator"), ["OwnBackward"])

    def test_a_gradients_hook_has_its_own_line(self):
        self.record("""
            import torch, gpu
            y = torch.ones(2, requires_grad=True).sin()
            y.register_hook(lambda gradient: gpu.launch())
            y.sum().backward()
        """)
        self.assertEqual(self.lines(), ["y.register_hook(lambda gradient: gpu.launch())"])

    def test_what_a_checkpoint_runs_again_has_its_own_line(self):
        for reentrant in (False, True):
            self.record(
                NETWORK,
                f"""
                from torch.utils.checkpoint import checkpoint
                def part(x):
                    return model(x).exp()
                checkpoint(part, torch.ones(4, requires_grad=True), use_reentrant={reentrant}).sum().backward()
                """,
            )
            self.assertEqual(self.lines(), ["return x.softmax(-1)"] * 6)
            self.assertEqual(self.each("module")[:2], ["0", "1"])

    def test_the_profiler_and_forked_workers_see_no_difference(self):
        program = """
            with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
                model(torch.ones(4)).sum().backward()
            print([event.name for event in profile.events()])
            print(list(torch.utils.data.DataLoader(range(4), num_workers=1, multiprocessing_context="fork")))
        """
        self.record(NETWORK, program, options=["--no-framework"])
        plain = self.recorded.stdout
        self.record(NETWORK, program)
        self.assertEqual(self.recorded.stdout, plain)
        self.assertEqual(self.each("operator")[0], "aten::softmax")

    def test_real_tensors_have_their_types_shapes_and_names(self):
        self.record("""
            import ctypes, torch, gpu, pool
            blocks = []
            def empty(*shape, dtype=torch.float32):
                size = torch.Size(shape).numel() * dtype.itemsize
                blocks.append(pool.Block(size))
                memory = (ctypes.c_char * size).from_address(blocks[-1].address)
                tensor = torch.frombuffer(memory, dtype=dtype).view(shape)
                tensor.address = tensor.data_ptr()
                return tensor
            library = torch.library.Library("own", "DEF")
            library.define("mix(Tensor x, Tensor[] more) -> Tensor")
            def mix(x, more):
                out = empty(2, 16, dtype=torch.int64)
                x.address = x.data_ptr()
                pool.launch("spread", 1, x, more[0], out)
                return out
            library.impl("mix", mix, "CPU")
            class Model(torch.nn.Module):
                def __init__(self):
                    super().__init__()
                    self.register_buffer("scale", empty(1, 1, 2, 1, 3, 2, dtype=torch.bfloat16))
                def forward(self, x):
                    return torch.ops.own.mix(x[1:].t(), [self.scale])
            with torch.no_grad():
                Model()(empty(4, 8))
        """)
        tensors = [[tensor[key] for key in ("name", "dtype", "shape", "strides")] for tensor in self.each("tensors")[0]]
        expected = [
            [None, "f32", [8, 3], [1, 8]],
            ["scale", "bf16", [1, 1, 2, 1, 3, 2], [12, 12, 6, 6, 2, 1]],
            [None, "i64", [2, 16], [16, 1]],
        ]
        self.assertEqual(tensors, expected)

    def test_pytorch_may_be_loaded_after_cuda(self):
        self.record("import gpu\n", NETWORK, "model(torch.ones(4))")
        self.assertEqual(self.each("operator")[1], "aten::softmax")
