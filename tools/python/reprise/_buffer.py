"""A launch's memory, as arrays."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._formats import DLPACK_CODES, STORED_AS, type_name, widened
from ._library import Error, Handle, last_error, library

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_TYPE_CODE_OFFSET = 20  # of DLTensor's dtype.code, in dlpack.h
_CPU = (1, 0)


class Exported:
    """Values in their own type, for `torch.from_dlpack` and the like."""

    def __init__(self, stored: NDArray[Any], dtype: str) -> None:
        self._stored, self._dtype = stored, dtype

    def __dlpack__(self, **_options: object) -> object:
        # NumPy lacks bf16 and fp8, so it exports integers of their width, and only the type's code is changed.
        capsule = self._stored.__dlpack__()
        if code := DLPACK_CODES.get(self._dtype):
            ctypes.c_uint8.from_address(_capsule_pointer(capsule, b"dltensor") + _TYPE_CODE_OFFSET).value = code
        return capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU


@dataclass(frozen=True)
class Buffer:
    """What a pointer in an argument leads to.

    It runs up to the next pointer, or the end of its PyTorch tensor or else of its allocation. In another framework's
    memory that takes in other arrays, so give `count`.
    """

    argument: int
    member: int  # where the pointer lies in the argument, in bytes
    address: int
    size: int
    dtype: str  # its tensor's, or a guess: "f32", "bf16", "i64" and so on, or "bytes"
    certainty: str
    is_written: bool | None
    _scene: Handle = field(repr=False, compare=False)
    name: str | None = None  # of a parameter or a module's buffer
    shape: tuple[int, ...] | None = None  # of the tensor that starts here
    strides: tuple[int, ...] | None = None  # in elements

    def before(self, count: int | None = None, dtype: str | None = None) -> NDArray[Any]:
        """A flat array of all its elements, or the first `count`. bf16 and fp8 are widened to float32."""
        dtype = type_name(dtype or self.dtype)
        return widened(self._read(False, count, dtype), dtype)

    def after(self, count: int | None = None, dtype: str | None = None) -> NDArray[Any]:
        """The same, once the launch has run."""
        dtype = type_name(dtype or self.dtype)
        return widened(self._read(True, count, dtype), dtype)

    def tensor(self, *, before: bool = False) -> NDArray[Any]:
        """In its tensor's shape, once the launch has run. It is flat if no shape is known."""
        return widened(self._shaped(before), self.dtype)

    def dlpack(self, *, before: bool = False) -> Exported:
        """The same, without widening."""
        return Exported(self._shaped(before), self.dtype)

    def __dlpack__(self, **options: object) -> object:
        return self.dlpack().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU

    def _shaped(self, before: bool) -> NDArray[Any]:
        if self.shape is None or self.strides is None:
            return self._read(not before, None, self.dtype)
        last = sum((length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True))
        flat = self._read(not before, last + 1 if all(self.shape) else 0, self.dtype)
        strides = [stride * flat.itemsize for stride in self.strides]
        return np.asarray(np.ndarray(self.shape, flat.dtype, flat, strides=strides), order="C")

    def _read(self, after_launch: bool, count: int | None, dtype: str) -> NDArray[Any]:
        if count is not None and count < 0:
            raise Error(f"{count} is not a count; give 0 or more")
        element = np.dtype(STORED_AS[dtype])
        stored = np.empty(self.size // element.itemsize if count is None else count, element)
        if library.reprise_read(self._scene, self.address, stored.nbytes, after_launch, stored.ctypes.data):
            raise last_error()
        return stored
