"""The regular expressions that can be matched by cutting strings: plain text, or one out of a list of characters."""

from __future__ import annotations

import re
import string
from typing import NamedTuple

_MOST_CHARACTERS = 256  # each takes some ten ops
_CONTROLS = {"a": "\a", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_NAMED = {
    r"\d": string.digits, r"\s": "\t\n\f\r ", r"\w": string.ascii_letters + string.digits + "_",
    "[:alnum:]": string.ascii_letters + string.digits, "[:alpha:]": string.ascii_letters, "[:blank:]": "\t ",
    "[:digit:]": string.digits, "[:lower:]": string.ascii_lowercase, "[:punct:]": string.punctuation,
    "[:space:]": string.whitespace, "[:upper:]": string.ascii_uppercase,
}  # fmt: skip
_ESCAPE = r"\\x[0-9A-Fa-f]{2}|\\[afnrtv]|\\[\x00-/:-@\[-`{-\x7f]"
_LITERAL = rf"{_ESCAPE}|[^\\.^$|?*+()\[\]{{}}]"
_IN_CLASS = rf"{_ESCAPE}|(?!\[:)[^\\\]]"
_MEMBER = re.compile(rf"(\\[dsw]|\[:[a-z]+:\])|({_IN_CLASS})(?:-({_IN_CLASS}))?")


class Choice(NamedTuple):
    """What a pattern matches: any one of `texts`, or with `repeats` a run of them."""

    texts: list[str]
    repeats: bool


def _character(written: str) -> str:
    if len(written) == 4:
        return chr(int(written[2:], 16))
    return _CONTROLS.get(written[1], written[1]) if len(written) == 2 else written


def _members(listed: str) -> str | None:
    """The characters of a class, which is given without its brackets. None if it is not supported."""
    members, at = "", 0
    while found := _MEMBER.match(listed, at):
        name, first, last = found.groups()
        if name and name not in _NAMED:
            return None
        codes = range(ord(_character(first)), ord(_character(last or first)) + 1) if first else ()
        members, at = members + _NAMED.get(name, "") + "".join(map(chr, codes[: _MOST_CHARACTERS + 1])), found.end()
        if len(set(members)) > _MOST_CHARACTERS:
            return None
    return members if at == len(listed) else None


def choice_of(pattern: str) -> Choice | None:
    """What an RE2 pattern matches, or None if it is not one of these simple forms."""
    if re.fullmatch(rf"(?:{_LITERAL})++", pattern):
        return Choice(["".join(map(_character, re.findall(_LITERAL, pattern)))], repeats=False)
    found = re.fullmatch(rf"(?:\[(?!\^)(.+)\]|(\\[dsw])|({_LITERAL}))(\+?)", pattern, re.DOTALL)
    if found is None:
        return None
    listed, name, single, plus = found.groups()
    members = _members(listed) if listed else _NAMED[name] if name else _character(single)
    return Choice(sorted(set(members)), bool(plus)) if members else None
