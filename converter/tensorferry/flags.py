"""The text that users write in options, on the command line or in a zoo's settings, as Python values."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from tensorferry.errors import BadInput

T = TypeVar("T")
PathLike = str | os.PathLike[str]


def names(texts: Iterable[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def listed(given: Any) -> list[Any]:
    """A list of names or paths. The Python API also takes a single one without the list."""
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def _by_name(flag: str, example: str, texts: Iterable[str], parse: Callable[[str], tuple[str, T]]) -> dict[str, T]:
    values: dict[str, T] = {}
    for text in texts:
        try:
            name, value = parse(text)
        except ValueError:
            name = ""
        if not name:
            raise BadInput(f"cannot read {flag} {text!r}", f"write it like {flag} '{example}'")
        if name in values:
            raise BadInput(f"{flag} names {name!r} twice")
        values[name] = value
    return values


def input_shapes(texts: Iterable[str]) -> dict[str, tuple[int | None, ...] | None]:
    """Parse --input. A name without a shape gives None, which keeps the model's own shape."""

    def size(text: str) -> int | None:
        if text.strip() in ("?", "-1", "None", "null"):
            return None
        if not text.strip().isdecimal():
            raise ValueError(text)
        return int(text)

    def parse(text: str) -> tuple[str, tuple[int | None, ...] | None]:
        if "=" not in text:
            return text, None
        name, _, shape = (part.strip() for part in text.rpartition("="))
        sizes = shape[1:-1] if shape[:1] + shape[-1:] in ("[]", "()") else shape or "none given"
        return name, tuple(map(size, sizes.strip().removesuffix(",").split(","))) if sizes.strip() else ()

    return _by_name("--input", "image=[1,224,224,3]", texts, parse)


def fixed_values(texts: Iterable[str]) -> dict[str, Any]:
    def parse(text: str) -> tuple[str, Any]:
        import json  # slow to import

        name, _, value = (part.strip() for part in text.partition("="))
        return name, json.loads(value if '"' in value else re.sub("True|False", lambda word: word[0].lower(), value))

    return _by_name("--fix", "is_training=false", texts, parse)


def ranges(texts: Iterable[str]) -> dict[str, tuple[float, float]]:
    def parse(text: str) -> tuple[str, tuple[float, float]]:
        name, _, bounds = text.rpartition("=")
        low, high = map(float, bounds.strip().strip("[]()").split(","))
        if not (math.isfinite(high - low) and low <= high):
            raise ValueError(text)
        return name.strip(), (low, high)

    return _by_name("--range", "image=0,255", texts, parse)
