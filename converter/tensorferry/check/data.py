"""Inputs that the user gives, and arrays that are saved. No file is ever unpickled."""

from __future__ import annotations

import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from operator import methodcaller
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tensorferry.errors import BadInput, no_such
from tensorferry.ir import Array
from tensorferry.ir.sizes import shape_text
from tensorferry.ir.types import string
from tensorferry.runtimes.program import TensorSpec, gist

T = TypeVar("T")
Sample = list[Array]  # one array for each input


def simplified(name: str) -> str:
    """Without what converters add to a name, or change in it."""
    return re.sub(r"[^a-z0-9]+", "_", name.removeprefix("serving_default_").removesuffix(":0").lower()).strip("_")


def by_input(inputs: Sequence[TensorSpec], named: Mapping[str, T]) -> dict[str, T]:
    """Under the inputs' own names, where "x", "x:0" and "serving_default_x:0" are the same."""
    known = [each.name for each in inputs]

    def own(name: str) -> str:
        for spelling in str, methodcaller("removesuffix", ":0"), simplified:
            if len(matches := [each for each in known if spelling(each) == spelling(name)]) == 1:
                return matches[0]
        raise no_such("input", name, known)

    return {own(name): value for name, value in named.items()}


def read_samples(data: Any, inputs: Sequence[TensorSpec]) -> list[Sample]:
    """`data` is a file, a folder of files, an array, a mapping of arrays, or a list of those."""
    if isinstance(data, str | os.PathLike) and os.path.isdir(data):
        files = sorted(path for path in Path(data).iterdir() if path.suffix.lower() in (".npy", ".npz"))
        data = [path for path in files if not path.name.startswith(".")]
    samples = [
        sample for part in (data if isinstance(data, list | tuple) else [data]) for sample in _read(part, inputs)
    ]
    if not samples:
        raise BadInput("--data holds no samples", "give a .npz, a .npy, or a folder of them")
    if inputs and not any(array.size for sample in samples for array in sample):
        raise BadInput("--data holds no values: its arrays are all empty")
    return samples


def _read(part: Any, inputs: Sequence[TensorSpec]) -> list[Sample]:
    arrays = _loaded(part) if isinstance(part, str | os.PathLike) else part
    if not isinstance(arrays, Mapping):
        arrays = {"arr_0": arrays}
    if len(arrays) == len(inputs) and (len(inputs) == 1 or list(arrays) == [f"arr_{at}" for at in range(len(arrays))]):
        arrays = {each.name: array for each, array in zip(inputs, arrays.values())}
    if "arr_0" in arrays:
        raise BadInput(f"the model has {len(inputs)} inputs, but --data has {len(arrays)}", "name them in a .npz")
    arrays = by_input(inputs, arrays)
    if missing := [each.name for each in inputs if each.name not in arrays]:
        raise BadInput(f"--data has no array for the input {missing[0]!r}")
    columns = [_split(each, _typed(each, np.asarray(arrays[each.name]))) for each in inputs]
    counts = {len(column) for column in columns} - {1}
    if len(counts) > 1:
        raise BadInput(f"the arrays of --data hold different numbers of samples: {', '.join(map(str, sorted(counts)))}")
    return [[column[at % len(column)] for column in columns] for at in range(max(counts, default=1))]


def _loaded(path: str | os.PathLike[str]) -> Array | dict[str, Array]:
    try:
        with open(path, "rb") as file:
            content = np.load(file, allow_pickle=False)
            return content if isinstance(content, np.ndarray) else {name: content[name] for name in content}
    except OSError as error:
        raise BadInput(f"{os.fspath(path)} cannot be read: {error.strerror or error}") from None
    except Exception as error:  # NumPy and zipfile have many ways to say that a file is damaged
        cause = "it holds Python objects, or no arrays at all" if "pickle" in str(error) else gist(error)
        raise BadInput(f"{os.fspath(path)} is not a .npy or .npz of plain arrays: {cause}") from None


def _typed(input: TensorSpec, array: Array) -> Array:
    is_text = array.dtype.kind in "OSU"
    if is_text and input.element is string:
        return np.array(
            [each.encode() if isinstance(each, str) else bytes(each) for each in array.flat], object
        ).reshape(array.shape)
    if not is_text and input.element is not string and (array.dtype.kind != "V" or array.dtype == input.element.dtype):
        with np.errstate(invalid="ignore", over="ignore"):
            converted = (array if input.element.kind == "complex" else array.real).astype(input.element.dtype, "C")
        if _keeps_values(array, converted, may_round=input.element.kind in ("float", "complex")):
            return converted
    raise BadInput(f"input {input.name!r} is {input.element}, which cannot hold the {array.dtype} values of --data")


def _keeps_values(given: Array, converted: Array, may_round: bool) -> bool:
    """Rounding may move a number. It may not make it infinite, or drop its imaginary part."""
    if not may_round:
        return np.array_equal(converted, given)
    loses_imaginary = np.iscomplexobj(given) and not np.iscomplexobj(converted) and given.imag.any()
    return not loses_imaginary and np.array_equal(np.isfinite(converted), np.isfinite(given))


def fits(shape: Sequence[int | None] | None, sizes: Sequence[int | None]) -> bool:
    return shape is None or (len(shape) == len(sizes) and all(None in (a, b) or a == b for a, b in zip(shape, sizes)))


def _split(input: TensorSpec, array: Array) -> list[Array]:
    """An array may hold several samples, along an extra first axis or in the place of a batch size of 1."""
    if fits(input.shape, array.shape):
        return [array]
    for samples in (array, array[:, None], array[None, None]) if array.ndim and len(array) else ():
        if fits(input.shape, samples.shape[1:]):
            return [samples[at, ...] for at in range(len(samples))]
    raise BadInput(f"input {input.name!r} is a {input.type!r}, but --data gives it the shape {shape_text(array.shape)}")


def save_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """As `np.savez`, but under any names. Strings are stored as bytes, and bfloat16 as float32."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                plain = {"O": "S", "V": "float32"}.get(array.dtype.kind, array.dtype)
                np.lib.format.write_array(file, array.astype(plain, copy=False), allow_pickle=False)
