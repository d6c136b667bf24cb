"""diff of runs that launch different kernels, with the imitations of PyTorch and its allocator."""

import re
import textwrap

from recording import TensorCase


class Refactoring(TensorCase):
    MODEL = """
        class Triple(Module):
            def __init__(self, number):
                super().__init__()
                self.is_wrong = f"wrong{number}" in flags
            def forward(self, x):
                if "fused" in flags:
                    return div(x, scalar(0.3 if self.is_wrong else 1 / 3))
                return add_(add_(clone(x), x), x)
        class Model(Module):
            def __init__(self):
                super().__init__()
                self.a, self.b = Triple(0), Triple(1)
            def forward(self, x):
                return self.b(clone(self.a(x), "copy_v2"))
        y = Model()(ramp(16, 32, step=12345))
        if "read" in flags:
            item(y)
        ramp(1)
    """
    TOLERANCE = "--rtol", "1e-5"

    def test_other_kernels_with_the_same_result_pass(self):
        for options in ([], ["--scope", "reachable"]):
            self.compare(self.MODEL, "read", "read fused", *self.TOLERANCE, status=0, options=options)
            self.reprise("diff", "b", "a", *self.TOLERANCE)
            self.reprise("diff", "a", "b", status=1)

    def test_a_bug_among_them_names_its_module(self):
        for number, module in enumerate("ab"):
            found = self.compare(self.MODEL, "read", f"read fused wrong{number}", *self.TOLERANCE, status=1)
            first = found["first_divergence"]
            self.assertEqual((first["module"], first["differences"][0]["index"]), (module, [0, 0]))
        self.assertIn(
            "different kernels in module b, and", self.reprise("diff", "a", "b", *self.TOLERANCE, status=1).stdout
        )

    def test_added_and_removed_launches_account_for_each_run(self):
        for flags, status in ("read fused", 0), ("read fused wrong0", 1), ("read fused wrong1", 1):
            summary = self.compare(self.MODEL, "read", flags, *self.TOLERANCE, status=status)["summary"]
            first, second = (self.reprise("show", run, "--json").stdout.count('"short_name"') for run in "ab")
            self.assertEqual(first - summary["removed"] + summary["added"], second)

    def test_the_report_has_the_line_of_each_run(self):
        self.compare(self.MODEL, "read", "read fused wrong0", *self.TOLERANCE, status=1)
        report = self.reprise("diff", "a", "b", *self.TOLERANCE, status=1).stdout
        lines = [
            self.line_of({"file": "train.py", "line": int(line)}) for line in re.findall(r"at train.py:(\d+)", report)
        ]
        self.assertEqual([line[:10] for line in lines[:2]], ["return add", "return div"])

    def test_layers_that_launch_the_same_kernels_are_not_mixed_up(self):
        program = """
            class Layer(Module):
                def __init__(self, is_wrong):
                    super().__init__()
                    self.is_wrong = is_wrong
                def forward(self, x):
                    x = div(x, scalar(0.5)) if "fused" in flags else add_(clone(x), x)
                    x = clone(clone(x))
                    return clone(clone(add_(clone(x), x) if self.is_wrong else clone(x, "copy_v2")))
            class Model(Module):
                def __init__(self):
                    super().__init__()
                    for number in range(4):
                        setattr(self, str(number), Layer(number == 1 and "fused" in flags))
                def forward(self, x):
                    for layer in self._modules.values():
                        x = layer(x)
                    return x
            item(Model()(ramp(64)))
        """
        first = self.compare(program, "", "fused", status=1)["first_divergence"]
        self.assertEqual(first["module"], "1")

    def test_an_output_that_was_there_already_is_no_input(self):
        program = """
            ramp(64, step=3 if "other" in flags else 1)
            item(ramp(64, step=2 if "other" in flags else 1))
        """
        self.assertNotEqual(self.compare(program, "", "other", status=1)["launches"][-1]["role"], "effect")

    def test_hashes_cannot_tell_and_say_so(self):
        self.compare(self.MODEL, "read", "read fused", *self.TOLERANCE, status=3, options=["--state", "digest"])

    def test_a_result_that_nothing_reads_counts(self):
        self.compare(self.MODEL, "", "fused wrong1", *self.TOLERANCE, status=1)

    def test_an_added_launch_that_works_in_place_is_found(self):
        program = """
            x = ramp(64)
            if "more" in flags:
                add_(x, x)
            item(clone(x))
        """
        self.assertTrue(self.compare(program, "", "more", status=1)["first_divergence"]["added"])

    def test_swapped_results_do_not_pass(self):
        program = """
            x, z = ramp(64), ramp(64, step=5)
            one, two = (clone(z, "copy_v2"), clone(x, "copy_v2")) if "swapped" in flags else (clone(x), clone(z))
            item(one), item(two)
        """
        self.compare(program, "", "swapped", status=1)

    def test_an_autotuners_trials_are_no_causes(self):
        program = """
            x, zero = ramp(16384), ramp(16384, first=0, step=0)
            out = ramp(16384)
            def run(build):
                add_(out, zero, build=build)
            for build in (0, 1):
                for _ in range(5 if "busy" in flags else 8):
                    run(build)
            run("other" in flags)
            clone(out)
        """
        first = self.compare(program, "other", "busy", status=1)["first_divergence"]
        self.assertEqual((first["id"], first["second"]["id"]), ("0:20", "0:14"))

    def test_the_report_leads_with_the_difference_that_lasts(self):
        program = """
            ramp(64, first=ONE + len(flags))
            item(ramp(64, first=2 + len(flags)))
        """
        self.assertEqual(self.compare(program, "", "other", status=1)["first_divergence"]["id"], "0:2")


