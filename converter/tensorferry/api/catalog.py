"""Everything that has a name for --disable, --enable and `opt`."""

from __future__ import annotations

from collections.abc import Iterable
from inspect import cleandoc
from textwrap import dedent
from typing import Any, NamedTuple

from tensorferry.errors import BadInput, no_such
from tensorferry.lowering.table import lowers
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

    def lines(self) -> list[str]:
        """Its help, which is Markdown, so that the docs page is the same text."""
        options = ", ".join(f"`{name}` (default `{value}`)" for name, value in self.options.items())
        paragraphs = [
            f"### {self.name}",
            self.summary,
            self.description,
            "" if self.by_default else f"`convert` runs it only with `--enable {self.name}`.",
            options and f"Options: {options}.",
            f"Before:\n\n```mlir\n{self.before}\n```",
            f"After:\n\n```mlir\n{self.after}\n```",
        ]
        return "\n\n".join(filter(None, paragraphs)).splitlines()


class PatternEntry(NamedTuple):
    name: str
    roots: tuple[str, ...]
    summary: str

    def lines(self) -> list[str]:
        return [f"{self.name} rewrites {', '.join(self.roots)}. {self.summary}".strip()]


class Catalog(NamedTuple):
    passes: list[PassEntry]
    patterns: list[PatternEntry]
    lowerings: list[PatternEntry]

    def lines(self) -> list[str]:
        return [
            "Passes",
            *(f"  {each.name:31} {each.summary}" for each in self.passes),
            "",
            "Patterns",
            *(f"  {each.name:31} {each.summary}" for each in self.patterns),
            "",
            "Lowerings",
            *(f"  {each.name:39} {each.roots[0]}{each.summary and ': '}{each.summary}" for each in self.lowerings),
        ]

    def entry(self, name: str) -> PassEntry | PatternEntry:
        entries: dict[str, PassEntry | PatternEntry] = {each.name: each for each in (*self.patterns, *self.lowerings)}
        entries |= {each.name: each for each in self.passes}
        if name not in entries:
            raise no_such("pass or pattern", name, entries)
        return entries[name]


def _doc(function: Any) -> tuple[str, str]:
    summary, _, description = cleandoc(function.__doc__ or "").partition("\n\n")
    return " ".join(summary.split()), description


def load_all() -> None:
    import_all("tensorferry.ops")
    for package in (
        "tensorferry.passes",
        "tensorferry.lowering",
        "tensorferry.graph",
        "tensorferry_importers",
        "tensorferry_exporters",
    ):
        import_all(package, deep=True)


def catalog() -> Catalog:
    load_all()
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
    known = catalog()
    for name in disable:
        known.entry(name)
        if name in PASSES and PASSES[name].needed:
            raise BadInput(f"the pass {name} cannot be turned off: the passes after it depend on it")
    for name in enable:
        if name not in PASSES:
            raise no_such("pass", name, PASSES)
