"""What the user may say about the check. Nothing else of a conversion reaches it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorferry.errors import CannotRun
from tensorferry.flags import PathLike, listed
from tensorferry.formats import QUANTIZED, Runtime
from tensorferry.progress import Progress
from tensorferry.toolkit import Toolkit


class CheckOptions(NamedTuple):
    """The keywords of `verify`."""

    toolkit: Toolkit = Toolkit()
    data: Any = None
    pixels: str | None = None
    ranges: Mapping[str, tuple[float, float]] = {}
    runtime: str | None = None
    rtol: float | None = None
    atol: float | None = None
    seed: int = 0
    trust: bool = False
    report: PathLike | None = None
    reproducer: PathLike | None = None
    progress: Progress | None = None
    channels_first: Sequence[str] = ()
    is_exact: bool = False  # --quantized exact

    def with_flags(self, flags: Mapping[str, object]) -> CheckOptions:
        """With what the user says of the converted model, in the two flags that `convert` and `verify` share."""
        is_exact = QUANTIZED.checked(flags.get(QUANTIZED.name) or QUANTIZED.default) == "exact"
        return self._replace(channels_first=listed(flags.get("channels_first") or ()), is_exact=is_exact)

    def runtime_of(self, format: str) -> Runtime:
        if (runtime := self.toolkit.formats.runtime_of(format, self.runtime)) is None:
            raise CannotRun(f"the format {format!r} has no runtime", "add --no-verify")
        return runtime
