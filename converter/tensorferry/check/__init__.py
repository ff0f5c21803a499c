"""Running a model and its conversion on the same inputs, and finding the op at which they part."""

from __future__ import annotations

from tensorferry.formats import Formats
from tensorferry.opening import Model, identify
from tensorferry.runtimes.child import start


def warm_up(model: Model, target: str | None, formats: Formats, runtime: str | None) -> None:
    """Have the runtimes loaded while the model is read, and while the rest of the check is imported."""
    for format, is_plain in (identify(model, formats)[0].name, True), (target, False):
        if found := format and formats.runtime_of(format, runtime):
            start(found, is_plain)
