"""Ops on strings. The primitives are those that ONNX has, and all else is made of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Array, Element, Size, Symbol, TensorType, Value
from tensorferry.ir.types import boolean, i64, string
from tensorferry.ops.definition import core_op
from tensorferry.ops.elementwise import broadcast_shape
from tensorferry.ops.reductions import pairwise
from tensorferry.ops.selection import nonzero

WHITE_SPACE = " \t\n\v\f\r"


def text(words: str | bytes) -> Value:
    return core.scalar(words if isinstance(words, bytes) else words.encode(errors="surrogateescape"), string)


def _each(function: Callable[..., object], *arrays: Array) -> Any:
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def _strings(*operands: Value) -> None:
    if any(x.element.kind not in ("string", "opaque") for x in operands):
        raise Invalid("its operands must be strings")


@core_op
def join_text(x: Value, y: Value) -> TensorType:
    """Each string of `x` followed by that of `y`."""
    _strings(x, y)
    return TensorType(string, broadcast_shape(x, y))


@join_text.shortcut
def _join_nothing(x: Value, y: Value) -> Value | None:
    for own, other in (x, y), (y, x):
        if other.constant is not None and not other.rank and not other.constant.item():
            return own
    return None


@join_text.evaluation
def _join_text(x: Array, y: Array) -> Any:
    return _each(bytes.__add__, x, y)


@core_op
def change_case(x: Value, *, upper: bool) -> TensorType:
    """Only the letters of ASCII change."""
    _strings(x)
    return x.type


@change_case.evaluation
def _change_case(x: Array, *, upper: bool) -> Any:
    return _each(bytes.upper if upper else bytes.lower, x)


@core_op
def split_text(x: Value, *, separator: str, most: int = -1) -> list[TensorType]:
    """The pieces of each string of a vector, in a row that is filled up with empty ones, and their number.

    There are at most `most` cuts, unless that is negative. An empty string has no pieces.
    """
    _strings(x)
    return [TensorType(string, (*x.shape, Symbol())), TensorType(i64, x.shape)]


@split_text.evaluation
def _split_text(x: Array, *, separator: str, most: int) -> tuple[Array, Array]:
    rows: list[list[bytes]] = [each.split(separator.encode(), most) if each else [] for each in x]
    pieces = np.full((len(rows), max(map(len, rows), default=0)), b"", object)
    for row, own in zip(pieces, rows):
        row[: len(own)] = own
    return pieces, np.array(list(map(len, rows)), np.int64)


@core_op
def matches_fully(x: Value, *, pattern: str) -> TensorType:
    """Whether each string is matched by a regular expression of RE2, which Python cannot stand in for."""
    _strings(x)
    return x.type.with_element(boolean)


@core_op
def parse_number(x: Value, *, to: Element) -> TensorType:
    _strings(x)
    return x.type.with_element(to)


@parse_number.evaluation
def _parse_number(x: Array, *, to: Element) -> Any:
    try:
        return np.asarray(_each(float if to.is_float else int, x)).astype(to.dtype)
    except (ValueError, OverflowError):
        raise Unsupported("one of its strings is not a plain number") from None


@core_op
def format_integer(x: Value) -> TensorType:
    return x.type.with_element(string)


@format_integer.evaluation
def _format_integer(x: Array) -> Any:
    return _each(lambda number: b"%d" % number, x)


def is_empty(x: Value) -> Value:
    return core.equal(x, text(""))


def joined_along(x: Value, separator: str = "") -> Value:
    """The strings along the first axis as one."""
    if separator:
        is_later = core.unsqueeze(core.greater(core.iota(x.shape[:1]), 0), axes=tuple(range(1, x.rank)))
        x = join_text(core.select(is_later, text(separator), text("")), x)
    if not isinstance(x.shape[0], int) or not x.shape[0]:
        x = core.pad_axis(x, 0, 0, 1, b"")
    return core.reshape(pairwise([x], lambda a, b: [join_text(a, b)])[0], x.shape[1:])


class Pieces(NamedTuple):
    """What `size` strings were cut into, in order, with the position of the string that each piece is from."""

    texts: Value
    owners: Value
    size: Size

    @staticmethod
    def whole(x: Value) -> Pieces:
        return Pieces(x, core.iota(x.shape, element=i64), x.shape[0])

    def picked(self, texts: Value, kept: Value) -> Pieces:
        """The new pieces where `kept` is true. `texts` has one row of new pieces for each present piece."""
        places = nonzero(kept)
        rows = core.squeeze(core.narrow(places, 1, 0, 1), axes=(1,))
        return Pieces(core.gather_nd(texts, places), core.gather(self.owners, rows, axis=0), self.size)

    def cut(self, separator: str, most: int = -1) -> tuple[Value, Value, Value]:
        """Split each piece. Return the padded rows, a mask of real pieces, and a mask of those before a separator."""
        texts, counts = split_text(self.texts, separator=separator, most=most)
        texts = core.pad_axis(texts, 1, 0, 1, b"")
        columns = core.iota(texts.shape[1:], element=i64)
        last = core.unsqueeze(core.maximum(core.sub(counts, 1), 0), axes=(1,))
        return texts, core.less_equal(columns, last), core.less(columns, last)

    def without(self, separators: Sequence[str]) -> Pieces:
        """Cut at each of these, and drop the pieces that are empty."""
        pieces = self
        for separator in separators:
            texts, _ = split_text(pieces.texts, separator=separator)
            pieces = pieces.picked(texts, core.logical_not(is_empty(texts)))
        return pieces

    def lengths(self) -> Value:
        """How many pieces each string has."""
        ones = core.full(self.owners.shape, 1, like=i64)
        return core.scatter(core.full([self.size], 0, like=i64), self.owners, ones, combine="add")

    def joined(self) -> Value:
        lengths = self.lengths()
        (longest,) = core.entries(core.reduce_max(core.pad_axis(lengths, 0, 1, 0), axes=(0,)))
        steps = core.unsqueeze(core.iota([longest], element=i64), axes=(1,))
        positions = core.add(steps, core.sub(core.cumsum(lengths, axis=0), lengths))
        positions = core.select(core.less(steps, lengths), positions, core.size_value(self.texts.shape[0]))
        return joined_along(core.gather(core.pad_axis(self.texts, 0, 0, 1, b""), positions, axis=0))


def cut_at(x: Value, marks: Mapping[str, str], most: int = -1) -> tuple[Pieces, Value]:
    """Cut the strings of a vector at each key, and give for each piece the value of the key that ends it, if any."""
    pieces, after = Pieces.whole(x), core.broadcast_to(text(""), x.shape)
    for separator, mark in marks.items():
        texts, is_real, is_followed = pieces.cut(separator, most)
        marked = core.select(is_followed, text(mark), core.unsqueeze(after, axes=(1,)))
        pieces, after = pieces.picked(texts, is_real), pieces.picked(marked, is_real).texts
    return pieces, after


def replaced(x: Value, rewrites: Mapping[str, str], *, most: int = -1, merges_runs: bool = False) -> Value:
    """Put its value in the place of each key, in the strings of a vector. The keys must not overlap."""
    if most < 0 and not any(rewrites.values()):
        return Pieces.whole(x).without(list(rewrites)).joined()
    pieces, after = cut_at(x, rewrites, most)
    if merges_runs:  # an empty piece between two matches shows that they are one run
        only_match = core.logical_and(is_empty(pieces.texts), core.logical_not(is_empty(after)))
        goes_on = core.narrow(core.pad_axis(only_match, 0, 0, 1, False), 0, 1, after.shape[0])
        after = core.select(goes_on, text(""), after)
    return pieces._replace(texts=join_text(pieces.texts, after)).joined()
