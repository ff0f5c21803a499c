"""Users' own lowerings, patterns and passes. Importing a plugin is all it takes: what it declares registers itself."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import import_module

from tensorferry.errors import PLUGIN_MODULE, BadInput
from tensorferry.flags import listed

GROUP = "tensorferry.plugins"


def load_plugins(plugins: Iterable[str | os.PathLike[str]]) -> None:
    """Load the installed plugins, and these: each the path of a Python file or the name of a module."""
    _load_installed()
    for plugin in map(str, listed(plugins)):
        try:
            _run_file(os.path.realpath(plugin)) if plugin.endswith(".py") else import_module(plugin)
        except Exception as error:
            raise BadInput(f"the plugin {plugin!r} does not load: {type(error).__name__}: {error}") from error


@cache
def _run_file(path: str) -> None:
    from runpy import run_path

    run_path(path, run_name=PLUGIN_MODULE)


@cache
def _load_installed() -> None:
    if _any_installed():
        from importlib.metadata import entry_points

        for entry in entry_points(group=GROUP):
            try:
                entry.load()
            except Exception as error:
                raise BadInput(f"the plugin {entry.name!r} does not load: {type(error).__name__}: {error}") from error


def _any_installed() -> bool:
    """Asking `importlib.metadata` takes as long as a small conversion, so look first whether there is a reason to."""
    for folder in filter(os.path.isdir, sys.path):
        for name in os.listdir(folder):
            if name.endswith((".dist-info", ".egg-info")):
                with suppress(OSError), open(f"{folder}/{name}/entry_points.txt", "rb") as file:
                    if f"[{GROUP}]".encode() in file.read():
                        return True
    return False
