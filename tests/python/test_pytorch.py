"""Asks PyTorch itself, on a real GPU, about the tensors of a training step."""

import json
import os
import unittest

from recording import HAS_TORCH, Case

STEP = """
    import json, torch
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves
    from transformers import GPT2Config, GPT2LMHeadModel

    told = set()
    def tell(*values):
        for tensor in tree_leaves(values):
            if isinstance(tensor, torch.Tensor) and tensor.is_cuda:
                told.add((hex(tensor.data_ptr()), str(tensor.dtype), tuple(tensor.shape), tensor.stride()))
    class Operators(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            result = function(*arguments, **(keywords or {}))
            tell(arguments, keywords, result)
            return result
    class Functions(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            result = function(*arguments, **(keywords or {}))
            tell(arguments, keywords, result)
            return result

    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config()).bfloat16().train()
        tokens = torch.randint(50257, (8, 512))
    optimizer = torch.optim.AdamW(model.parameters())
    def step():
        optimizer.zero_grad()
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
    step()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as profile:
        with torch.cuda.profiler.profile(), Functions(), Operators():
            step()
    inner = [shape for event in profile.events() for shape in event.input_shapes]
    firsts = [str(value) for event in profile.events() for value in event.concrete_inputs[:1]]
    inner += [json.loads(value) for value in firsts if value[:1] == "["]
    names = {name: list(parameter.shape) for name, parameter in model.named_parameters()}
    print(json.dumps({"told": list(told), "inner": inner, "names": names}))
"""
TYPES = {"bf16": "bfloat16", "f32": "float32", "f64": "float64", "i64": "int64", "i32": "int32", "u8": "uint8"}


@unittest.skipUnless(HAS_TORCH and "REPRISE_TEST_GPU" in os.environ, "it needs PyTorch and a GPU")
class TrainingStep(Case):
    def test_every_tensor_is_as_pytorch_says(self):
        self.record(STEP, options=["--profiler-range", "--state", "digest", "--scope", "reachable"])
        answers = json.loads(self.recorded.stdout)
        told = {json.dumps(tensor) for tensor in answers["told"]}
        tensors = [tensor for own in self.each("tensors") for tensor in own]
        typed = [tensor for tensor in tensors if tensor["dtype"]]

        def as_told(tensor):
            dtype = "torch." + TYPES.get(tensor["dtype"], tensor["dtype"])
            return json.dumps([tensor["address"], dtype, tensor["shape"], tensor["strides"]])

        # An operator's own temporaries never reach Python, and only the profiler tells of them.
        temporaries = [tensor for tensor in typed if as_told(tensor) not in told]
        print(f"{len(tensors)} tensors, {len(typed)} with a type, {len(temporaries)} of those temporaries")
        self.assertEqual([tensor for tensor in temporaries if tensor["shape"] not in answers["inner"]], [])
        self.assertLess(len(temporaries), 0.05 * len(typed))
        self.assertGreater(len(typed), 0.95 * len(tensors))
        names = {tensor["name"]: tensor["shape"] for tensor in tensors if tensor["name"]}
        self.assertEqual(names, answers["names"])
