"""Finding the file that a path means, and mapping it."""

from __future__ import annotations

import mmap
import os
import re
import stat

from tensorferry.errors import BadInput

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_CHECKPOINT_PART = r"\.(?:index|data-\d{5}-of-\d{5})$"


def mapped(path: str) -> memoryview:
    """The bytes of a file. Only the pages that are read take memory."""
    try:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            if stat.S_ISCHR(status.st_mode):
                raise BadInput(f"{path} is a device, not a file")
            if not status.st_size:  # an empty file or a pipe, and neither can be mapped
                return memoryview(file.read())
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}") from None


def locate(path: str) -> str:
    """The file that holds the graph, given that file, a folder, or any name of a TF1 checkpoint."""
    if os.path.isdir(path):
        return _in_folder(path)
    if os.path.basename(path) == "checkpoint" and (latest := _latest_checkpoint(os.path.dirname(path))):
        return latest
    prefix = re.sub(_CHECKPOINT_PART, "", path) if path.endswith("index") or ".data-" in path else path
    if (prefix != path or not os.path.exists(path)) and os.path.isfile(meta := f"{prefix}.meta"):
        return meta
    if not os.path.exists(path):
        if os.path.exists(index := f"{path}.index"):
            return index
        raise BadInput(f"{path} does not exist")
    return path


def _saved_model_in(folder: str) -> str | None:
    return next((path for name in SAVED_MODEL_FILES if os.path.isfile(path := os.path.join(folder, name))), None)


def _in_folder(folder: str) -> str:
    if found := _saved_model_in(folder) or _latest_checkpoint(folder):
        return found
    try:
        entries = [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    except OSError as error:
        raise BadInput(f"{folder} cannot be read: {error.strerror}") from None
    models = [path for entry in entries if (path := _saved_model_in(entry))]
    models = models or [entry for entry in entries if entry.endswith(".meta") and os.path.isfile(entry)]
    if len(models) == 1:
        return models[0]
    if models:
        raise BadInput(f"{folder} holds {len(models)} models", f"name one of them: {', '.join(models[:12])}")
    files = [entry for entry in entries if entry.lower().endswith((".pb", ".pbtxt", ".tflite"))]
    raise BadInput(
        f"{folder} is a folder with no saved_model.pb in it" if entries else f"{folder} is an empty folder",
        f"name one of its files: {', '.join(files[:12])}" if files else "",
    )


def _latest_checkpoint(folder: str) -> str | None:
    """The .meta file that a folder's `checkpoint` file names. The path in there may be another machine's."""
    if not os.path.isfile(state := os.path.join(folder, "checkpoint")):
        return None
    found = re.search(rb'model_checkpoint_path: *"(?:[^"]*[/\\])?([^"/\\\0]+)"', mapped(state)[:4096])
    return meta if found and os.path.isfile(meta := os.path.join(folder, f"{os.fsdecode(found[1])}.meta")) else None
