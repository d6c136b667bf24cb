"""A capture and its launches. Reading them needs no GPU."""

from __future__ import annotations

import ctypes
import itertools
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, SupportsIndex, overload

from numpy.typing import NDArray

from ._buffer import Buffer
from ._display import MOST_ROWS, Row, as_html, as_text
from ._formats import Scalar, scalar_of
from ._library import Error, Handle, PlainLaunch, Visitor, last_error, library, text
from ._reports import Line

_COLUMNS = ("id", "kernel", "line", "operator", "module", "grid", "block", "shared", "stream")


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
    _capture: Handle = field(repr=False, compare=False)
    line: Line | None = None  # of the user's Python code
    operator: str | None = None
    module: str | None = None  # of PyTorch; the outermost has the empty path

    @property
    def id(self) -> str:
        return f"{self.process}:{self.number}"

    @property
    def ranges(self) -> list[str]:
        """The NVTX ranges around it, outermost first."""
        scene = self._open()
        names = (library.reprise_range(scene, index) for index in itertools.count())
        return [text(name) for name in itertools.takewhile(lambda name: name is not None, names)]

    def buffers(self) -> list[Buffer]:
        """One for each pointer to GPU memory in its arguments."""
        scene = self._open()
        buffers: list[Buffer] = []
        while found := library.reprise_buffer(scene, len(buffers)):
            plain = found.contents
            place = (plain.argument, plain.member, plain.address, plain.size)
            is_written = None if plain.is_written < 0 else bool(plain.is_written)
            shape, strides = (tuple(one[: plain.axes]) if one else None for one in (plain.shape, plain.strides))
            kind = (text(plain.dtype), text(plain.certainty))
            buffers.append(Buffer(*place, *kind, is_written, scene, text(plain.name) or None, shape, strides))
        return buffers

    def buffer(self, argument: int) -> Buffer:
        """That of the first pointer in an argument."""
        for buffer in self.buffers():
            if buffer.argument == argument:
                return buffer
        raise Error(f"argument {argument} of launch {self.id} holds no pointer to GPU memory")

    def tensor(self, argument: int, *, before: bool = False) -> NDArray[Any]:
        return self.buffer(argument).tensor(before=before)

    def scalars(self, dtypes: dict[int, str] | None = None) -> dict[int, Scalar]:
        """By argument, those that hold no pointer. A type is guessed, unless the signature or `dtypes` gives it."""
        scene = self._open()
        pointers = {buffer.argument for buffer in self.buffers()}
        for index in dtypes or ():
            if index in pointers or not 0 <= index < len(self.arguments()):
                raise Error(f"launch {self.id} has no scalar as argument {index}; arguments count from 0")
        return {
            index: scalar_of(plain, text(library.reprise_argument_type(scene, index)), (dtypes or {}).get(index))
            for index, plain in enumerate(self.arguments())
            if index not in pointers
        }

    def arguments(self) -> list[bytes]:
        scene = self._open()
        arguments: list[bytes] = []
        size = ctypes.c_size_t()
        while start := library.reprise_argument(scene, len(arguments), size):
            arguments.append(ctypes.string_at(start, size.value))
        return arguments

    def _open(self) -> Handle:
        scene = library.reprise_open_scene(self._capture, self.process, self.number)
        return Handle(scene, library.reprise_close_scene, self._capture)

    def _row(self) -> Row:
        return {name: getattr(self, name) for name in _COLUMNS} | {"line": self.line and str(self.line)}

    def _repr_html_(self) -> str:
        rows: list[Row] = [{"argument": index, "value": repr(value)} for index, value in self.scalars().items()]
        for one in self.buffers():
            shape = f"{one.dtype}{list(one.shape)}" if one.shape is not None else f"{one.size:,} bytes"
            written = ", written" if one.is_written else ""
            rows.append({"argument": one.argument, "value": f"{one.name or ''} {shape}{written}".strip()})
        title = ", ".join(f"{name} {value}" for name, value in self._row().items() if value is not None)
        return as_html([title], sorted(rows, key=lambda row: int(str(row["argument"]))))


class Launches(list[Launch]):
    @overload
    def __getitem__(self, index: SupportsIndex) -> Launch: ...
    @overload
    def __getitem__(self, index: slice) -> Launches: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Launch | Launches:
        return Launches(super().__getitem__(index)) if isinstance(index, slice) else super().__getitem__(index)

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each launch."""
        import pandas  # type: ignore[import-untyped, import-not-found, unused-ignore]

        return pandas.DataFrame([launch._row() for launch in self], columns=_COLUMNS)

    def _table(self) -> tuple[list[str], list[Row], int]:
        return [f"launches: {len(self)}"], [launch._row() for launch in self[:MOST_ROWS]], len(self)

    def __repr__(self) -> str:
        return as_text(*self._table())

    def _repr_html_(self) -> str:
        return as_html(*self._table())


class Capture:
    """A folder or a file that reprise wrote."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._handle = Handle(library.reprise_open(os.fsencode(path)), library.reprise_close)
        self.path = Path(path).absolute()

    def __repr__(self) -> str:
        return f"Capture({str(self.path)!r})"

    def _repr_html_(self) -> str:
        title, rows, total = self.launches()._table()
        return as_html([str(self.path), *title], rows, total)

    @property
    def is_complete(self) -> bool:
        """Every process ended in good order."""
        return bool(library.reprise_is_complete(self._handle))

    def launches(self, which: str | int = "", kernel: str = "") -> Launches:
        """`which` is as on the command line, such as "17 2:5-9 failed", and `kernel` a regular expression."""
        launches = Launches()
        interruptions: list[BaseException] = []

        def add(_user: int, found: ctypes._Pointer[PlainLaunch]) -> int:
            # ctypes would print an exception and go on, and the list would lack a launch.
            try:
                plain = found.contents
                name = (plain.process, plain.number, text(plain.symbol), text(plain.kernel))
                shape = (tuple(plain.grid), tuple(plain.block), plain.shared)
                line = Line(text(plain.file), plain.line, text(plain.function)) if plain.file else None
                operator, module = (None if one is None else text(one) for one in (plain.operation, plain.module))
                site = (line, operator, module)
                launches.append(Launch(*name, *shape, plain.stream, bool(plain.has_result), self._handle, *site))
            except BaseException as interruption:
                interruptions.append(interruption)
            return len(interruptions)

        if library.reprise_each_launch(self._handle, str(which).encode(), kernel.encode(), Visitor(add), None):
            raise last_error()
        if interruptions:
            raise interruptions[0]
        return launches
