"""Everything that has a name for --disable, --enable and `opt`."""

from __future__ import annotations

from collections.abc import Iterable
from inspect import cleandoc
from textwrap import dedent
from typing import Any, NamedTuple

from tensorferry.errors import BadInput, no_such
from tensorferry.rewrite.passes import PASSES, import_all
from tensorferry.rewrite.patterns import PATTERNS


class PassEntry(NamedTuple):
    name: str
    summary: str
    description: str
    options: dict[str, Any]
    by_default: bool
    before: str
    after: str


class PatternEntry(NamedTuple):
    name: str
    roots: tuple[str, ...]
    summary: str


class Catalog(NamedTuple):
    passes: list[PassEntry]
    patterns: list[PatternEntry]
    lowerings: list[PatternEntry]


def _doc(function: Any) -> tuple[str, str]:
    summary, _, description = cleandoc(function.__doc__ or "").partition("\n\n")
    return " ".join(summary.split()), description


def catalog() -> Catalog:
    import_all("tensorferry.passes", deep=True)
    from tensorferry.passes.lower.table import lowers

    passes = [
        PassEntry(
            name, *_doc(each.run), each.options, each.by_default, *(dedent(text).strip() for text in each.example)
        )
        for name, each in sorted(PASSES.items())
    ]
    patterns = [
        PatternEntry(
            name, tuple(dict.fromkeys(kind for root in each.roots for kind in root.kinds)), _doc(each.rewrite)[0]
        )
        for name, each in sorted(PATTERNS.items())
    ]
    lowerings = [
        PatternEntry(rules[0].name, (root,), rules[-1].limits) for root, rules in sorted(lowers.by_root.items())
    ]
    return Catalog(passes, patterns, lowerings)


def check_names(disable: Iterable[str], enable: Iterable[str]) -> None:
    names = [entry.name for entries in catalog() for entry in entries]
    for name in disable:
        if name not in names:
            raise no_such("pass or pattern", name, names)
        if name in PASSES and PASSES[name].needed:
            raise BadInput(f"the pass {name} cannot be turned off: no model converts without it")
    for name in enable:
        if name not in PASSES:
            raise no_such("pass", name, PASSES)
