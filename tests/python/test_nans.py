"""record --on nan with checkpoints: which NaNs are events, and where they came from."""

import sys
import textwrap

from recording import PRELUDE, TensorCase

HELPERS = """
    import contextlib, os, struct, time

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
        with operator("aten::to", x):
            gpu.call("cuMemcpyDtoH_v2", data, ctypes.c_uint64(x.address), ctypes.c_size_t(len(data)))

    def await_file(name, meanwhile=lambda: None):
        deadline = time.time() + 30
        while not os.path.exists(name):
            assert time.time() < deadline
            meanwhile(), time.sleep(0.02)

    def await_answer():
        folder = os.environ["REPRISE_SPOOL"] + "/process-0"
        while any(name.startswith("nan-") for name in os.listdir(folder)):
            time.sleep(0.02)
        time.sleep(0.3)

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
            self.assertIn("f32[4, 32] at [3, 0]: it wrote nan; that tensor then held 32", report)
            self.assertIn("its inputs held no NaN", report)
            self.assertIn("8 launches passed it on", report)
            self.assertIn("the NaN reached the host at train.py:", report)
            self.assertEqual(self.json("replay", "run", "failed")["launches"][0]["verdict"], "exact")

    def test_the_way_leads_back_over_a_checkpoint(self):
        self.watch("made = div(padded, zero); wait()\nlater = clone(made); download(later, 4)", *EVERY_WAIT, status=1)
        self.assertEqual(self.blamed(), "made = div(padded, zero); wait()")

    def test_the_way_leads_back_through_many_steps_of_training(self):
        program = """
            weight = ramp(4, 32)
            for step in range(1500):
                hidden = div(padded, zero if step == 7 else one)
                add_(weight, add_(clone(weight), hidden), 0.0)
            download(weight, 4)
        """
        self.watch(program, "--checkpoint-every", "100s", status=1)
        self.assertEqual(self.json("show", "run", "failed")["launches"][0]["id"], "0:30")

    def test_padding_is_no_event_unless_it_is_read_or_decides_a_result(self):
        program = """
            x = div(padded, zero)
            if "decides" in flags:
                x = make("aten::argmax", x, "i32")
            if "adds" in flags:
                x = make("aten::add", x, "i32")
            download(x, 4 if "all" in flags else 3)
        """
        self.assertIn("caught no nan", self.watch(program, status=0))
        self.watch(program, status=0, flags=["decides"])
        self.assertIn("the NaN decided a result at train.py:", self.watch(program, status=1, flags=["decides", "all"]))
        self.assertEqual(self.blamed(), "x = div(padded, zero)")
        self.watch(program, status=0, flags=["decides", "adds"])
        self.watch(program, status=1, flags=["decides", "adds", "all"])

    def test_a_kernel_of_unknown_purpose_decides_if_it_fills_new_integers(self):
        program = """
            graphs = []
            with gpu.capture(graphs) if "graph" in flags else contextlib.nullcontext():
                scores = div(padded, zero)
                with operator("aten::empty") as results:
                    results.append(chosen := Tensor((4, 32), "i32"))
                pool.launch("copy", 128, scores, chosen)
            if graphs:
                gpu.call("cuGraphLaunch", graphs[0], gpu.stream)
            download(chosen, 4 if "all" in flags else 3)
        """
        for flags in ([], ["graph"]):
            self.watch(program, status=0, flags=flags)
            self.assertIn("decided a result", self.watch(program, status=1, flags=[*flags, "all"]))
            self.assertEqual(self.blamed(), "scores = div(padded, zero)")

    def test_a_tensor_stays_watched_however_often_its_nans_were_harmless(self):
        program = """
            cache = ramp(4, 32)
            for divisor in (one, zero) * 4 + (one,):
                pool.launch("spread", 128, padded, divisor, cache)
                wait()
                if divisor is zero:
                    await_answer()
            run("aten::copy_", div(zeros, zero), cache)
            wait()
        """
        self.watch(program, *EVERY_WAIT, status=1)
        self.assertEqual(self.blamed(), 'run("aten::copy_", div(zeros, zero), cache)')

    def test_a_placeholder_that_is_older_than_the_log_is_undecided(self):
        program = """
            losses = upload([float("nan")] * 4)
            for _ in range(4):
                clone(padded), wait()
            download(losses, 4)
        """
        self.assertIn("reached the host", self.watch(program, *EVERY_WAIT, status=3))

    def test_a_graph_is_searched_at_its_last_decision(self):
        program = """
            graphs, divisor = [], scalar(1.0)
            with gpu.capture(graphs):
                scores = div(padded, divisor)
                chosen = make("aten::argmax", clone(scores), "i32")
                del scores
            for step in range(6):
                value = struct.pack("f", step != 4)
                gpu.call("cuMemcpyHtoD_v2", ctypes.c_uint64(divisor.address), value, ctypes.c_size_t(4))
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
        self.assertRegex(report, r"put it in weight f32\[4, 32\] at \[3, 0\]\n.*in a parameter")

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
        self.assertIn("it was given a NaN that came from launch", self.watch(program, "--operator", "clone", status=1))
        self.assertEqual(self.blamed(), "copied = clone(made)")
        self.assertIn("no selected launch computed it", self.watch(program, "--kernel", "axpy", status=0))
        self.assertIn("selects none", self.watch(program, "--kernel", "typo", status=3))
        (self.folder / "rules.json").write_text('{"rules": [{"kernel": "spread", "ignore": true}]}')
        self.assertIn("a rule ignores", self.watch(program, "--rules", "rules.json", status=0))

    def test_one_from_the_host_is_said_to_be_so(self):
        program = 'x = upload([float("nan")] * 4)\ndownload(clone(x) if "computes" in flags else x, 4)'
        self.watch(program, status=0)
        self.assertIn("that NaN came from the host at train.py:", self.watch(program, status=1, flags=["computes"]))

    def test_one_that_was_passed_over_does_not_excuse_another_in_its_place(self):
        program = """
            download(upload([float("nan")] * 4), 4)
            await_answer()
            download(div(padded, zero), 4)
        """
        self.assertIn("but that is no event", self.watch(program, status=1))

    def test_padding_in_other_rows_is_not_blamed(self):
        self.watch(
            """
            real = div(upload([0, 1, 1, 1]), zero)
            unread = div(padded, zero)
            download(add_(clone(real), unread), 3)
            """,
            status=1,
        )
        self.assertEqual(self.blamed(), "real = div(upload([0, 1, 1, 1]), zero)")
        program = """
            x = upload([0, 1, 1, float("nan")])
            with operator("aten::div_", x):
                pool.launch("spread", 128, x, zero, x)
            download(x, 3)
        """
        self.assertIn("or else spread one from other rows", self.watch(program, status=1))

    def test_a_block_that_held_the_same_nans_is_not_blamed(self):
        program = """
            graphs = []
            with gpu.capture(graphs) if "graph" in flags else contextlib.nullcontext():
                div(zeros, zero)
                made = div(zeros, zero)
            if graphs:
                gpu.call("cuGraphLaunch", graphs[0], gpu.stream)
            download(made, 4)
        """
        for flags in ((), ("graph",)):
            self.watch(program, status=1, flags=flags)
            self.assertEqual(self.blamed(), "made = div(zeros, zero)")

    def test_a_decision_counts_as_a_float_and_not_once_it_is_replaced(self):
        program = """
            chosen = make("aten::argmax", div(padded, zero), "i32")
            with operator("aten::fill_" if "replaces" in flags else "aten::mul_", chosen):
                pool.launch("store_words", 128, chosen, 0, 0)
            download(make("aten::to", chosen), 4)
        """
        self.assertIn("decided a result", self.watch(program, status=1))
        self.watch(program, status=0, flags=["replaces"])

    def test_the_scaler_excuses_only_what_comes_from_its_gradients(self):
        program = """
            run("aten::_amp_foreach_non_finite_check_and_unscale_", zeros, zeros)
            loss = div(padded, zero)
            run("aten::_amp_update_scale_", one, one)
            download(loss, 4)
        """
        self.watch(program, status=1)

    def test_without_tensors_only_the_way_to_the_host_counts(self):
        program = "unread = div(padded, zero)\nmade = div(zeros, zero)\ndownload(clone(made), 4)"
        self.assertIn("caught a NaN in launch 0:2, of spread", self.watch(program, "--no-framework", status=1))

    def test_a_rank_that_never_looks_is_blamed_for_what_it_sent(self):
        program = """
            def exchange(sent, word):
                theirs = gpu.make("cuMemAlloc_v2", ctypes.c_size_t(4))
                gpu.call("cuMemsetD32_v2", theirs, word, ctypes.c_size_t(1))
                gpu.call("cuCtxSynchronize")
                values = [ctypes.c_uint64(sent.address), theirs, ctypes.c_uint64(zeros.address), ctypes.c_uint(1000)]
                pointers = (ctypes.c_void_p * 4)(*map(ctypes.addressof, values))
                kernel = gpu.make("cuModuleGetFunction", gpu.module, b"ncclDevKernel_Exchange")
                gpu.call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, gpu.stream, pointers, None)

            if os.environ["RANK"] == "0":
                exchange(padded, 0x7FFFFFFF)
                download(clone(zeros), 4)
            else:
                exchange(div(padded, zero), ONE)
                await_file("run/rank-nan")
                time.sleep(0.5)
        """
        (self.folder / "train.py").write_text("".join(map(textwrap.dedent, (PRELUDE, HELPERS, program))))
        ranks = 'for rank in 0 1; do RANK=$rank WORLD_SIZE=2 "$0" -B train.py & done; wait'
        report = self.reprise("record", "-o", "run", "--on", "nan", "--", "sh", "-c", ranks, sys.executable, status=1)
        self.assertRegex(report.stderr, "also caught a NaN in launch 0:.*came through a collective")
        self.assertEqual(self.blamed(), "exchange(div(padded, zero), ONE)")

    def test_the_watch_ends_while_the_program_goes_on(self):
        program = """
            download(div(padded, zero), 4)
            await_file("run/process-0/pack-0.bin", lambda: (clone(padded), wait()))
            print("went on")
        """
        self.watch(program, status=1)
        self.assertEqual(self.recorded.stdout, "went on\n")
