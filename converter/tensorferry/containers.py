"""A model in an archive. It is unpacked once for a whole call, since the check opens the model again."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from tensorferry.errors import TensorferryError
from tensorferry.files import Unpacked
from tensorferry.foreign import ARCHIVE
from tensorferry.formats import Formats
from tensorferry.opening import located, mapped

P = ParamSpec("P")
R = TypeVar("R")


def takes_archives(function: Callable[P, R]) -> Callable[P, R]:
    """Let the model, which is the function's first parameter, be an archive or a path that leads into one."""
    name = function.__code__.co_varnames[0]

    @wraps(function)
    def unpacking(*arguments: P.args, **keywords: P.kwargs) -> R:
        call: Callable[..., R] = function
        if not arguments and name not in keywords:
            return call(**keywords)
        with unpacked(arguments[0] if arguments else keywords.pop(name)) as model:
            return call(model, *arguments[1:], **keywords)

    return unpacking


@contextmanager
def unpacked(model: Any) -> Iterator[Any]:
    """Yield the model inside an archive, or `model` itself if it is none. Errors never show the temporary path."""
    archive, inner = _split(Path(model)) if isinstance(model, str | os.PathLike) else (None, "")
    if not _is_archive(mapped(str(archive)) if archive else memoryview(model if isinstance(model, bytes) else b"")):
        yield model
        return
    from tempfile import TemporaryDirectory  # these two are slow to import

    from tensorferry.archives import unpack

    label = str(archive or "the archive")
    with TemporaryDirectory(prefix="tensorferry-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch, "content")
        if archive is None:
            Path(scratch, "archive").write_bytes(model)
        unpack(archive or Path(scratch, "archive"), folder, label)
        try:
            found = Path(_model_in(folder / inner))
            shown = found.parent if found.stem == "saved_model" else found
            yield Unpacked(found, archive, str(shown).replace(str(folder), label))
        except TensorferryError as error:
            error.reason, error.hint = (text.replace(str(folder), label) for text in (error.reason, error.hint))
            error.args = (
                error.reason,
                error.hint if isinstance(error.args[1], str) else error.args[1],
                *error.args[2:],
            )
            raise


def _split(path: Path) -> tuple[Path | None, str]:
    """The file that a path names or leads into, and the rest of the path."""
    for file in (path, *path.parents):
        if os.path.exists(file):
            inner = path.relative_to(file)
            return (file, str(inner)) if os.path.isfile(file) and ".." not in inner.parts else (None, "")
    return None, ""


def _is_archive(data: memoryview) -> bool:
    """Whether the file should be unpacked. A .keras file is a zip archive too, but is read as it is."""
    if not re.match(ARCHIVE, data[:512], re.DOTALL):
        return False
    return not any(source.recognises(data, None) for source in Formats().sources)


def _model_in(path: Path) -> str:
    """An archive's only file is the model, whatever it is called."""
    entries = list(path.iterdir()) if path.is_dir() else []
    return located(str(entries[0] if len(entries) == 1 and entries[0].is_file() else path), Formats())
