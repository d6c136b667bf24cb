"""PyTorch with NCCL: an exchange beside computation, and a training step captured into a graph with its collective.

One rank sends to itself, since NCCL wants a GPU for each. Run it with torchrun.
"""

import torch
from torch import distributed

distributed.init_process_group("nccl", device_id=torch.device("cuda:0"))
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.LayerNorm(256), torch.nn.Linear(256, 256)).cuda()
optimizer = torch.optim.AdamW(model.parameters(), capturable=True)
batch = torch.randn(64, 256, device="cuda")
received = torch.zeros_like(batch)


def step():
    exchange = distributed.batch_isend_irecv(
        [distributed.P2POp(distributed.isend, batch, 0), distributed.P2POp(distributed.irecv, received, 0)]
    )
    output = model(batch)
    for work in exchange:
        work.wait()
    loss = (output - received).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss


with torch.cuda.stream(torch.cuda.Stream()):
    torch.cuda.current_stream().wait_stream(torch.cuda.default_stream())
    step()
torch.cuda.synchronize()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    loss = step()
for _ in range(2):
    graph.replay()
result = loss.item()
del graph
print(f"{result:.5g}")
distributed.destroy_process_group()
