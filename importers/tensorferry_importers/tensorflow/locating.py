"""Which file a path means, and which files make up a model, in TensorFlow's folders."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from tensorferry.errors import BadInput
from tensorferry.opening import mapped
from tensorferry_importers.tensorflow.recognising import SAVED_MODEL_FILES

if TYPE_CHECKING:
    from pathlib import Path

_CHECKPOINT_PART = r"\.(?:index|data-\d{5}-of-\d{5})$"
_BESIDE_A_GRAPH = (*SAVED_MODEL_FILES, "fingerprint.pb", "keras_metadata.pb", "tfhub_module.pb")
_FOLDERS_OF_A_SAVED_MODEL = ("variables", "assets", "assets.extra", "debug")
_OTHER_TEXT_PROTO = rb"(?:\s|#.*\n)*+(?!node\b|library\b|versions?\b)\w+ *[:{]"  # a label map, a pipeline


def saved_model_file(path: str) -> str | None:
    """The graph file in a SavedModel's folder. `path` may also be a folder that holds exactly one SavedModel."""
    if not os.path.isdir(path):
        return None
    if (found := _graph_in(path)) or _latest_checkpoint(path):
        return found
    return _only(path, [found for entry in _entries(path) if (found := _graph_in(entry))])


def meta_file(path: str) -> str | None:
    """The .meta file of a TF1 checkpoint, given its folder, its prefix or any of its files."""
    if os.path.isdir(path):
        metas = [entry for entry in _entries(path) if entry.endswith(".meta") and os.path.isfile(entry)]
        return _latest_checkpoint(path) or _only(path, metas)
    if os.path.basename(path) == "checkpoint" and (latest := _latest_checkpoint(os.path.dirname(path))):
        return latest
    prefix = re.sub(_CHECKPOINT_PART, "", path) if path.endswith("index") or ".data-" in path else path
    if (prefix != path or not os.path.exists(path)) and os.path.isfile(meta := f"{prefix}.meta"):
        return meta
    return index if not os.path.exists(path) and os.path.exists(index := f"{path}.index") else None


def saved_model_files(path: Path) -> list[Path] | None:
    if not any(os.path.lexists(path / name) for name in SAVED_MODEL_FILES):
        return None
    inside = [file for name in _FOLDERS_OF_A_SAVED_MODEL for file in (path / name).rglob("*")]
    return sorted(file for file in (*(path / name for name in _BESIDE_A_GRAPH), *inside) if os.path.lexists(file))


def checkpoint_files(path: Path) -> list[Path] | None:
    if path.suffix.lower() != ".meta" or path.is_dir():
        return None
    return sorted(file for file in path.parent.iterdir() if file.name.startswith(f"{path.stem}."))


def graph_files(path: Path) -> list[Path] | None:
    """A file that is named like a graph counts as one, so that a damaged one is reported and not passed over."""
    if path.suffix.lower() not in (".pb", ".graphdef", ".pbtxt") or path.is_dir():
        return None
    if path.suffix.lower() == ".pbtxt":
        with suppress(OSError), path.open("rb") as file:
            if re.match(_OTHER_TEXT_PROTO, file.read(4096)):
                return None
    return [path]


def _graph_in(folder: str) -> str | None:
    return next((path for name in SAVED_MODEL_FILES if os.path.isfile(path := os.path.join(folder, name))), None)


def _entries(folder: str) -> list[str]:
    try:
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    except OSError as error:
        raise BadInput(f"{folder} cannot be read: {error.strerror}") from None


def _only(folder: str, models: list[str]) -> str | None:
    if len(models) > 1:
        raise BadInput(f"{folder} holds {len(models)} models", f"name one of them: {', '.join(models[:12])}")
    return models[0] if models else None


def _latest_checkpoint(folder: str) -> str | None:
    """The .meta file that a folder's `checkpoint` file names. The path in there may be another machine's."""
    if not os.path.isfile(state := os.path.join(folder, "checkpoint")):
        return None
    found = re.search(rb'model_checkpoint_path: *"(?:[^"]*[/\\])?([^"/\\\0]+)"', mapped(state)[:4096])
    return meta if found and os.path.isfile(meta := os.path.join(folder, f"{os.fsdecode(found[1])}.meta")) else None
