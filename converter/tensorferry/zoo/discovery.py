"""Finding the models under some folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tensorferry.errors import BadInput

_GRAPHS = ("saved_model.pb", "saved_model.pbtxt")
_BESIDE_A_GRAPH = (*_GRAPHS, "fingerprint.pb", "keras_metadata.pb", "tfhub_module.pb")
_FOLDERS_OF_A_SAVED_MODEL = ("variables", "assets", "assets.extra", "debug")
_MODEL_SUFFIXES = (".tflite", ".lite", ".pb", ".graphdef", ".meta")
_OTHER_TEXT_PROTO = re.compile(rb"(?:\s|#.*\n)*+(?!node\b|library\b|versions?\b)\w+ *[:{]")  # a label map, a pipeline


def find_models(roots: Sequence[Path], output: Path) -> dict[str, Path]:
    """Each model under a name that no other has, whatever the case of its letters: its path below its root."""
    models: dict[str, Path] = {}
    taken: set[str] = set()
    seen = {output.resolve()}
    for root in roots:
        if not root.exists():
            raise BadInput(f"{str(root)!r} does not exist")
        if root.resolve() == output.resolve():
            raise BadInput(
                f"the results would be mixed with the models in {str(root)!r}", "choose another folder with -o"
            )
        own_name = Path(os.path.abspath(root)).name or "root"
        for path in _under(root, seen) if root.is_dir() else [root]:
            parts = path.relative_to(root).parts
            name = wanted = "/".join((own_name, *parts) if len(roots) > 1 or not parts else parts)
            copies = 1
            while name.casefold() in taken:
                name = f"{wanted}-{(copies := copies + 1)}"
            taken.add(name.casefold())
            models[name] = path.absolute()
    if not models:
        raise BadInput(f"there is no model under {', '.join(repr(str(root)) for root in roots)}")
    return models


def _under(root: Path, seen: set[Path]) -> Iterator[Path]:
    for where, folders, files in os.walk(root, followlinks=True):
        folder = Path(where)
        if folder.resolve() in seen:  # links may lead in a circle
            folders.clear()
            continue
        seen.add(folder.resolve())
        is_saved_model = any(name in files for name in _GRAPHS)
        if is_saved_model:
            yield folder
        skipped = (*_BESIDE_A_GRAPH, *_FOLDERS_OF_A_SAVED_MODEL) if is_saved_model else ()
        folders[:] = sorted(name for name in folders if name not in skipped and name[0] != "." and name != "__MACOSX")
        yield from (folder / name for name in sorted(files) if name not in skipped and _is_model(folder / name))


def _is_model(path: Path) -> bool:
    """A file that is named like a model counts as one, so that a damaged one is reported and not passed over."""
    if path.name.startswith(".") or (path.exists() and not path.is_file()):
        return False
    suffix = path.suffix.lower()
    if suffix in _MODEL_SUFFIXES:
        return True
    try:
        with path.open("rb") as file:
            start = file.read(4096)
    except OSError:
        return suffix == ".pbtxt"
    return not _OTHER_TEXT_PROTO.match(start) if suffix == ".pbtxt" else start[4:8] == b"TFL3"


def files_of(model: Path) -> list[Path]:
    """Every file whose content is part of the model."""
    if model.is_dir():
        return sorted(path for path in model.rglob("*") if path.is_file())
    if model.suffix.lower() == ".meta":
        return sorted(
            path for path in model.parent.iterdir() if path.name.startswith(f"{model.stem}.") and path.is_file()
        )
    return [model] if model.is_file() else []
