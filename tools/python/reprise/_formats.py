"""reprise's element types as NumPy's. NumPy has no bf16 or fp8, so those are widened to float32."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._library import Error

Scalar = int | float | complex | bool | bytes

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
# DLDataTypeCode in dlpack.h, for the types that NumPy lacks.
DLPACK_CODES = {"bf16": 4, "f8e4m3": 10, "f8e5m2": 12}
# As the demangler spells them.
_DECLARED = {
    **{"signed char": "i8", "char": "i8", "short": "i16", "int": "i32", "long": "i64", "long long": "i64"},
    **{"unsigned char": "u8", "unsigned short": "u16", "unsigned int": "u32"},
    **{"unsigned long": "u64", "unsigned long long": "u64", "bool": "bool", "float": "f32", "double": "f64"},
    **{"__half": "f16", "c10::Half": "f16", "__nv_bfloat16": "bf16", "c10::BFloat16": "bf16"},
}


def type_name(given: str | type[np.generic] | np.dtype[Any]) -> str:
    given = given if isinstance(given, str) else np.dtype(given).name
    dtype = OTHER_NAMES.get(given, given)
    if dtype not in STORED_AS:
        raise Error(f"{dtype!r} is not a type; give one of {', '.join(STORED_AS)}")
    return dtype


def _guess(plain: bytes) -> str | None:
    """Read as a float, a small integer is tiny or no number."""
    if len(plain) in (4, 8) and 1e-20 < abs(float(np.frombuffer(plain, f"f{len(plain)}")[0])) < 1e20:
        return f"f{8 * len(plain)}"
    return f"i{8 * len(plain)}" if len(plain) in (1, 2, 4, 8) else None


def scalar_of(plain: bytes, declared: str, given: str | None) -> Scalar:
    """A struct stays as bytes."""
    if declared.endswith("*") and not given:
        given = "u64"
    dtype = type_name(given) if given else _DECLARED.get(declared) if declared else _guess(plain)
    if dtype is None or dtype == "bytes" or (not given and np.dtype(STORED_AS[dtype]).itemsize != len(plain)):
        return plain
    if np.dtype(STORED_AS[dtype]).itemsize != len(plain):
        raise Error(f"{given} does not fit an argument of {len(plain)} bytes")
    value: Scalar = widened(np.frombuffer(plain, STORED_AS[dtype]), dtype).item()
    return value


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
