"""Transformers: a server shares a small Llama's weights with a worker process through IPC, which generates text."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM


def generate(model, tokens):
    with torch.no_grad():
        tokens.copy_(model.generate(tokens[:, :8], min_new_tokens=3, max_new_tokens=3, do_sample=False, pad_token_id=0))
    torch.cuda.synchronize()


if __name__ == "__main__":
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=512, hidden_size=128, intermediate_size=256, num_hidden_layers=2, num_attention_heads=4
    )
    model = LlamaForCausalLM(config).to("cuda", torch.bfloat16).eval()
    tokens = torch.randint(3, 512, (2, 11), device="cuda")
    worker = torch.multiprocessing.get_context("spawn").Process(target=generate, args=(model, tokens))
    worker.start()
    worker.join()
    print(worker.exitcode, (tokens + 1).tolist())
