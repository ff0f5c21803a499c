"""Writing an output whole or not at all."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tensorferry.errors import BadInput

_STAGE = ".tensorferry-"
_PARTS_OF_A_SAVED_MODEL = {
    "saved_model.pb", "saved_model.pbtxt", "fingerprint.pb", "variables", "assets", "assets.extra",
}  # fmt: skip


class Unpacked:
    """The temporary path of a model from an archive. `label` is the path into the archive, for messages."""

    __slots__ = ("path", "archive", "label")

    def __init__(self, path: Path, archive: Path | None, label: str) -> None:
        self.path, self.archive, self.label = path, archive, label

    def __fspath__(self) -> str:
        return str(self.path)


def check_destination(output: Path, *sources: object, folder: bool = False) -> None:
    """Refuse, before any work, an output that cannot be written or whose writing would destroy something."""
    real = output.resolve()
    read = [one for each in sources for one in (each if isinstance(each, list | tuple) else [each])]
    for source in (each.archive if isinstance(each, Unpacked) else each for each in read):
        if isinstance(source, str | os.PathLike) and os.path.exists(source) and real.exists():
            given = Path(source).resolve()
            home = given.parent if given.name in _PARTS_OF_A_SAVED_MODEL else given
            inside = home in real.parents and not _PARTS_OF_A_SAVED_MODEL.isdisjoint(real.relative_to(home).parts)
            if real.samefile(given) or real in given.parents or inside:
                raise BadInput(f"writing {str(output)!r} would overwrite the input", "choose another path with -o")
    if not real.parent.is_dir():
        raise BadInput(f"the folder of {str(output)!r} does not exist")
    if not os.access(real.parent, os.W_OK | os.X_OK) or (real.exists() and not os.access(real, os.W_OK)):
        raise BadInput(f"there is no permission to write {str(output)!r}")
    if real.exists() and not (real.is_dir() if folder else real.is_file()):
        raise BadInput(f"{str(output)!r} exists and is not a {'folder' if folder else 'regular file'}")
    if folder and real.exists() and _would_lose_files(real, sources):
        raise BadInput(f"{str(output)!r} holds files that would be lost", "choose a new or empty folder with -o")


def _would_lose_files(folder: Path, sources: Iterable[object]) -> bool:
    """Whether replacing the folder would delete anything but an earlier SavedModel.

    People keep their own files in `assets.extra`, so each file there must be a copy of one in the source.
    """
    if not _PARTS_OF_A_SAVED_MODEL.issuperset(os.listdir(folder)):
        return True
    homes = [Path(each) for each in sources if isinstance(each, str | os.PathLike)]
    for file in (folder / "assets.extra").rglob("*"):
        originals = ((home.parent if home.is_file() else home) / file.relative_to(folder) for home in homes)
        if file.is_file() and not any(each.is_file() and filecmp.cmp(file, each, False) for each in originals):
            return True
    return False


@contextmanager
def staged(output: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. If no error is raised, it and any files beside it are moved into place."""
    output = output.resolve()
    stage = output.with_name(f"{_STAGE}{os.urandom(6).hex()}")
    try:
        stage.mkdir(0o700)
        yield stage / output.name
        for name in sorted(os.listdir(stage), key=output.name.__eq__):  # the file that refers to the others goes last
            _move(stage / name, output.with_name(name))
    except OSError as error:
        raise BadInput(f"cannot write {output.name!r}: {error.strerror or error}") from error
    finally:
        _remove(stage)


def remove_stages(folders: Iterable[Path]) -> None:
    """Clear away what writers that were killed have left in these folders."""
    for folder in folders:
        for stage in folder.glob(_STAGE + "?" * 12):
            _remove(stage)


def _move(new: Path, old: Path) -> None:
    if old.exists():
        new.chmod(old.stat().st_mode & 0o777)  # what was private stays private
    if not (new.is_dir() and old.is_dir()):
        new.replace(old)
        return
    aside = old.rename(new.with_name(f"{new.name}.old"))
    try:
        new.rename(old)
    except BaseException:
        aside.rename(old)
        raise


def _remove(folder: Path) -> None:
    try:
        folder.rmdir()
    except OSError:
        import shutil  # slow to import, and needed only after a failure

        shutil.rmtree(folder, ignore_errors=True)
