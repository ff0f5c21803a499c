"""Convert TensorFlow models, and check the result by running both versions.

Each command is a function of the same name here. A name is imported when it is first used, so that a conversion pays
only for what it needs.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tensorferry.errors import BadInput, CannotConvert, CannotRun, Mismatch, TensorferryError, Unsupported

if TYPE_CHECKING:
    from tensorferry.api.batch import batch
    from tensorferry.api.convert import convert
    from tensorferry.api.inspect import inspect
    from tensorferry.api.opt import opt
    from tensorferry.api.quantize import quantize
    from tensorferry.api.run import run
    from tensorferry.api.verify import verify

__version__ = "0.2.0"
__all__ = [
    "BadInput", "CannotConvert", "CannotRun", "Mismatch", "TensorferryError", "Unsupported",
    "batch", "convert", "inspect", "opt", "quantize", "run", "verify",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api.{name}"), name)
