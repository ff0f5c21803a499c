"""What the user may say about the check."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

TOSA_RUNTIMES = ("builtin", "reference", "iree")


class CheckOptions(NamedTuple):
    """`data` is a path, or arrays: one, a mapping by input name, or a list of such samples."""

    data: Any = None
    ranges: Mapping[str, tuple[float, float]] = {}
    runtime: str | None = None
    rtol: float | None = None
    atol: float | None = None
    seed: int = 0
    trust: bool = False
    report: str | os.PathLike[str] | None = None
