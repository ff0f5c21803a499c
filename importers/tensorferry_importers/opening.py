"""Opening a model, and saying what is wrong with a file that is not one."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tensorferry.errors import BadInput
from tensorferry.schemas.wire import CutShort, Malformed
from tensorferry_importers.files import SAVED_MODEL_FILES, locate, mapped
from tensorferry_importers.formats import sniff

_MESSAGES = {"graphdef": "GraphDef", "savedmodel": "SavedModel", "metagraph": "MetaGraphDef"}
_FETCH_AGAIN = "download or copy it again"
_SOURCES = "tensorferry reads SavedModels, GraphDefs, TF1 checkpoints and .tflite files"
_EXPORT = "export a SavedModel from it: keras.saving.load_model(PATH).export(FOLDER)"
_FOREIGN = {
    "empty": ("is empty", _FETCH_AGAIN),
    "lfs": ("is a Git LFS pointer, not the file itself", "fetch the file with `git lfs pull`"),
    "html": ("is a web page (HTML), not a model", "download the raw file: the link may lead to a viewer or a login"),
    "hdf5": ("is a Keras HDF5 file, which holds no graph", _EXPORT),
    "keras": ("is a Keras archive, which holds no graph", _EXPORT),
    "zip": ("is a zip archive", "unpack it, and name the model in it"),
    "archive": ("is an archive", "unpack it, and name the model in it"),
    "onnx": ("is an ONNX model, which is a target and not a source", _SOURCES),
    "tosa flatbuffer": ("is a TOSA flatbuffer, not a TensorFlow model", _SOURCES),
    "utf-16": ("is text in UTF-16", "save it as UTF-8"),
    "mlir bytecode": ("is MLIR bytecode", "print it as text, with --mlir-print-op-generic"),
    "weights": ("is a pickle or a file of arrays, not a TensorFlow model", _SOURCES),
    "json": ("is JSON, such as TensorFlow.js and Keras write, not a TensorFlow graph", _SOURCES),
    "checkpoint": (
        "belongs to a checkpoint, which holds weights but no graph",
        "name its .meta file or its SavedModel",
    ),
    "unknown": ("is not a model in any format that is known here, or it is damaged", _SOURCES),
}


class Opened(NamedTuple):
    """A model's bytes, in binary form if it is a proto. `path` is None for one that was given in memory."""

    format: str
    data: memoryview
    path: str | None


def foreign(label: str, kind: str) -> BadInput:
    what, hint = _FOREIGN[kind]
    return BadInput(f"{label} {what}", hint)


def bytes_of(model: Any) -> bytes:
    """Of a model that is given in memory."""
    data = model.SerializeToString() if hasattr(model, "SerializeToString") else model
    if not isinstance(data, bytes | bytearray | memoryview):
        raise BadInput(f"a model is a path, the bytes of a file or a GraphDef, not {type(model).__name__}")
    return bytes(data)


@contextmanager
def reading(label: str) -> Iterator[None]:
    """Word the damage that is found in a file."""
    try:
        yield
    except CutShort:
        raise BadInput(f"{label} is cut short, or damaged: it ends in the middle of its data", _FETCH_AGAIN) from None
    except Malformed as error:
        raise BadInput(f"{label} is damaged: {str(error) or 'its structure is not valid'}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{label} is damaged: a name in it is not UTF-8") from None


@contextmanager
def opened(model: Any) -> Iterator[Opened]:
    """Open a path, bytes, or a GraphDef message."""
    path = locate(os.fspath(model)) if isinstance(model, (str, os.PathLike)) else None
    data = memoryview(bytes_of(model)) if path is None else mapped(path)
    kind = sniff(data)
    if kind in ("unknown", "graphdef") and data[0] == 0x12 and os.path.basename(path or "") in SAVED_MODEL_FILES:
        kind = "savedmodel"  # one without its schema version
    if kind in _FOREIGN:
        raise foreign(path or "the model", kind)
    with reading(path or "the model"):
        if kind.endswith(" text"):
            from tensorferry_importers.tensorflow.text import binary_of

            kind = kind.removesuffix(" text")
            data = binary_of(_MESSAGES[kind], data)
        yield Opened(kind, data, path)
