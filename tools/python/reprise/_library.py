"""The functions of libreprise.so, as reprise/capture_abi.h declares them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path


class PlainLaunch(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("process", c_uint32),
        ("number", c_uint64),
        ("symbol", c_char_p),
        ("kernel", c_char_p),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("shared", c_uint32),
        ("stream", c_uint32),
        ("has_result", c_int),
        ("file", c_char_p),
        ("line", c_uint32),
        ("function", c_char_p),
        ("operation", c_char_p),
        ("module", c_char_p),
    )


class PlainBuffer(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("argument", c_uint32),
        ("member", c_uint32),
        ("address", c_uint64),
        ("size", c_uint64),
        ("dtype", c_char_p),
        ("certainty", c_char_p),
        ("is_written", c_int),
        ("name", c_char_p),
        ("axes", c_size_t),
        ("shape", POINTER(c_uint64)),
        ("strides", POINTER(c_uint64)),
    )


Visitor = ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(PlainLaunch))

library = ctypes.CDLL(str(Path(__file__).with_name("libreprise.so")))


def _declare(name: str, result: type | None, *parameters: type) -> None:
    function = getattr(library, name)
    function.restype, function.argtypes = result, parameters


_declare("reprise_version", c_char_p)
_declare("reprise_error", c_char_p)
_declare("reprise_open", c_void_p, c_char_p)
_declare("reprise_close", None, c_void_p)
_declare("reprise_is_complete", c_int, c_void_p)
_declare("reprise_each_launch", c_int, c_void_p, c_char_p, c_char_p, Visitor, c_void_p)
_declare("reprise_open_scene", c_void_p, c_void_p, c_uint32, c_uint64)
_declare("reprise_close_scene", None, c_void_p)
_declare("reprise_argument", c_void_p, c_void_p, c_size_t, POINTER(c_size_t))
_declare("reprise_buffer", POINTER(PlainBuffer), c_void_p, c_size_t)
_declare("reprise_read", c_int, c_void_p, c_uint64, c_size_t, c_int, c_void_p)
_declare("reprise_range", c_char_p, c_void_p, c_size_t)
_declare("reprise_argument_type", c_char_p, c_void_p, c_size_t)
_declare("reprise_goldens", c_char_p, c_char_p)


class Error(Exception):
    """Its message names the cause and, where there is one, the remedy."""


def text(plain: bytes) -> str:
    return plain.decode(errors="replace")


def last_error() -> Error:
    return Error(text(library.reprise_error()))


class Handle:
    """An object of the library's. It keeps its owner open."""

    def __init__(self, pointer: int | None, close: Callable[[int | None], None], owner: Handle | None = None) -> None:
        self._as_parameter_ = pointer
        self._close = close
        self._owner = owner
        if pointer is None:
            raise last_error()

    def __del__(self) -> None:
        self._close(self._as_parameter_)

    def __reduce__(self) -> str:
        raise TypeError("an open capture cannot be copied or pickled; open it again by its path")
