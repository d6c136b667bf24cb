"""Times training steps of GPT-2 small in bf16, with a batch of 8 x 512. The last step is a profiler range."""

import argparse
import statistics
import sys
import time

import torch
from torch_tools import TOOLS
from transformers import GPT2Config, GPT2LMHeadModel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--tool", choices=TOOLS, default="none", help="one of PyTorch's own, to run the steps under")
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_default_device("cuda")
    config = GPT2Config()
    model = GPT2LMHeadModel(config).to(torch.bfloat16).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    batch = torch.randint(config.vocab_size, (8, 512))
    torch.set_default_device(None)

    def milliseconds_for_a_step() -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        optimizer.zero_grad()
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1000

    with TOOLS[options.tool]():
        times = [milliseconds_for_a_step() for _ in range(options.steps - 1)]
        with torch.cuda.profiler.profile():
            times.append(milliseconds_for_a_step())
    print(f"median_step_ms {statistics.median(times):.2f}\nlast_step_ms {times[-1]:.2f}", file=sys.stderr)
    print(f"mean_step_ms {statistics.mean(times[len(times) // 2 :]):.2f}", file=sys.stderr)  # of the second half


if __name__ == "__main__":
    main()
