"""Ops on text, as far as the few string ops of ONNX can match them exactly."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import reduce

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Element, Value
from tensorferry.ir.types import boolean, i64
from tensorferry.lowering.table import lowers
from tensorferry.ops import strings
from tensorferry.ops.strings import WHITE_SPACE, Pieces, is_empty, join_text, text
from tensorferry.rewrite.translator import source_op
from tensorferry_importers.shared.draws import ONLY_ONNX
from tensorferry_importers.shared.rows import lengths_of, longest, places, splits_of
from tensorferry_importers.tensorflow.lowerings._regex import choice_of

_SIMPLE_PATTERNS = "plain text, or one of a list of characters such as [a-f.,] or \\s+"


def _words(operand: Value, what: str) -> str:
    array = core.constant(operand, what)
    if array.size != 1 or not isinstance(words := array.item(), bytes):
        raise Invalid(f"{what} must be one string")
    return words.decode(errors="surrogateescape")


def _as_vector(function: Callable[[Value], Value], x: Value) -> Value:
    return core.reshape(function(core.merged(x, 0, x.rank)), x.shape)


@lowers("tf.StringLower", "tf.StringUpper", limits=f"{ONLY_ONNX}, and without an encoding")
def change_case(x: Value) -> Value:
    return strings.change_case(x, upper=source_op().kind == "StringUpper")


@lowers("tf.StringJoin", limits=ONLY_ONNX)
def join(*parts: Value, separator: str) -> Value:
    return reduce(lambda head, part: join_text(join_text(head, text(separator)), part), parts)


@lowers("tf.ReduceJoin", limits=f"{ONLY_ONNX}; its axes must be constants")
def reduce_join(x: Value, axes: Value, *, keep_dims: bool, separator: str) -> Value:
    """The axis that is named first is joined first."""
    joined = [core.axis_of(axis, x.rank) for axis in core.integers(axes, "its axes")]
    kept = [axis for axis in range(x.rank) if axis not in joined]
    lines = core.merged(core.transpose(x, order=(*joined[::-1], *kept)), 0, len(joined))
    result = strings.joined_along(lines, separator)
    return core.unsqueeze(result, axes=tuple(sorted(joined))) if keep_dims else result


@lowers("tf.StringToNumber", limits=ONLY_ONNX)
def to_number(x: Value, *, out_type: Element) -> Value:
    return strings.parse_number(x, to=out_type)


@lowers("tf.AsString", limits=f"{ONLY_ONNX}; integers and bools, in the default format")
def as_string(x: Value) -> Value:
    if x.element is boolean:
        return core.select(x, text("true"), text("false"))
    if x.element.kind != "string" and not x.element.is_integer:
        raise Unsupported("it writes floats as text, and no target defines how many digits those get")
    return strings.format_integer(x) if x.element.is_integer else x


@lowers(
    "tf.StringToHashBucket", "tf.StringToHashBucketFast", "tf.StringToHashBucketStrong", limits="only for one bucket"
)
def hash_bucket(x: Value, *, num_buckets: int) -> Value:
    if num_buckets != 1:
        hint = "export the model with one bucket for unknown words, or start it at the numbers with --input"
        raise Unsupported(f"it hashes strings into {num_buckets} buckets, and no target has the hash function", hint)
    return core.full(core.shape_of(x), 0, like=i64)


@lowers("tf.StaticRegexFullMatch", "tf.RegexFullMatch", limits=f"{ONLY_ONNX}; the pattern must be a constant")
def full_match(x: Value, given: Value | None = None, *, pattern: str = "") -> Value:
    return strings.matches_fully(x, pattern=pattern if given is None else _words(given, "its pattern"))


@lowers("tf.StaticRegexReplace", limits=f"{ONLY_ONNX}; the pattern must be {_SIMPLE_PATTERNS}")
def static_replace(x: Value, *, pattern: str, rewrite: str, replace_global: bool) -> Value:
    """In `rewrite`, \\0 stands for what was matched."""
    choice, escapes = choice_of(pattern), set(re.findall(r"\\(.?)", rewrite, re.DOTALL))
    is_single = choice and len(choice.texts) == 1 and not choice.repeats
    if choice is None or not (replace_global or is_single) or escapes - ({"\\"} if choice.repeats else {"\\", "0"}):
        raise Unsupported(
            f"no target can replace {pattern!r} by {rewrite!r}. What converts is {_SIMPLE_PATTERNS}",
            "clean the text before the model, and start the model after this op with --input",
        )

    def rewritten(match: str) -> str:
        return re.sub(r"\\(.)", lambda escape: match if escape[1] == "0" else "\\", rewrite)

    rewrites, most = {each: rewritten(each) for each in choice.texts}, -1 if replace_global else 1
    return _as_vector(lambda flat: strings.replaced(flat, rewrites, most=most, merges_runs=choice.repeats), x)


@lowers("tf.RegexReplace", limits="as StaticRegexReplace, with constants")
def replace(x: Value, pattern: Value, rewrite: Value, *, replace_global: bool) -> Value:
    wanted, new = _words(pattern, "its pattern"), _words(rewrite, "its replacement")
    return static_replace(x, pattern=wanted, rewrite=new, replace_global=replace_global)


def _stripped(x: Value) -> Value:
    """White space stays where its string has text both before and after it."""
    pieces, after = strings.cut_at(x, {space: space for space in WHITE_SPACE})
    has_text = core.cast(core.logical_not(is_empty(pieces.texts)), to=i64)
    so_far = core.cumsum(has_text, axis=0)
    ends = core.gather(core.pad_axis(so_far, 0, 1, 0), splits_of(pieces.lengths()), axis=0)
    before, whole = (core.gather(ends, core.add(pieces.owners, step), axis=0) for step in (0, 1))
    inner = core.logical_and(core.greater(so_far, before), core.less(so_far, whole))
    return pieces._replace(texts=join_text(pieces.texts, core.select(inner, after, text("")))).joined()


@lowers("tf.StringStrip", limits=ONLY_ONNX)
def strip(x: Value) -> Value:
    return _as_vector(_stripped, x)


def _sparse(pieces: Pieces) -> list[Value]:
    lengths = pieces.lengths()
    starts = core.gather(splits_of(lengths), pieces.owners, axis=0)
    columns = core.sub(core.iota(pieces.owners.shape, element=i64), starts)
    shape = core.stack([core.size_value(pieces.size), longest(lengths)], 0)
    return [core.stack([pieces.owners, columns], 1), pieces.texts, shape]


@lowers("tf.StringSplitV2", limits=f"{ONLY_ONNX}; a constant separator, and no maxsplit at white space")
def split(x: Value, separator: Value, *, maxsplit: int) -> list[Value]:
    """With no separator it cuts at runs of white space."""
    x, words = core.with_rank(x, 1), _words(separator, "its separator")
    if words:
        return _sparse(strings.cut_at(x, {words: ""}, maxsplit or -1)[0])
    if maxsplit > 0:
        raise Unsupported("maxsplit is not supported when it splits at white space")
    return _sparse(Pieces.whole(x).without(WHITE_SPACE))


@lowers("tf.StringSplit", limits=f"{ONLY_ONNX}; constant separators of ASCII")
def split_at_any(x: Value, separators: Value, *, skip_empty: bool) -> list[Value]:
    x, words = core.with_rank(x, 1), _words(separators, "its separators")
    if not words or not words.isascii():
        raise Unsupported("its separators are empty or not ASCII, so it may cut a character into single bytes")
    if skip_empty:
        return _sparse(Pieces.whole(x).without(sorted(set(words))))
    pieces, _ = strings.cut_at(x, dict.fromkeys(words, ""))
    return _sparse(pieces.picked(pieces.texts, core.logical_not(core.gather(is_empty(x), pieces.owners, axis=0))))


@lowers("tf.StringNGrams", limits=ONLY_ONNX)
def n_grams(
    words: Value,
    splits: Value,
    *,
    separator: str,
    ngram_widths: Sequence[int],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
    **ignored: object,
) -> list[Value]:
    """Each row has its n-grams of the first width, then those of the second, and so on.

    `counts` has a column for each width. One more column counts the single n-gram that `preserve_short_sequences` makes
    of a row that is too short for every width.
    """
    if min(ngram_widths, default=0) < 1:
        raise Unsupported("it has no widths, or one that is not positive")
    words, bounds = core.with_rank(words, 1), core.cast(core.with_rank(splits, 1), to=i64)
    lengths, total = core.unsqueeze(lengths_of(bounds), axes=(1,)), core.size_value(words.shape[0])
    pads = [width - 1 if pad_width < 0 else min(pad_width, width - 1) for width in ngram_widths]
    surplus = core.const([2 * pad - width + 1 for pad, width in zip(pads, ngram_widths)], i64)
    counts = core.mul(core.maximum(core.add(lengths, surplus), 0), core.minimum(total, 1))
    is_short = core.logical_and(core.equal(core.reduce_sum(counts, axes=(1,), keep=True), 0), core.greater(lengths, 0))
    shorts = core.mul(core.cast(is_short, to=i64), int(preserve_short_sequences))
    counts, kinds = core.concat(counts, shorts, axis=1), len(pads) + 1
    cells, numbers = places(splits_of(core.merged(counts, 0, 2)))
    rows, kind = core.div(cells, kinds), core.remainder(cells, kinds)

    length, start = (core.gather(each, rows, axis=0) for each in (lengths_of(bounds), bounds))
    first = core.sub(numbers, core.gather(core.const([*pads, max(pad_width, 0)], i64), kind, axis=0))
    width = core.gather(core.const([*ngram_widths, 0], i64), kind, axis=0)
    width = core.select(core.equal(width, 0), core.add(length, 2 * max(pad_width, 0)), width)
    steps = core.unsqueeze(core.iota([max(ngram_widths)], element=i64), axes=(1,))
    at = core.add(steps, first)
    positions = core.select(core.less(at, length), core.add(at, start), core.add(total, 1))
    positions = core.select(core.less(at, 0), total, positions)
    pool = core.concat(words, core.stack([text(left_pad), text(right_pad)], 0), axis=0)
    parts = join_text(
        core.select(core.greater(steps, 0), text(separator), text("")), core.gather(pool, positions, axis=0)
    )
    grams = strings.joined_along(core.select(core.less(steps, width), parts, text("")))
    return [grams, core.cast(splits_of(core.reduce_sum(counts, axes=(1,))), to=splits.element)]
