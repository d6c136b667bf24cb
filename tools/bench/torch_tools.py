"""PyTorch's own debugging tools, as contexts to run a training step in."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class NanTest(TorchDispatchMode):  # type: ignore[misc]
    def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        results = function(*arguments, **(keywords or {}))
        if "empty" not in function.name():
            for result in tree_leaves(results):
                if torch.is_tensor(result) and result.is_floating_point():
                    bool(result.isnan().any())
        return results


@contextlib.contextmanager
def hashes() -> Iterator[None]:
    from torch.utils._debug_mode import DebugMode

    with DebugMode(), DebugMode.log_tensor_hashes(hash_fn="hash_tensor"):
        yield


def stream_sanitizer() -> Any:
    from torch.cuda._sanitizer import CUDASanitizerDispatchMode

    return CUDASanitizerDispatchMode()


TOOLS: dict[str, Callable[[], Any]] = {
    "none": contextlib.nullcontext,
    "anomaly": torch.autograd.detect_anomaly,
    "nan-test": NanTest,
    "hashes": hashes,
    "sanitizer": stream_sanitizer,
}
