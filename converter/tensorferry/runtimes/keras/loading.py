"""Loading a Keras file with the Keras that wrote it. This runs in the child process."""

from __future__ import annotations

import json
import os
import shutil
import sys
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from runpy import run_path
from tempfile import TemporaryDirectory
from typing import Any

import h5py

from tensorferry.errors import BadInput
from tensorferry.foreign import FETCH_AGAIN
from tensorferry.opening import mapped
from tensorferry.runtimes.keras.safety import code_in, reads_other_files
from tensorferry.runtimes.program import gist
from tensorferry_importers.keras.recognising import folder_of, is_hdf5

_MOST_CONFIG_BYTES = 256 << 20
_PLUGIN = "tensorferry_plugin"
# TensorFlow and Keras import these if they are installed, which takes seconds. Loading a model needs none of them.
_OPTIONAL = ("jax", "sklearn", "pandas", "matplotlib", "IPython", "scipy", "tensorboard")


class _Hider:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in _OPTIONAL:
            raise ModuleNotFoundError(name)


def imported(name: str) -> Any:
    """Import TensorFlow or a Keras for the CPU. With a GPU, recurrent layers would be traced as cuDNN ops."""
    os.environ |= {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "-1"}
    sys.meta_path.insert(0, hider := _Hider())
    try:
        return import_module(name)
    finally:
        sys.meta_path.remove(hider)


def load_model(model: str | bytes, plugins: Sequence[str], trust: bool) -> Any:
    """Load a Keras file. Error messages start with a verb, since the caller puts the file's name before them."""
    with _as_keras_names_it(model) as path:
        try:
            version, config, leads_out = _described(path)
        except Exception as error:  # the two libraries raise all kinds
            raise BadInput(f"is cut short, or damaged: {gist(error)}", FETCH_AGAIN) from None
        is_keras_2 = not version.startswith("3")
        danger = "weights that are stored in other files" if leads_out else code_in(config, is_keras_2)
        if danger and not trust:
            raise BadInput(f"holds {danger}", "add --trust to load it anyway, if you trust where it came from")
        # Keras 3 loads many files of Keras 2, and a plugin's layers may be written for either.
        libraries, errors = ["tf_keras"] * (is_keras_2 and bool(find_spec("tf_keras"))) + ["keras"], []
        for library in map(imported, libraries):
            with _custom_objects(library, plugins) as objects:
                try:
                    return library.models.load_model(path, objects, compile=False, safe_mode=not trust)
                except Exception as error:
                    errors.append(error)
    hint = "if it has layers of its own, name the Python file that defines them with --plugin"
    if is_keras_2 and len(libraries) == 1:
        hint = "it is from Keras 2, which you can install with: pip install tf-keras"
    raise BadInput(f"cannot be loaded by Keras: {gist(_first_cause(errors[0]))}", hint)


def _first_cause(error: BaseException) -> BaseException:
    """The innermost error. Each enclosing layer adds its whole description to the message."""
    while error.__context__ is not None and str(error.__context__) in str(error):
        error = error.__context__
    return error


@contextmanager
def _as_keras_names_it(model: str | bytes) -> Iterator[str]:
    """Yield a path with the right suffix, copying the file if needed. Keras tells formats by suffix."""
    path = model if isinstance(model, str) else None
    suffix = ".h5" if is_hdf5(mapped(model) if isinstance(model, str) else memoryview(model)) else ".keras"
    if path and (folder_of(path) or path.endswith(suffix)):
        yield folder_of(path) or path
        return
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, f"model{suffix}")
        shutil.copyfile(model, copy) if isinstance(model, str) else copy.write_bytes(model)
        yield str(copy)


def _described(path: str) -> tuple[str, object, bool]:
    """The version of Keras that wrote it, the description of its layers, and whether its weights lead out of it."""
    if path.endswith(".h5") and os.path.isfile(path):
        with h5py.File(path) as hdf5:
            version = hdf5.attrs.get("keras_version", "2")
            version = version.decode() if isinstance(version, bytes) else str(version)
            return version, json.loads(hdf5.attrs["model_config"]), reads_other_files(hdf5)
    root: Path | zipfile.Path = Path(path) if os.path.isdir(path) else zipfile.Path(path)
    metadata, config = (json.loads(_start_of(root / name)) for name in ("metadata.json", "config.json"))
    if (version := str(metadata["keras_version"])).startswith("3"):  # which guards its weights by itself
        return version, config, False
    with (root / "model.weights.h5").open("rb") as file, h5py.File(file) as hdf5:
        return version, config, reads_other_files(hdf5)


def _start_of(path: Path | zipfile.Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MOST_CONFIG_BYTES)


@contextmanager
def _custom_objects(library: Any, plugins: Sequence[str]) -> Iterator[dict[str, object]]:
    """The classes and functions that plugins define. What a plugin's file registers holds only for this load."""
    registry = library.utils.get_custom_objects()
    try:
        spaces = [
            run_path(each, run_name=_PLUGIN) if each.endswith(".py") else vars(import_module(each)) for each in plugins
        ]
        yield {name: each for space in spaces for name, each in space.items() if callable(each) and name[0] != "_"}
    finally:
        for name in [name for name, each in registry.items() if getattr(each, "__module__", None) == _PLUGIN]:
            del registry[name]
