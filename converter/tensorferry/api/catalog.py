"""Everything that has a name for --disable, --enable and `opt`."""

from __future__ import annotations

from types import ModuleType
from typing import Any, NamedTuple

from tensorferry.errors import BadInput, no_such
from tensorferry.formats import PACKAGES
from tensorferry.lowering.table import lowers
from tensorferry.rewrite.passes import Pass, declared_in, import_all
from tensorferry.rewrite.patterns import Pattern
from tensorferry.toolkit import Toolkit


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


def _unindented(text: str) -> str:
    from inspect import cleandoc  # slow to import

    return cleandoc(text)


def _doc(function: object) -> tuple[str, str]:
    summary, _, description = _unindented(function.__doc__ or "").partition("\n\n")
    return " ".join(summary.split()), description


def _all_modules() -> list[ModuleType]:
    packages = ("tensorferry.ops", "tensorferry.passes", "tensorferry.lowering", "tensorferry.graph", *PACKAGES)
    return [module for package in packages for module in import_all(package, deep=True)]


def passes_of(toolkit: Toolkit) -> dict[str, Pass[...]]:
    return {each.name: each for each in (*declared_in(_all_modules(), Pass), *toolkit.passes)}


def catalog(toolkit: Toolkit) -> Catalog:
    passes = [
        PassEntry(name, *_doc(each.run), each.options, each.by_default, *map(_unindented, each.example))
        for name, each in sorted(passes_of(toolkit).items())
    ]
    declared = {each.name: each for each in (*declared_in(_all_modules(), Pattern), *toolkit.patterns)}
    patterns = [PatternEntry(name, each.root_kinds, _doc(each.rewrite)[0]) for name, each in sorted(declared.items())]
    roots = lowers.by_root.keys() | {rule.root for table, rule in toolkit.rules if table is lowers}
    rules = (lowers.for_op(root, toolkit) for root in sorted(roots))
    return Catalog(passes, patterns, [PatternEntry(each[0].name, (each[0].root,), each[-1].limits) for each in rules])


def check_names(toolkit: Toolkit) -> None:
    """Refuse any name in --disable or --enable that would have no effect."""
    known, passes = catalog(toolkit), passes_of(toolkit)
    for name in sorted(toolkit.disabled):
        known.entry(name)
        if name in passes and passes[name].needed:
            raise BadInput(f"the pass {name} cannot be turned off: the passes after it depend on it")
    if unknown := toolkit.enabled - passes.keys():
        raise no_such("pass", min(unknown), passes)
