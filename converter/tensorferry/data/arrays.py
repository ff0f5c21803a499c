"""Samples from arrays, in memory or in NumPy's files, and arrays that are saved."""

from __future__ import annotations

import math
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import repeat
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from tensorferry.data.fitting import Part, Sample, position_of, typed
from tensorferry.errors import BadInput
from tensorferry.ir import Array
from tensorferry.ir.sizes import fits, shape_text
from tensorferry.runtimes.program import TensorSpec, gist

# NumPy and zipfile have many ways to say that a file is damaged.
_DAMAGE = OSError, ValueError, TypeError, EOFError, RuntimeError, SyntaxError, TokenError, zipfile.error, zlib.error


class Stored:
    """An array in a .npy, or the `member` of a .npz. Only its header has been read."""

    __slots__ = ("_path", "_member", "_is_by_column", "_start", "shape", "dtype")

    def __init__(self, path: str, member: zipfile.ZipInfo | None = None) -> None:
        self._path, self._member = path, member
        with self._opened() as file:
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            self.shape, self._is_by_column, self.dtype = read_header(file)
            self._start = file.tell()
            size = member.file_size if member else os.path.getsize(path)
            if not self.dtype.hasobject and not 0 <= math.prod(self.shape) * self.dtype.itemsize <= size - self._start:
                raise ValueError("it ends in the middle of its data")

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with _reading(self._path), ExitStack() as closing:
            file: IO[bytes] = closing.enter_context(open(self._path, "rb"))
            yield closing.enter_context(zipfile.ZipFile(file).open(self._member)) if self._member else file

    def pieces(self, count: int) -> Iterator[Array]:
        """Yield the array's entries as `count` flat pieces of equal length."""
        with self._opened() as file:
            if self.dtype.hasobject:
                raise ValueError("it holds Python objects")
            if self._is_by_column:  # no run lies in one place
                yield from npy.read_array(file).reshape(count, -1)
                return
            file.seek(self._start)
            for _ in range(count):
                yield np.frombuffer(file.read(math.prod(self.shape) // count * self.dtype.itemsize), self.dtype)


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise BadInput(f"{path} is not a .npy or .npz of plain arrays: {gist(error)}") from None


def arrays_in_npz(path: str) -> dict[str, Stored]:
    with _reading(path), zipfile.ZipFile(path) as archive:
        members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
        if not members:
            raise ValueError("it is a zip archive with no array in it; unpack it, and give the folder")
    return {each.filename.removesuffix(".npy"): Stored(path, each) for each in members}


def array_part(arrays: Mapping[str, Any], inputs: Sequence[TensorSpec]) -> Part:
    """The samples in these arrays. An array that holds a single sample is repeated to match the others."""
    chosen = _chosen({name: x if isinstance(x, Stored) else np.asarray(x) for name, x in arrays.items()}, inputs)
    layouts = []
    for input, array in zip(inputs, chosen):
        if (layout := _layout(input, array.shape)) is None:
            shape = shape_text(array.shape)
            raise BadInput(f"input {input.name!r} is a {input.type!r}, but --data gives it the shape {shape}")
        layouts.append(layout)
    counts = {count for count, _ in layouts} - {1}
    if len(counts) > 1:
        raise BadInput(f"the arrays of --data hold different numbers of samples: {', '.join(map(str, sorted(counts)))}")
    size = max(counts, default=1)

    def column(input: TensorSpec, array: Stored | Array, count: int, shape: tuple[int, ...]) -> Iterator[Array]:
        pieces = array.pieces(count) if isinstance(array, Stored) else array if count > 1 else [array]
        for piece in pieces:
            yield from repeat(typed(input, np.reshape(piece, shape)), size // count)

    def read() -> Iterator[Sample]:
        columns = [column(input, array, *layout) for input, array, layout in zip(inputs, chosen, layouts)]
        return ([next(each) for each in columns] for _ in range(size))

    return Part(size, read)


def _chosen(arrays: Mapping[str, Stored | Array], inputs: Sequence[TensorSpec]) -> list[Stored | Array]:
    """The array of each input. Others, such as labels, are passed over."""
    names, values = list(arrays), list(arrays.values())
    if len(arrays) == len(inputs) and (len(inputs) == 1 or names == [f"arr_{at}" for at in range(len(arrays))]):
        return values
    places = [position_of(each.name, names) for each in inputs]
    if places == [None]:  # with one input, the shape may tell
        fitting = [at for at, array in enumerate(values) if _layout(inputs[0], array.shape)]
        places = [*fitting] if len(fitting) == 1 else places
    if None in places and "arr_0" in arrays and len(inputs) > 1:
        raise BadInput(f"the model has {len(inputs)} inputs, but --data has {len(arrays)}", "name them in a .npz")
    if None in places:
        held = ", ".join(f"{name} {shape_text(array.shape)}" for name, array in list(arrays.items())[:8])
        missing = inputs[places.index(None)]
        reason = f"--data has no array for the input {missing.name!r}, a {missing.type!r}"
        raise BadInput(reason, f"give that name to one of its arrays: {held}")
    return [values[at] for at in places if at is not None]


def _layout(input: TensorSpec, shape: tuple[int, ...]) -> tuple[int, tuple[int, ...]] | None:
    """How many samples an array holds and the shape of each, or None if it does not fit the input.

    Samples lie along an extra first axis, or along the input's own batch axis of size 1.
    """
    ways = [(1, shape)]
    if shape and shape[0]:
        ways += [(shape[0], shape[1:]), (shape[0], (1, *shape[1:])), (1, (1, *shape))]
    return next((way for way in ways if fits(input.shape, way[1])), None)


def save_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """As `np.savez`, but under any names. Strings are stored as bytes, and bfloat16 as float32."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                plain = {"O": "S", "V": "float32"}.get(array.dtype.kind, array.dtype)
                npy.write_array(file, array.astype(plain, copy=False), allow_pickle=False)
