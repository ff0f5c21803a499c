"""Finding the models under some folders."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tensorferry.errors import BadInput
from tensorferry.formats import Formats
from tensorferry.opening import models_under


class Found(NamedTuple):
    """`files` are all whose content is part of the model."""

    path: Path
    files: list[Path]

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files)


def find_models(roots: Sequence[Path], output: Path, formats: Formats) -> dict[str, Found]:
    """The models, each named by its path below its root. A name that clashes, even only in case, gets a number."""
    models: dict[str, Found] = {}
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
        for path, files in (
            models_under(root, seen, formats) if root.is_dir() else [Found(root, formats.files_of(root) or [root])]
        ):
            parts = path.relative_to(root).parts
            name = wanted = "/".join((own_name, *parts) if len(roots) > 1 or not parts else parts)
            copies = 1
            while name.casefold() in taken:
                name = f"{wanted}-{(copies := copies + 1)}"
            taken.add(name.casefold())
            models[name] = Found(path.absolute(), [file.absolute() for file in files if file.is_file()])
    if not models:
        raise BadInput(f"there is no model under {', '.join(repr(str(root)) for root in roots)}")
    return models
