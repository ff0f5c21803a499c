"""What a plugin imports, beside `tensorferry.ops` to build with and `tensorferry.ir` for the types."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from tensorferry.errors import Unsupported
from tensorferry.formats import Format, Option, Runtime, Source, Target
from tensorferry.loading import declare
from tensorferry.lowering import table
from tensorferry.passes.quantized.table import kernels
from tensorferry.pipeline import to_core
from tensorferry.rewrite import builders, constraints, passes, patterns
from tensorferry.rewrite.patterns import Capture, Match
from tensorferry.rewrite.translator import result_type, source_op
from tensorferry.toolkit import Toolkit

__all__ = [
    "Capture", "Match", "Option", "Runtime", "Source", "Target", "Unsupported", "add_format", "builders", "constraints",
    "graph_pass", "kernels", "lowers", "pattern", "result_type", "source_op", "to_core",
]  # fmt: skip

P = ParamSpec("P")
F = TypeVar("F")
T = TypeVar("T")


def _for_plugins(
    decorator: Callable[P, Callable[[F], T]], holding: Callable[[T], Toolkit]
) -> Callable[P, Callable[[F], T]]:
    """Wrap a decorator so that what it makes is registered with the conversion that loads the plugin."""

    @wraps(decorator)
    def configured(*arguments: P.args, **options: P.kwargs) -> Callable[[F], T]:
        def decorate(function: F) -> T:
            made = decorator(*arguments, **options)(function)
            declare(holding(made))
            return made

        return decorate

    return configured


lowers = table.lowers.for_plugins()
pattern = _for_plugins(patterns.pattern, lambda made: Toolkit(patterns=(made,)))
graph_pass = _for_plugins(passes.graph_pass, lambda made: Toolkit(passes=(made,)))


def add_format(record: Format) -> None:
    """Add a `Source`, a `Target` or a `Runtime` to every command."""
    declare(Toolkit(added_formats=(record,)))
