"""tensor_log.py LOG PROGRAM [ARGS...]: runs a PyTorch program, and logs each operator's tensors as JSON.

Operator N runs inside the NVTX range "op N", and what follows it inside "after N".
"""

import json
import runpy
import sys
import threading
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def dense_parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    if tensor.layout == torch.sparse_csr:
        return [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
    return [tensor._indices(), tensor._values()] if tensor.layout == torch.sparse_coo else [tensor]


class TensorLog(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.operators: list[list[tuple[int, int, str]]] = []
        self.threads_in_range: set[int] = set()

    def enter_range(self, name: str) -> None:
        if threading.get_ident() in self.threads_in_range:
            torch.cuda.nvtx.range_pop()
        self.threads_in_range.add(threading.get_ident())
        torch.cuda.nvtx.range_push(name)

    def __torch_dispatch__(self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        number = len(self.operators)
        self.operators.append([])
        self.enter_range(f"op {number}")
        result = operator(*args, **(kwargs or {}))
        self.enter_range(f"after {number}")
        for leaf in tree_leaves((args, kwargs, result)):
            for part in dense_parts(leaf) if isinstance(leaf, torch.Tensor) and leaf.is_cuda else []:
                storage = part.untyped_storage()
                self.operators[number].append((storage.data_ptr(), storage.nbytes(), str(part.dtype)))
        return result


if __name__ == "__main__":
    _, log, *sys.argv = sys.argv
    with TensorLog() as mode:
        runpy.run_path(sys.argv[0], run_name="__main__")
    with open(log, "w", encoding="utf-8") as file:
        json.dump(mode.operators, file)
