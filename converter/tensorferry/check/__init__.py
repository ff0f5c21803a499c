"""Running a model and its conversion on the same inputs, and finding the op at which they part."""

from __future__ import annotations

from tensorferry.formats import Formats
from tensorferry.opening import Model, identify
from tensorferry.runtimes.child import start


def warm_up(model: Model, target: str | None, formats: Formats, runtime: str | None) -> None:
    """Have the runtimes loaded while the model is read, and while the rest of the check is imported."""
    first = formats.runtime_of(identify(model, formats)[0].name, runtime)
    second = formats.runtime_of(target, runtime) if target else None
    if first and first is not second:
        start(first, is_plain=True)
    if second:
        start(second)