class Outputs(TensorCase):
    """What leaves the part that changed. Under "new", each program uses another kernel for its copies."""

    def check(self, program, flags, status, *options):
        program = 'kernel = "copy_v2" if "new" in flags else "copy"\n' + textwrap.dedent(program)
        found = self.compare(program, "", flags, *options, status=status)
        self.reprise("diff", "b", "a", *options, status=status)
        return found

    def test_a_models_state_is_paired_by_name(self):
        program = """
            class Cache(Module):
                def __init__(self):
                    super().__init__()
                    self.keys, self.values = ramp(64), ramp(64)
                def forward(self, k, v):
                    pairs = list(zip((v, k) if "swapped" in flags else (k, v), (self.keys, self.values)))
                    for source, target in pairs[:: -1 if "reversed" in flags else 1]:
                        with operator("aten::copy_", target, source):
                            pool.launch(kernel, 64, source, target)
            cache, k, v = Cache(), ramp(64, step=3), ramp(64, step=5)
            cache(k, v)
            ramp(1)
        """
        self.check(program, "new", 0)
        self.check(program, "new reversed", 0)
        self.check(program, "new swapped", 1)

    def test_a_write_in_place_that_one_run_lacks_is_found(self):
        program = """
            class Layer(Module):
                def __init__(self):
                    super().__init__()
                    self.total = ramp(64)
                def forward(self, x):
                    if "forgotten" not in flags:
                        add_(self.total, x)
                    if "spoils" in flags:
                        add_(x, x)
                    return clone(x if "spoils" not in flags else kept, kernel)
            layer, x, kept = Layer(), ramp(64, step=3), ramp(64, step=3)
            item(clone(layer(x)))
        """
        self.check(program, "new", 0)
        self.check(program, "new forgotten", 1)
        self.check(program, "new spoils", 1)

    def test_a_result_that_is_dropped_counts(self):
        program = """
            x, z = ramp(64), ramp(64, step=5)
            def call():
                return clone(clone(z if "wrong" in flags else x, kernel), kernel)
            call()
            ramp(1)
        """
        self.check(program, "new", 0)
        self.check(program, "new wrong", 1)

    def test_the_host_may_read_a_result_that_lies_elsewhere(self):
        program = """
            x, z = ramp(64), ramp(64, step=5)
            for _ in range(2):
                y = z if "wrong" in flags else x
                item(div(y, scalar(0.5)) if "new" in flags else add_(clone(clone(y)), y))
        """
        self.check(program, "new", 0)
        self.check(program, "new wrong", 1)

    NEIGHBOURS = """
        class Layer(Module):
            def __init__(self, name):
                super().__init__()
                self.is_wrong = name in flags
            def forward(self, x):
                y = clone(x, kernel)
                add_(y, x, 7.0 if self.is_wrong else 3.0, build="new" in flags)
                return clone(y, kernel)
        class Model(Module):
            def __init__(self):
                super().__init__()
                self.a, self.b, self.c = map(Layer, "abc")
            def forward(self, x):
                return self.c(self.b(self.a(x)))
        model, x = Model(), ramp(64)
        for _ in range(3):
            item(clone(model(x)))
    """

    def test_among_neighbours_that_all_changed_the_wrong_one_is_named(self):
        for module in "abc":
            self.assertEqual(self.check(self.NEIGHBOURS, f"new {module}", 1)["first_divergence"]["module"], module)

    def test_a_selection_hides_no_difference_of_what_it_selects(self):
        self.check(self.NEIGHBOURS, "new", 0, "--module", "b")
        self.check(self.NEIGHBOURS, "new b", 1, "--module", "b", "--allow-skipped")
        self.check(self.NEIGHBOURS, "new b", 1, "--operator", "aten::clone", "--allow-skipped")

    def test_a_module_can_be_recorded_alone(self):
        program = 'kernel = "copy_v2" if "new" in flags else "copy"\n' + textwrap.dedent(self.NEIGHBOURS)
        self.compare(program, "", "new", status=0, options=["--module", "b"])
        self.compare(program, "", "new b", status=1, options=["--module", "b"])

    def test_the_same_bytes_in_another_layout_do_not_pass(self):
        program = """
            x = ramp(8, 8)
            with operator("aten::clone", x) as results:
                results.append(y := Tensor((8, 8), strides=(1, 8) if "transposed" in flags else None))
                pool.launch(kernel, 64, x, y)
            ramp(1)
        """
        self.check(program, "new", 0)
        self.check(program, "new transposed", 3)

    def test_a_copy_may_stand_for_a_kernel(self):
        program = """
            x, z, cache = ramp(64, step=3), ramp(64, step=5), ramp(64)
            with operator("aten::copy_", cache, x):
                if "new" in flags:
                    source = z if "wrong" in flags else x
                    operands = map(ctypes.c_uint64, (cache.address, source.address, 256))
                    gpu.call("cuMemcpyDtoDAsync_v2", *operands, gpu.stream)
                else:
                    pool.launch("copy", 64, x, cache)
            ramp(1)
        """
        self.check(program, "new", 0)
        self.check(program, "new wrong", 1)

    def test_the_host_must_read_a_result_in_the_same_view(self):
        program = """
            y = clone(ramp(8, 8), kernel)
            view = Tensor((8, 8), strides=(1, 8) if "transposed" in flags else None, block=y.block)
            with operator("aten::to", view):
                item(view)
        """
        self.check(program, "new", 0)
        self.check(program, "new transposed", 3)

    def test_a_copy_to_another_row_of_a_cache_does_not_pass(self):
        program = """
            class Layer(Module):
                def __init__(self):
                    super().__init__()
                    self.cache = ramp(4, 64)
                def forward(self, x):
                    k = clone(x)
                    operands = self.cache.address + 256 * (1 + ("wrong" in flags)), k.address, 256
                    gpu.call("cuMemcpyDtoDAsync_v2", *map(ctypes.c_uint64, operands), gpu.stream)
                    return clone(k)
            class Model(Module):
                def __init__(self):
                    super().__init__()
                    self.layer = Layer()
                def forward(self, x):
                    return self.layer(x)
            Model()(ramp(64, step=3))
        """
        for selection in ([], ["--module", "layer"]):
            self.check(program, "", 0, *selection)
            self.check(program, "wrong", 3, *selection)

    def test_an_added_launch_that_changes_no_value_passes(self):
        program = """
            y = clone(ramp(64))
            item(clone(y, kernel) if "new" in flags else y)
        """
        self.check(program, "new", 0)

    def test_a_result_left_by_a_warm_up_counts(self):
        program = """
            x, y = ramp(16384), Tensor((16384,))
            for _ in range(2):
                pool.launch("store_words", 16384, y, 5 + ("wrong" in flags), 1)
        """
        for framework in ([], ["--no-framework"]):
            self.compare(program, "", "", status=0, options=["--skip", "3", *framework])
            found = self.compare(program, "", "wrong", status=3, options=["--skip", "3", *framework])
            self.assertIn("differs since before the recording", found["launches"][0]["reason"])

    def test_independent_steps_may_change_places(self):
        program = """
            class Layer(Module):
                def __init__(self):
                    super().__init__()
                    self.gate, self.up = ramp(64, step=3), ramp(64, step=5)
                def forward(self):
                    if "new" in flags:
                        up, gate = clone(self.up), clone(self.gate)
                    else:
                        gate, up = clone(self.gate), clone(self.up)
                    return add_(clone(up), gate, 2.0) if "wrong" in flags else add_(clone(gate), up, 2.0)
            item(Layer()())
        """
        self.check(program, "new", 0)
        self.check(program, "new wrong", 1)

    def test_the_backward_pass_is_in_line_with_the_forward_one(self):
        program = """
            import threading
            x = ramp(64)
            def backward(y):
                with operator("autograd::engine::evaluate_function: CloneBackward0"):
                    gpu.call("cuCtxSetCurrent", gpu.context)
                    gradients.append(clone(y, kernel))
            gradients = []
            for _ in range(2):
                x = add_(clone(x), x)
                thread = threading.Thread(target=backward, args=[x])
                thread.start()
                thread.join()
                x = clone(gradients[-1]) if "new" in flags else div(gradients[-1], scalar(1.0))
            item(add_(x, x, 1.0 + ("wrong" in flags)))
        """
        self.check(program, "new", 0)
        self.check(program, "new wrong", 1)
