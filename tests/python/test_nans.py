"""record --on nan with checkpoints: which NaNs are events, and where they came from."""

import textwrap

from recording import TensorCase

HELPERS = """
    import struct, time

    def wait():
        gpu.call("cuStreamSynchronize", gpu.stream)

    def upload(values):
        with operator("aten::to") as results:
            results.append(out := Tensor((len(values), 32)))
            data = b"".join(struct.pack("f", value) * 32 for value in values)
            gpu.call("cuMemcpyHtoD_v2", ctypes.c_uint64(out.address), data, ctypes.c_size_t(len(data)))
        return out

    def run(name, x, out):
        with operator(name, x, out):
            pool.launch("copy", x.size, x, out)

    def make(name, x, dtype="f32"):
        with operator(name, x) as results:
            results.append(out := Tensor(x.shape, dtype))
            pool.launch("copy", x.size, x, out)
        return out

    def download(x, rows):
        wait()
        data = ctypes.create_string_buffer(128 * rows)
        gpu.call("cuMemcpyDtoH_v2", data, ctypes.c_uint64(x.address), ctypes.c_size_t(len(data)))

    def await_answer():
        folder = os.environ["REPRISE_SPOOL"] + "/process-0"
        while any(name.startswith("nan-") for name in os.listdir(folder)):
            time.sleep(0.02)
        time.sleep(0.3)

    import os
    zero, one = scalar(0.0), scalar(1.0)
    padded, zeros = upload([1, 1, 1, 0]), upload([0, 0, 0, 0])
"""
EVERY_WAIT = ("--checkpoint-every", "0")


