"""What the user may say about the check."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from tensorferry.errors import no_such
from tensorferry.flags import PathLike
from tensorferry.toolkit import Toolkit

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
    report: PathLike | None = None
    toolkit: Toolkit = Toolkit()
    settings: Mapping[str, Any] = {}  # the target's options that the model was converted with
    pixels: str | None = None

    def runtime_of(self, format: str) -> str | None:
        if self.runtime is not None and self.runtime not in TOSA_RUNTIMES:
            raise no_such("runtime", self.runtime, TOSA_RUNTIMES)
        own = self.toolkit.formats.runtime_of(format)
        return self.runtime or own if own in TOSA_RUNTIMES else own
