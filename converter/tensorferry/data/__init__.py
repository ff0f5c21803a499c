"""The inputs that a user gives with --data. They are read one sample at a time, and no file is ever unpickled."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from tensorferry.data.arrays import Stored, array_part, arrays_in_npz
from tensorferry.data.fitting import Part, Sample
from tensorferry.errors import BadInput
from tensorferry.opening import mapped
from tensorferry.runtimes.program import TensorSpec

__all__ = ["Sample", "Samples", "read_samples"]

_ARRAYS, _TABLES = (".npy", ".npz"), (".csv", ".tsv")
_IMAGES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_WHAT_IS_READ = "give a .npz, a .npy, a .csv, an image, or a folder of them"


class Samples:
    """Each sample is read when its turn comes, so they can be gone through many times and in little memory."""

    __slots__ = ("_parts",)

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts

    def __len__(self) -> int:
        return sum(part.size for part in self._parts)

    def __iter__(self) -> Iterator[Sample]:
        return chain.from_iterable(part.read() for part in self._parts)


def read_samples(data: Any, inputs: Sequence[TensorSpec], pixels: str | None = None) -> Samples:
    """`data` is a file, a folder of files, an array, a mapping of arrays, or a list of those.

    `pixels` is the text of --pixels. An array whose first axis is the open batch size of an input is one sample: to
    get it row by row, give that input a batch size of 1.
    """
    if isinstance(data, str | os.PathLike) and os.path.isdir(data):
        data = _files_in(Path(data))
    given = data if isinstance(data, list | tuple) else [data]
    if pixels is not None and not any(_suffix(each) in _IMAGES for each in given):
        raise BadInput("--pixels is for images, and --data has none", "leave it out")
    samples = Samples([_part(each, inputs, pixels) for each in given])
    if not samples:
        raise BadInput("--data holds no samples", _WHAT_IS_READ)
    if inputs and not any(array.size for sample in samples for array in sample):
        raise BadInput("--data holds no values: its arrays are all empty")
    return samples


def _suffix(given: object) -> str:
    return Path(given).suffix.lower() if isinstance(given, str | os.PathLike) else ""


def _files_in(folder: Path) -> list[Path]:
    """The folder's arrays, or else its images (also in subfolders), or else its tables.

    Only one kind is taken, since a table beside arrays or images usually holds their labels.
    """
    for suffixes, pattern in (_ARRAYS, "*"), (_IMAGES, "**/*"), (_TABLES, "*"):
        found = [path for path in folder.glob(pattern) if _suffix(path) in suffixes]
        if visible := [path for path in found if not any(name[0] == "." for name in path.relative_to(folder).parts)]:
            return sorted(visible)
    return []


def _part(given: Any, inputs: Sequence[TensorSpec], pixels: str | None) -> Part:
    if not isinstance(given, str | os.PathLike):
        return array_part(given if isinstance(given, Mapping) else {"arr_0": given}, inputs)
    path = os.fspath(given)
    if _suffix(path) in _IMAGES:
        from tensorferry.data.images import image_part

        return image_part(path, inputs, pixels)
    if _suffix(path) in _TABLES:
        from tensorferry.data.tables import table_part

        return table_part(path, inputs)
    content = mapped(path)
    if bytes(content[:6]) == b"\x93NUMPY":
        return array_part({"arr_0": Stored(path)}, inputs)
    if bytes(content[:2]) == b"PK" and _suffix(path) != ".xlsx":
        return array_part(arrays_in_npz(path), inputs)
    what = "is not a kind of file that --data takes" if content else "is empty"
    if bytes(content[:1]) == b"\x80":
        what = "is a pickle, which could run any code and is never read"
    raise BadInput(f"{path} {what}", _WHAT_IS_READ)
