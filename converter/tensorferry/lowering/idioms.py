"""The patterns that a source dialect brings with it."""

from __future__ import annotations

from tensorferry.ir import Module
from tensorferry.lowering.walk import Idioms
from tensorferry.passes.dead_code import is_pure
from tensorferry.rewrite.driver import apply_patterns
from tensorferry.rewrite.patterns import patterns_in


def recognise_idioms(module: Module) -> None:
    """Make one core op of each function that the module's source had to write in small ops."""
    for name in dict.fromkeys(module.attached(Idioms).modules):
        apply_patterns(module, patterns_in(name), is_pure)
