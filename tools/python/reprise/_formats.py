"""reprise's element types as NumPy's. NumPy has no bf16 or fp8, so those are widened to float32."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

STORED_AS = {
    **{f"{kind}{bits}": f"{kind}{bits // 8}" for kind in "iu" for bits in (8, 16, 32, 64)},
    **{"f64": "f8", "f32": "f4", "f16": "f2", "c128": "c16", "c64": "c8", "bool": "?", "bytes": "u1"},
    **{"bf16": "u2", "f8e4m3": "u1", "f8e5m2": "u1"},
}
# As NumPy and PyTorch name them.
OTHER_NAMES = {
    **{np.dtype(stored).name: name for name, stored in reversed(STORED_AS.items())},
    **{"bfloat16": "bf16", "float8_e4m3fn": "f8e4m3", "float8_e5m2": "f8e5m2"},
}


def widened(stored: NDArray[Any], dtype: str) -> NDArray[Any]:
    # bf16 is the upper half of a float32, and e5m2 that of a float16.
    if dtype == "bf16":
        return (stored.astype(np.uint32) << 16).view(np.float32)
    if dtype == "f8e5m2":
        return (stored.astype(np.uint16) << 8).view(np.float16).astype(np.float32)
    if dtype == "f8e4m3":
        # Placed in a float16, its exponent has a bias of 15 in place of 7.
        bits = stored.astype(np.uint16)
        values: NDArray[np.float32] = ((bits & 0x80) << 8 | (bits & 0x7F) << 7).view(np.float16).astype(np.float32)
        values *= 2**8
        values[stored & 0x7F == 0x7F] = np.nan
        return values
    return stored
