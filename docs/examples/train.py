"""The tutorial's model. It has one bug that makes a NaN, and --fused adds another."""

import argparse

import torch
from torch import Tensor, nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--fused", action="store_true", help="use PyTorch's own norm")
parser.add_argument("--fixed", action="store_true", help="give that norm the right epsilon")
options = parser.parse_args()
WIDTH, LENGTH, EPSILON = 64, 96, 1e-3


class Norm(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        if options.fused:
            return torch.rms_norm(x, [WIDTH], eps=EPSILON if options.fixed else None)
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + EPSILON)


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(1000, WIDTH)
        self.layers = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), Norm(), nn.Linear(WIDTH, 10))

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        is_token = torch.arange(LENGTH, device="cuda") < lengths[:, None]
        total = (self.embedding(tokens) * is_token[..., None]).sum(1)
        return self.layers(total / lengths[:, None])


torch.manual_seed(0)
model = Classifier().cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(options.steps):
    tokens, lengths = torch.randint(1000, (4, LENGTH)).cuda(), torch.randint(LENGTH, (4,)).cuda()
    loss = nn.functional.cross_entropy(model(tokens, lengths), tokens[:, 0] % 10)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.4f}")