class Nans(TensorCase):
    def watch(self, program, *options, status, flags=()):
        source = textwrap.dedent(HELPERS) + textwrap.dedent(program)
        self.run_program(source, *flags, options=["--on", "nan", *options], status=status)
        return self.recorded.stderr

    def blamed(self):
        (launch,) = self.json("show", "run", "failed")["launches"]
        return self.line_of(launch["python"])

    def test_one_that_reaches_the_host_is_traced_to_the_launch_that_made_it(self):
        program = """
            harmless = div(zeros, zero)
            made = div(padded, zero)
            for _ in range(9):
                made = clone(made)
                if "waits" in flags:
                    wait()
            download(made, 4)
            if "aborts" in flags:
                os.abort()
        """
        for flags in ((), ("aborts",)):
            report = self.watch(program, status=1, flags=flags)
            self.assertEqual(self.blamed(), "made = div(padded, zero)")
            self.assertIn("f32[4, 32] at [3, 0]: it wrote nan, and 31 more", report)
            self.assertIn("its inputs held no NaN", report)
            self.assertIn("8 launches passed it on", report)
            self.assertIn("it reached the host at train.py:", report)
            self.assertEqual(self.json("replay", "run", "failed")["launches"][0]["verdict"], "exact")

    def test_the_way_leads_back_over_a_checkpoint(self):
        self.watch("made = div(padded, zero); wait()\nlater = clone(made); download(later, 4)", *EVERY_WAIT, status=1)
        self.assertEqual(self.blamed(), "made = div(padded, zero); wait()")

    def test_padding_is_no_event_unless_it_is_read_or_decides_a_result(self):
        program = """
            x = div(padded, zero)
            if "decides" in flags:
                x = make("aten::add", make("aten::argmax", x, "i32"), "i32") if "adds" in flags else make("aten::argmax", x, "i32")
            download(x, 4 if "all" in flags else 3)
        """
        self.assertIn("caught no nan", self.watch(program, status=0))
        self.watch(program, status=0, flags=["decides"])
        self.assertIn("it decided a result at train.py:", self.watch(program, status=1, flags=["decides", "all"]))
        self.assertEqual(self.blamed(), "x = div(padded, zero)")
        self.watch(program, status=1, flags=["decides", "adds", "all"])

    def test_a_graph_is_searched_at_its_last_decision(self):
        program = """
            graphs, divisor = [], scalar(1.0)
            with gpu.capture(graphs):
                scores = div(padded, divisor)
                chosen = make("aten::argmax", clone(scores), "i32")
                del scores
            for step in range(6):
                gpu.call("cuMemcpyHtoD_v2", ctypes.c_uint64(divisor.address), struct.pack("f", step != 4), ctypes.c_size_t(4))
                gpu.call("cuGraphLaunch", graphs[0], gpu.stream)
                download(chosen, 4 if "all" in flags else 3)
        """
        self.watch(program, status=0)
        self.assertIn("iteration 5", self.watch(program, status=1, flags=["all"]))
        self.assertEqual(self.blamed(), "scores = div(padded, divisor)")

    def test_one_that_gets_into_a_parameter_is_caught_even_at_the_exit(self):
        program = """
            class Model(Module):
                def forward(self):
                    return clone(clone(self.weight))
            model = Model()
            model.weight = ramp(4, 32)
            model()
            gradient = div(padded, zero)
            add_(model.weight, gradient)
            del model, gradient
        """
        report = self.watch(program, status=1)
        self.assertEqual(self.blamed(), "gradient = div(padded, zero)")
        self.assertRegex(report, r"put it in weight f32\[4, 32\] at \[3, 0\]\n.*the model's parameters")

    def test_a_tensor_that_was_finite_counts_only_if_the_nan_spread_there(self):
        program = """
            hidden, cache = ramp(4, 32), ramp(4, 32)
            wait()
            pool.launch("spread", 128, padded, zero, hidden)
            wait()
            await_answer()
            if "poisons" in flags:
                run("aten::copy_", hidden, cache)
            wait()
        """
        self.assertIn("it stayed where launch", self.watch(program, *EVERY_WAIT, status=0))
        self.assertIn("a tensor that had been finite", self.watch(program, *EVERY_WAIT, status=1, flags=["poisons"]))
        self.assertEqual(self.blamed(), 'pool.launch("spread", 128, padded, zero, hidden)')

    def test_overflows_that_the_scaler_skips_are_no_events(self):
        program = """
            gradient = ramp(4, 32)
            for divisor in (one, zero, one):
                run("aten::copy_", div(padded, divisor), gradient)
                if "scaler" in flags:
                    run("aten::_amp_foreach_non_finite_check_and_unscale_", gradient, gradient)
                norm = clone(gradient)
                wait()
                if "scaler" in flags:
                    run("aten::_amp_update_scale_", one, one)
                download(norm, 4)
        """
        self.watch(program, *EVERY_WAIT, status=0, flags=["scaler"])
        self.watch(program, *EVERY_WAIT, status=1)

    def test_a_selection_and_the_rules_say_what_may_be_blamed(self):
        program = "made = div(padded, zero)\ncopied = clone(made)\nother = add_(padded, zeros); download(copied, 4)"
        self.assertIn("nan was there already, from launch", self.watch(program, "--operator", "clone", status=1))
        self.assertEqual(self.blamed(), "copied = clone(made)")
        self.assertIn("no selected launch computed it", self.watch(program, "--kernel", "axpy", status=0))
        self.assertIn("selects none", self.watch(program, "--kernel", "typo", status=3))
        (self.folder / "rules.json").write_text('{"rules": [{"kernel": "spread", "ignore": true}]}')
        self.assertIn("a rule ignores", self.watch(program, "--rules", "rules.json", status=0))

    def test_one_from_the_host_is_said_to_be_so(self):
        program = 'x = upload([float("nan")] * 4)\ndownload(clone(x) if "computes" in flags else x, 4)'
        self.watch(program, status=0)
        self.assertIn("a copy or memset had put it there at train.py:", self.watch(program, status=1, flags=["computes"]))

    def test_one_that_was_passed_over_does_not_excuse_another_in_its_place(self):
        program = """
            download(upload([float("nan")] * 4), 4)
            await_answer()
            download(div(padded, zero), 4)
        """
        self.assertIn("passed over a NaN", self.watch(program, status=1))

    def test_the_watch_ends_while_the_program_goes_on(self):
        program = """
            download(div(padded, zero), 4)
            while not os.path.exists("run/process-0/pack-0.bin"):
                clone(padded), wait(), time.sleep(0.02)
            print("went on")
        """
        self.watch(program, status=1)
        self.assertEqual(self.recorded.stdout, "went on\n")
