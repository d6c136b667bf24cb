"""A healthy training step, and then three bugs. The README beside it says how its accesses were stored."""

import torch
import triton
import triton.language as tl


@triton.jit
def unmasked_store(out):
    tl.store(out + tl.arange(0, 256), 1.0)


torch.manual_seed(0)
weight = torch.randn(64, 64, device="cuda", requires_grad=True)
(torch.randn(32, 64, device="cuda") @ weight).softmax(1).square().sum().backward()

short = torch.zeros(200, device="cuda")
unmasked_store[(1,)](short)

half_written = torch.empty(512, device="cuda")
half_written[:256] = 1
half_written.sum().item()

side = torch.cuda.Stream()
shared = torch.ones(1024, device="cuda")
with torch.cuda.stream(side):
    shared.neg_()
torch.cuda.synchronize()
