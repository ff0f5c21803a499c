"""Opening a model: finding its file, mapping it, and telling its format by its content."""

from __future__ import annotations

import mmap
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Protocol, TypeAlias

from tensorferry.errors import BadInput, CutShort, Malformed
from tensorferry.flags import PathLike
from tensorferry.foreign import FETCH_AGAIN, foreign_kind
from tensorferry.formats import Formats, Opened, Source, Target

_MOST_LISTED = 12


class Message(Protocol):
    def SerializeToString(self) -> bytes: ...


Model: TypeAlias = PathLike | bytes | bytearray | memoryview | Message  # a path, the bytes of a file, or a GraphDef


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


def bytes_of(model: object) -> bytes:
    """The bytes of a model that is given in memory."""
    data = model.SerializeToString() if hasattr(model, "SerializeToString") else model
    if not isinstance(data, bytes | bytearray | memoryview):
        raise BadInput(f"a model is a path, the bytes of a file or a GraphDef, not {type(model).__name__}")
    return bytes(data)


@contextmanager
def reading(label: str | None) -> Iterator[None]:
    """Turn a reader's errors into a `BadInput` that names the file."""
    label = label or "the model"
    try:
        yield
    except CutShort:
        raise BadInput(f"{label} is cut short, or damaged: it ends in the middle of its data", FETCH_AGAIN) from None
    except Malformed as error:
        raise BadInput(f"{label} is damaged: {str(error) or 'its structure is not valid'}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{label} is damaged: a name in it is not UTF-8") from None


def identify(model: Model, formats: Formats) -> tuple[Source | Target, memoryview, str | None]:
    """The format, the bytes and the path of a model. The format is a target if the file can be run, but not read."""
    path = located(os.fspath(model), formats) if isinstance(model, str | os.PathLike) else None
    data = memoryview(bytes_of(model)) if path is None else mapped(path)
    for source in formats.sources:
        if source.recognises(data, path):
            return source, data, path
    for target in formats.targets:
        if target.recognises and target.recognises(data):
            return target, data, path
    what, hint = foreign_kind(data)
    raise BadInput(f"{path or 'the model'} {what}", hint or f"tensorferry reads {formats.source_titles}")


@contextmanager
def opened(model: Model, formats: Formats | None = None) -> Iterator[Opened]:
    """Open a model of a source format. Damage that is found inside the `with` is reported as that of this file."""
    formats = formats or Formats()
    found, data, path = identify(model, formats)
    if isinstance(found, Target):
        reason = f"{path or 'the model'} is {found.title}, which is a target and not a source"
        raise BadInput(reason, f"tensorferry reads {formats.source_titles}")
    with reading(path):
        yield Opened(found, found.decode(data) if found.decode else data, path)


def located(path: str, formats: Formats) -> str:
    """The file that a path means. A folder may hold its one model anywhere."""
    for source in formats.sources:
        if source.locate and (found := source.locate(path)):
            return found
    if not os.path.exists(path):
        raise BadInput(f"{path} does not exist")
    if not os.path.isdir(path):
        return path
    models = [str(model) for model, _ in islice(models_under(Path(path), set(), formats), _MOST_LISTED + 1)]
    if len(models) > 1:
        raise BadInput(f"{path} holds several models", f"name one of them: {_listing(models)}")
    if not models or Path(models[0]) == Path(path):
        raise _no_model_in(path, formats)
    return located(models[0], formats)


def models_under(folder: Path, seen: set[Path], formats: Formats) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each model under a folder, with its files. Folders in `seen` are skipped.

    A model that is a folder, such as a SavedModel, is searched for further models too.
    """
    own: set[Path] = set()
    for where, folders, names in os.walk(folder, followlinks=True):
        here = Path(where)
        if here.resolve() in seen:  # links may lead in a circle
            folders.clear()
            continue
        seen.add(here.resolve())
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__MACOSX")
        for path in here, *(here / name for name in sorted(names) if name[0] != "."):
            is_special = path is not here and path.exists() and not path.is_file()  # reading a pipe would never end
            if path not in own and not is_special and (files := formats.files_of(path)):
                own.update(files if path is here else ())
                yield path, files


def _no_model_in(folder: str, formats: Formats) -> BadInput:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        return BadInput(f"{folder} cannot be read: {error.strerror}")
    if not names:
        return BadInput(f"{folder} is an empty folder")
    return BadInput(f"{folder} holds no model, only {_listing(names)}", f"tensorferry reads {formats.source_titles}")


def _listing(names: list[str]) -> str:
    return ", ".join(names[:_MOST_LISTED]) + ", ..." * (len(names) > _MOST_LISTED)
