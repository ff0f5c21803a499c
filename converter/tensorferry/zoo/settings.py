"""Options for single models, from a TOML file: a table for each name or pattern, with `convert`'s flags as keys."""

from __future__ import annotations

import json
import tomllib
from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from tensorferry import flags
from tensorferry.errors import BadInput, no_such
from tensorferry.formats import Formats, Option


def _texts(value: Any) -> list[str]:
    """A repeatable flag's values as they would be typed. A table stands for NAME=VALUE pairs."""
    if isinstance(value, dict):
        return [f"{name}={json.dumps(entry)}" for name, entry in value.items()]
    return [_typed(str)(text) for text in (value if isinstance(value, list) else [value])]


def _typed(*types: type) -> Callable[[Any], Any]:
    def checked(value: Any) -> Any:
        if type(value) not in types:
            kind = {str: "a string", bool: "true or false", int: "a whole number", float: "a number"}[types[0]]
            raise BadInput(f"{value!r} is not {kind}")
        if type(value) in (int, float) and not value >= 0:
            raise BadInput(f"{value!r} is not 0 or more")
        return value

    return checked


def _names(value: Any) -> list[str]:
    return flags.names(_texts(value))


def _of_a_target(option: Option, value: object) -> object:
    read = _texts if option.default == () else _typed(str if option.default is None else type(option.default))
    return option.checked(read(value))


# Each key, the parameter of `convert` that it sets, and how its value is read.
_Keys = dict[str, tuple[str, Callable[[Any], Any]]]
_KEYS: _Keys = {
    "input": ("inputs", lambda value: flags.input_shapes(text.replace('"?"', "?") for text in _texts(value))),
    "output": ("outputs", _texts),
    "fix": ("fix", lambda value: flags.fixed_values(_texts(value))),
    "range": ("ranges", lambda value: flags.ranges(_texts(value))),
    **{key: (key, _names) for key in ("tags", "disable", "enable")},
    **{key: (key, _typed(str)) for key in ("signature", "runtime", "data", "pixels")},
    "seed": ("seed", _typed(int)),
    **{key: (key, _typed(float, int)) for key in ("rtol", "atol")},
    **{key: (key, _typed(bool)) for key in ("verify", "skip")},
}
PARAMETERS = frozenset(parameter for parameter, _ in _KEYS.values()) - {"skip"}


def read_settings(path: Path, names: Collection[str], formats: Formats) -> dict[str, dict[str, Any]]:
    """The options of each model. Where several tables match a model, the later ones win."""
    keys = _KEYS | {each.flag[2:]: (each.name, partial(_of_a_target, each)) for each in formats.options.values()}
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read {str(path)!r} as UTF-8 TOML: {error}") from error
    settings: dict[str, dict[str, Any]] = {name: {} for name in names}
    for pattern, table in tables.items():
        try:
            if not isinstance(table, dict):
                raise BadInput("it stands outside any table", 'put options for all models under ["*"]')
            matching = [name for name in names if name == pattern or fnmatchcase(name, pattern)]
            if not matching:
                missing = no_such("model", pattern, names)
                raise BadInput(missing.reason, f'{missing.hint} (a name with a dot needs quotes: ["a.tflite"])')
            options = dict(_option(keys, key, value, path.absolute().parent) for key, value in table.items())
        except BadInput as error:
            raise BadInput(f"in {str(path)!r}, at {pattern!r}: {error.reason}", error.hint) from None
        for name in matching:
            settings[name] |= options
    return settings


def _option(keys: _Keys, key: str, value: Any, folder: Path) -> tuple[str, Any]:
    if key not in keys:
        raise no_such("option", key, keys)
    parameter, read = keys[key]
    return parameter, str(folder / read(value)) if key == "data" else read(value)
