"""Telling Keras's three forms of file, without a library for any of them."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from tensorferry.errors import BadInput
from tensorferry.opening import mapped

if TYPE_CHECKING:
    from pathlib import Path

_WEIGHTS = "model.weights.h5"
_PARTS = ("metadata.json", "config.json", _WEIGHTS)  # of a .keras archive, and of the folder that it unpacks to


def is_hdf5(data: memoryview) -> bool:
    return bytes(data[:8]) == b"\x89HDF\r\n\x1a\n"


def is_keras(data: memoryview, path: str | None) -> bool:
    """An archive that another program has packed is unpacked like any other, and then found as a folder."""
    return is_hdf5(data) or bool(
        re.match(rb'PK\x03\x04.{26}metadata\.json.{0,64}"keras_version"', data[:256], re.DOTALL)
    )


def folder_of(path: str | None) -> str | None:
    """The unpacked archive whose weights this file is."""
    if path is None or os.path.basename(path) != _WEIGHTS:
        return None
    folder = os.path.dirname(os.path.abspath(path))
    return folder if weights_in(folder) else None


def weights_in(folder: str) -> str | None:
    is_keras_folder = all(os.path.isfile(os.path.join(folder, name)) for name in _PARTS)
    return os.path.join(folder, _WEIGHTS) if is_keras_folder else None


def has_only_weights(data: memoryview) -> bool:
    """An HDF5 file names its attributes in plain text, and a whole model has one for its layers."""
    return is_hdf5(data) and not re.search(rb"model_config\0", data)


def keras_files(path: Path) -> list[Path] | None:
    """Weights alone are no model, but a file that is named like one counts even if it is damaged."""
    if path.is_dir():
        return (
            [*(path / name for name in _PARTS), *sorted((path / "assets").rglob("*"))]
            if weights_in(str(path))
            else None
        )
    if path.suffix.lower() not in (".keras", ".h5", ".hdf5"):
        return None
    try:
        return None if has_only_weights(mapped(str(path))) else [path]
    except BadInput:
        return [path]
