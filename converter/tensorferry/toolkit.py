"""What one conversion works with: our own formats, rules and passes, those of its plugins, and what is turned off.

Our own are declared once and never change. All that differs from call to call is in a `Toolkit`, which is attached to
the module, so no conversion can change the next one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from tensorferry.formats import Format, Formats

if TYPE_CHECKING:
    from tensorferry.rewrite.passes import Pass
    from tensorferry.rewrite.patterns import Pattern
    from tensorferry.rewrite.rules import Rule, Rules


class Toolkit(NamedTuple):
    """`disabled` and `enabled` are the names that --disable and --enable give. The rest is what plugins declare."""

    disabled: frozenset[str] = frozenset()
    enabled: frozenset[str] = frozenset()
    rules: tuple[tuple[Rules, Rule], ...] = ()  # each with the table of ours that it adds to
    patterns: tuple[Pattern, ...] = ()
    passes: tuple[Pass[...], ...] = ()
    added_formats: tuple[Format, ...] = ()
    plugins: tuple[str, ...] = ()  # as they were named
    trust: bool = False  # code that a model carries may be run

    @property
    def formats(self) -> Formats:
        return Formats(self.added_formats)
