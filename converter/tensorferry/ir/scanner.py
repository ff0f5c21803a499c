"""The tokens of MLIR text, and errors that name a line and a column."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NoReturn, TypeVar

from tensorferry.errors import BadInput
from tensorferry.limits import MAX_NESTING

T = TypeVar("T")

WORD = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII)
INTEGER = re.compile(r"-?\d{1,30}", re.ASCII)
_SPACE = re.compile(r"\s*+(?://[^\r\n]*+\s*+)*+")
_STRING = re.compile(r'"((?:[^"\\\n]++|\\.)*+)"')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_BRACKET = re.compile(r'->|[<>]|"(?:[^"\\]++|\\.)*+"')


def _unescaped(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    return bytes([int(code, 16)]) if len(code) == 2 else {b"n": b"\n", b"t": b"\t"}.get(code, code)


class Scanner:
    """`position` is always at the start of a token."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.depth = 0
        self.move_to(0)

    def move_to(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        self.position = space.end() if space else position

    def fail(self, problem: str, position: int | None = None) -> NoReturn:
        position = self.position if position is None else position
        line, column = self.text.count("\n", 0, position) + 1, position - self.text.rfind("\n", 0, position)
        raise BadInput(f"line {line}, column {column}: {problem}")

    def expected(self, what: str) -> NoReturn:
        found = self.text[self.position : self.position + 20].partition("\n")[0]
        self.fail(f"expected {what}, but " + (f"found {found!r}" if found else "the text is cut short"))

    def at(self, token: str | tuple[str, ...]) -> bool:
        return self.text.startswith(token, self.position)

    def accept(self, token: str) -> bool:
        found = self.text.startswith(token, self.position)
        if found:
            self.move_to(self.position + len(token))
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.expected(repr(token))

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.position)
        if found:
            self.move_to(found.end())
        return found

    def take(self, pattern: re.Pattern[str], what: str) -> str:
        return (self.match(pattern) or self.expected(what))[0]

    def integer(self) -> int:
        return int(self.take(INTEGER, "an integer"))

    def string(self) -> str:
        text = (self.match(_STRING) or self.expected("a string"))[1]
        if "\\" not in text:
            return text
        return _ESCAPE.sub(_unescaped, text.encode(errors="surrogateescape")).decode(errors="surrogateescape")

    def name(self) -> str:
        return self.string() if self.at('"') else self.take(WORD, "a name")

    def bracketed(self) -> str:
        """The text between a `<` and its `>`, unread."""
        start, depth = self.position, 0
        for token in _BRACKET.finditer(self.text, start):
            depth += {"<": 1, ">": -1}.get(token[0], 0)
            if not depth:
                self.move_to(token.end())
                return self.text[start + 1 : token.start()]
        self.fail("this '<' is never closed")

    def nested(self, read: Callable[[], T]) -> T:
        self.depth += 1
        if self.depth > 2 * MAX_NESTING:
            self.fail("the nesting is past the limit")
        result = read()
        self.depth -= 1
        return result

    def listed(self, opening: str, read: Callable[[], T], closing: str) -> list[T]:
        """Items with commas between them."""
        self.expect(opening)
        items: list[T] = []
        while not self.accept(closing):
            if items and not self.accept(","):
                self.expected(f"',' or {closing!r}")
            items.append(self.nested(read))
        return items
