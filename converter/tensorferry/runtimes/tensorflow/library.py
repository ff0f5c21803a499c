"""TensorFlow's C API. Its package ships the library, which loads in a tenth of the time that importing it takes."""

from __future__ import annotations

import ctypes
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from tensorferry.ir import Array
from tensorferry.ir.types import string
from tensorferry.schemas.tf_values import element_of_data_type

# On Linux, on macOS and on Windows.
_FILES = "libtensorflow_cc.so.2", "libtensorflow_cc.2.dylib", "python/_pywrap_tensorflow_common.dll"
_P = c_void_p
_FUNCTIONS: dict[str, tuple[Any, ...]] = {  # the result's type, and then those of the arguments
    "NewStatus": (_P,), "DeleteStatus": (None, _P), "GetCode": (c_int, _P), "Message": (c_char_p, _P),
    "NewSessionOptions": (_P,), "DeleteSessionOptions": (None, _P), "SetConfig": (None, _P, c_char_p, c_size_t, _P),
    "NewDeprecatedSession": (_P, _P, _P), "DeleteDeprecatedSession": (None, _P, _P),
    "ExtendGraph": (None, _P, c_char_p, c_size_t, _P),
    "Run": (None, _P, _P, _P, _P, c_int, _P, _P, c_int, _P, c_int, _P, _P),
    "AllocateTensor": (_P, c_int, _P, c_int, c_size_t), "DeleteTensor": (None, _P), "TensorData": (_P, _P),
    "TensorType": (c_int, _P), "NumDims": (c_int, _P), "Dim": (c_int64, _P, c_int),
    "StringInit": (None, _P), "StringCopy": (None, _P, c_char_p, c_size_t),
    "StringGetDataPointer": (_P, _P), "StringGetSize": (c_size_t, _P),
}  # fmt: skip
_STRING_BYTES = 24  # of a TF_TString
INVALID_ARGUMENT, NOT_FOUND, RESOURCE_EXHAUSTED, FAILED_PRECONDITION = 3, 5, 8, 9


def _load() -> ctypes.CDLL:
    spec = find_spec("tensorflow")
    if spec is None or spec.origin is None:
        raise ImportError("it is not installed")
    paths = [path for name in _FILES if (path := Path(spec.origin).parent / name).exists()]
    if not paths:
        raise ImportError("its package lacks the C library")
    try:
        if os.name == "posix":  # ctypes would have all its functions bound at once, which doubles the time
            ctypes.CDLL(None).dlopen(os.fsencode(paths[0]), os.RTLD_LAZY)
        library = ctypes.CDLL(str(paths[0]))
    except OSError as error:
        raise ImportError(str(error)) from None
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(library, f"TF_{name}")
        function.restype, function.argtypes = result, arguments
    return library


_C = _load()


class StatusError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@contextmanager
def _status() -> Iterator[int]:
    status = _C.TF_NewStatus()
    try:
        yield status
        if code := _C.TF_GetCode(status):
            raise StatusError(code, _C.TF_Message(status).decode(errors="replace"))
    finally:
        _C.TF_DeleteStatus(status)


class Tensor:
    def __init__(self, handle: int) -> None:
        self.handle = handle
        weakref.finalize(self, _C.TF_DeleteTensor, handle)

    @staticmethod
    def of(array: Array, data_type: int) -> Tensor:
        size = array.size * (_STRING_BYTES if array.dtype.hasobject else array.itemsize)
        tensor = Tensor(_C.TF_AllocateTensor(data_type, (c_int64 * array.ndim)(*array.shape), array.ndim, size))
        start = _C.TF_TensorData(tensor.handle)
        if size and not start:
            raise MemoryError
        if array.dtype.hasobject:
            for at, text in enumerate(array.flat):
                _C.TF_StringInit(start + at * _STRING_BYTES)
                _C.TF_StringCopy(start + at * _STRING_BYTES, text, len(text))
        elif size:
            in_order = np.ascontiguousarray(array)
            ctypes.memmove(start, in_order.ctypes.data, size)
        return tensor

    @property
    def data_type(self) -> int:
        return int(_C.TF_TensorType(self.handle))

    def array(self) -> Array:
        element, start = element_of_data_type(self.data_type), _C.TF_TensorData(self.handle)
        array = np.empty([_C.TF_Dim(self.handle, axis) for axis in range(_C.TF_NumDims(self.handle))], element.dtype)
        if element is string:
            for at in range(array.size):
                text = start + at * _STRING_BYTES
                array.flat[at] = ctypes.string_at(_C.TF_StringGetDataPointer(text), _C.TF_StringGetSize(text))
        elif array.dtype.hasobject:
            raise TypeError(f"a {element} tensor cannot be fetched")
        elif array.size:
            ctypes.memmove(array.ctypes.data, start, array.nbytes)
        return array


class Session:
    """The kind of session that takes a GraphDef as it is. The newer kind copies it, and infers all its shapes first."""

    def __init__(self, graph: bytes, config: bytes) -> None:
        options = _C.TF_NewSessionOptions()
        with _status() as status:
            _C.TF_SetConfig(options, config, len(config), status)
            self._handle = _C.TF_NewDeprecatedSession(options, status)
            _C.TF_DeleteSessionOptions(options)
        weakref.finalize(self, _delete_session, self._handle)
        with _status() as status:
            _C.TF_ExtendGraph(self._handle, graph, len(graph), status)

    def run(self, feeds: Mapping[str, Tensor], fetches: Sequence[str] = (), nodes: Sequence[str] = ()) -> list[Tensor]:
        fed, results = (_P * len(feeds))(*(each.handle for each in feeds.values())), (_P * len(fetches))()
        with _status() as status:
            _C.TF_Run(
                *(self._handle, None, _names(list(feeds)), fed, len(feeds)),
                *(_names(fetches), results, len(fetches), _names(nodes), len(nodes), None, status),
            )
        return [Tensor(each or 0) for each in results]


def _delete_session(handle: int) -> None:
    with _status() as status:
        _C.TF_DeleteDeprecatedSession(handle, status)


def _names(names: Sequence[str]) -> Any:
    return (c_char_p * len(names))(*(name.encode() for name in names))
