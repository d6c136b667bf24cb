"""List the launches of a reprise capture, and read their buffers as NumPy arrays. It needs no GPU.

Use a capture, and all that comes from it, from one thread at a time.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._formats import OTHER_NAMES, STORED_AS, widened
from ._library import PlainLaunch, Visitor, library

__all__ = ["Buffer", "Capture", "Error", "Launch"]
__version__: str = library.reprise_version().decode()


class Error(Exception):
    """Its message names the cause and, where there is one, the remedy."""


def _text(plain: bytes) -> str:
    return plain.decode(errors="replace")


def _last_error() -> Error:
    return Error(_text(library.reprise_error()))


class _Handle:
    """An object of the library's. It keeps its owner open."""

    def __init__(self, pointer: int | None, close: Callable[[int | None], None], owner: _Handle | None = None) -> None:
        self._as_parameter_ = pointer
        self._close = close
        self._owner = owner
        if pointer is None:
            raise _last_error()

    def __del__(self) -> None:
        self._close(self._as_parameter_)

    def __reduce__(self) -> str:
        raise TypeError("an open capture cannot be copied or pickled; open it again by its path")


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
    _scene: _Handle = field(repr=False, compare=False)
    name: str | None = None  # of a parameter or a module's buffer
    shape: tuple[int, ...] | None = None  # of the tensor that starts here
    strides: tuple[int, ...] | None = None  # in elements

    def before(self, count: int | None = None, dtype: str | None = None) -> NDArray[Any]:
        """A flat array of all its elements, or the first `count`. bf16 and fp8 are widened to float32."""
        return self._read(False, count, dtype or self.dtype)

    def after(self, count: int | None = None, dtype: str | None = None) -> NDArray[Any]:
        """The same, once the launch has run."""
        return self._read(True, count, dtype or self.dtype)

    def _read(self, after_launch: bool, count: int | None, dtype: str) -> NDArray[Any]:
        dtype = OTHER_NAMES.get(dtype, dtype)
        if dtype not in STORED_AS:
            raise Error(f"{dtype!r} is not a type; give one of {', '.join(STORED_AS)}")
        element = np.dtype(STORED_AS[dtype])
        stored = np.empty(self.size // element.itemsize if count is None else count, element)
        if library.reprise_read(self._scene, self.address, stored.nbytes, after_launch, stored.ctypes.data):
            raise _last_error()
        return widened(stored, dtype)


@dataclass(frozen=True)
class Launch:
    process: int
    number: int
    symbol: str
    kernel: str  # demangled
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared: int  # dynamic, in bytes
    stream: int
    has_result: bool  # it has both its snapshots
    _capture: _Handle = field(repr=False, compare=False)

    @property
    def id(self) -> str:
        return f"{self.process}:{self.number}"

    def buffers(self) -> list[Buffer]:
        """One for each pointer to GPU memory in its arguments."""
        scene = self._open()
        buffers: list[Buffer] = []
        while found := library.reprise_buffer(scene, len(buffers)):
            plain = found.contents
            place = (plain.argument, plain.member, plain.address, plain.size)
            is_written = None if plain.is_written < 0 else bool(plain.is_written)
            shape, strides = (tuple(one[: plain.axes]) if one else None for one in (plain.shape, plain.strides))
            kind = (_text(plain.dtype), _text(plain.certainty))
            buffers.append(Buffer(*place, *kind, is_written, scene, _text(plain.name) or None, shape, strides))
        return buffers

    def buffer(self, argument: int) -> Buffer:
        """That of the first pointer in an argument."""
        for buffer in self.buffers():
            if buffer.argument == argument:
                return buffer
        raise Error(f"argument {argument} of launch {self.id} holds no pointer to GPU memory")

    def arguments(self) -> list[bytes]:
        scene = self._open()
        arguments: list[bytes] = []
        size = ctypes.c_size_t()
        while start := library.reprise_argument(scene, len(arguments), size):
            arguments.append(ctypes.string_at(start, size.value))
        return arguments

    def _open(self) -> _Handle:
        scene = library.reprise_open_scene(self._capture, self.process, self.number)
        return _Handle(scene, library.reprise_close_scene, self._capture)


class Capture:
    """A folder or a file that reprise wrote."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._handle = _Handle(library.reprise_open(os.fsencode(path)), library.reprise_close)

    @property
    def is_complete(self) -> bool:
        """Every process ended in good order."""
        return bool(library.reprise_is_complete(self._handle))

    def launches(self, which: str | int = "", kernel: str = "") -> list[Launch]:
        """`which` is as on the command line, such as "17 2:5-9 failed", and `kernel` a regular expression."""
        launches: list[Launch] = []
        interruptions: list[BaseException] = []

        def add(_user: int, found: ctypes._Pointer[PlainLaunch]) -> int:
            # ctypes would print an exception and go on, and the list would lack a launch.
            try:
                plain = found.contents
                name = (plain.process, plain.number, _text(plain.symbol), _text(plain.kernel))
                shape = (tuple(plain.grid), tuple(plain.block), plain.shared)
                launches.append(Launch(*name, *shape, plain.stream, bool(plain.has_result), self._handle))
            except BaseException as interruption:
                interruptions.append(interruption)
            return len(interruptions)

        if library.reprise_each_launch(self._handle, str(which).encode(), kernel.encode(), Visitor(add), None):
            raise _last_error()
        if interruptions:
            raise interruptions[0]
        return launches
