"""The least and the greatest value that an integer tensor can hold, which decides whether int64 may become int32.

The low 32 bits of a sum, a product or a moved entry follow from those of the operands, and an index that is in range
has no others. Every other use of a 64-bit integer needs the proof that it fits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from tensorferry.ir import Block, Op, Value
from tensorferry.ir.attributes import stored
from tensorferry.ir.types import i32
from tensorferry.ops.control import IF

Range: TypeAlias = tuple[int, int]

INT32 = i32.bounds
NARROWED = (-INT32[1], INT32[1])  # what the user is asked to keep an int64 input within
_ANY = (-(1 << 64), 1 << 64)

_MOVES = "assume_shape broadcast_to gather gather_nd mirror_pad reshape reverse slice split tile transpose"
_WRAPS = "add bitwise_and bitwise_not bitwise_or bitwise_xor concat if mul neg pad reduce_sum select shift_left sub"
NEED_ONLY_LOW_BITS = frozenset(f"core.{kind}" for kind in f"{_MOVES} {_WRAPS} cast scatter while write_state".split())


def hull(*ranges: Range) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _within(inner: Range, outer: Range) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _magnitude(x: Range) -> int:
    return max(-x[0], x[1])


def _product(x: Range, y: Range) -> Range:
    corners = [a * b for a in x for b in y]
    return min(corners), max(corners)


def _quotient(x: Range, y: Range) -> Range:
    if y[0] <= 0:
        return -_magnitude(x), _magnitude(x)
    return min(x[0] // y[0], 0), max(x[1] // y[0], 0)


def _remainder(x: Range, y: Range) -> Range:
    most = max(_magnitude(y) - 1, 0)
    return max(min(x[0], 0), -most), min(max(x[1], 0), most)


def _bits(x: Range, y: Range) -> Range:
    size = 1 << max(max(~low, high).bit_length() for low, high in (x, y))
    return -size if min(x[0], y[0]) < 0 else 0, size - 1


def _masked(x: Range, y: Range) -> Range:
    masks = [high for low, high in (x, y) if low >= 0]
    return (0, min(masks)) if masks else _bits(x, y)


def _terms(op: Op) -> int:
    """How many entries a reduction or a running sum combines."""
    return math.prod(op.operands[0].static_shape[axis] for axis in op.attrs.get("axes") or [op.attrs["axis"]])


def _clamped(op: Op, x: Range) -> Range:
    low, high = (int(min(max(end, op.attrs["low"]), op.attrs["high"])) for end in x)
    return low, high


def _rescaled(op: Op, x: Range) -> Range:
    zero_in, zero_out = op.attrs["zero_points"]
    most = max(
        _magnitude((x[0] - zero_in, x[1] - zero_in)) * m >> s
        for m, s in zip(op.attrs["multipliers"], op.attrs["shifts"])
    )
    return zero_out - most - 1, zero_out + most + 1


def _scattered(op: Op, x: Range, indices: Range, updates: Range) -> Range:
    if op.attrs["combine"] == "add":
        low, high = _product(updates, (0, int(op.operands[1].shape[0])))
        return x[0] + low, x[1] + high
    return _ANY if op.attrs["combine"] == "mul" else hull(x, updates)


# Each takes the op and the ranges of its operands.
_RULES: dict[str, Callable[..., Range]] = {
    **dict.fromkeys(f"{_MOVES} cast max_pool mean reduce_max reduce_min resize".split(), lambda op, x, *rest: x),
    "abs": lambda op, x: (0, _magnitude(x)),
    "add": lambda op, x, y: (x[0] + y[0], x[1] + y[1]),
    "argmax": lambda op, x: (0, _terms(op) - 1),
    "bitwise_and": lambda op, x, y: _masked(x, y),
    "bitwise_not": lambda op, x: (~x[1], ~x[0]),
    "bitwise_or": lambda op, x, y: _bits(x, y),
    "bitwise_xor": lambda op, x, y: _bits(x, y),
    "clamp": _clamped,
    "concat": lambda op, *parts: hull(*parts),
    "cumsum": lambda op, x: _product(x, (1, _terms(op))),
    "div": lambda op, x, y: _quotient(x, y),
    "floor_div": lambda op, x, y: _quotient(x, y),
    "floor_mod": lambda op, x, y: (min(y[0] + 1, 0), max(y[1] - 1, 0)),
    "maximum": lambda op, x, y: (max(x[0], y[0]), max(x[1], y[1])),
    "minimum": lambda op, x, y: (min(x[0], y[0]), min(x[1], y[1])),
    "mul": lambda op, x, y: _product(x, y),
    "neg": lambda op, x: (-x[1], -x[0]),
    "pad": lambda op, x, before, after, fill: hull(x, fill),
    "reduce_sum": lambda op, x: _product(x, (_terms(op),) * 2),
    "remainder": lambda op, x, y: _remainder(x, y),
    "rounding_shift": lambda op, x, amount: hull(x, (0, 0)),
    "rescale": _rescaled,
    "scatter": _scattered,
    "select": lambda op, condition, then, otherwise: hull(then, otherwise),
    "shift_left": lambda op, x, amount: _product(x, (1, 1 << min(max(amount[1], 0), 64))),
    "shift_right": lambda op, x, amount: hull(*((0, 0), (x[0] >> (least := max(amount[0], 0)), x[1] >> least))),
    "sign": lambda op, x: (max(min(x[0], 0), -1), 1),
    "sub": lambda op, x, y: (x[0] - y[1], x[1] - y[0]),
}


class Ranges:
    """What is known so far, from one forward walk. A value that is not listed may be anything that its type holds."""

    def __init__(self) -> None:
        self.known: dict[Value, Range] = {}

    def of(self, value: Value) -> Range:
        if found := self.known.get(value):
            return found
        element, array = value.element, value.constant
        if not element.is_integer:
            return (0, 1) if element.kind == "bool" else _float_range(value)
        if array is None:
            return element.bounds
        array = stored(array)
        found = self.known[value] = (int(array.min()), int(array.max())) if array.size else (0, 0)
        return found

    def fits(self, value: Value) -> bool:
        """False for a 64-bit integer that may not fit in int32."""
        element = value.type.element
        return element.bits != 64 or not element.is_integer or _within(self.of(value), INT32)

    def assume(self, value: Value, ends: Range) -> None:
        """Note a range, as far as the value's type allows."""
        if value.element.is_integer:
            low, high = value.element.bounds
            self.known[value] = max(ends[0], low), min(ends[1], high)

    def infer(self, op: Op) -> None:
        """Note the ranges of the op's results."""
        if op.name == IF:
            for result, *branches in zip(op.results, *(region.results for region in op.regions)):
                self.assume(result, hull(*map(self.of, branches)))
            return
        if (rule := _RULES.get(op.kind)) is None or not (element := op.result.element).is_integer:
            return
        ranges = list(map(self.of, op.operands))
        if op.name == "core.select":
            ranges[1] = self._where_true(*op.operands[:2])
        ends = rule(op, *ranges)
        for result in op.results:
            self.known[result] = ends if _within(ends, element.bounds) else element.bounds

    def _where_true(self, condition: Value, value: Value) -> Range:
        """The range of `value` where the condition holds. This proves that `i + size if i < 0 else i` fits."""
        test, total = condition.defined_by("core.greater"), value.defined_by("core.add")
        if not test or not total or test.operands[1] is not total.operands[0] or self.of(value) == value.element.bounds:
            return self.of(value)
        low, high = self.of(value)
        return low, max(low, min(high, self.of(test.operands[0])[1] + self.of(total.operands[1])[1]))

    def enter_loop(self, loop: Op) -> None:
        """Find ranges that hold in every round. They start as the first values, and widen until the body keeps them."""
        test, body = loop.regions
        first = ranges = [self.of(value) for value in loop.operands]
        while True:
            for ends, tested in zip(ranges, test.arguments):
                self.assume(tested, ends)
            self._walk(test)
            limits = dict(self._upper_limits(test.results[0]))
            for (low, high), tested, carried in zip(ranges, test.arguments, body.arguments):
                self.assume(carried, (low, max(low, min(high, limits.get(tested, high)))))
            self._walk(body)
            reached = [hull(ends, self.of(result)) for ends, result in zip(first, body.results)]
            if all(map(_within, reached, ranges)):
                break
            ranges = list(map(_widened, ranges, reached))
        for ends, result in zip(reached, loop.results):
            self.assume(result, ends)

    def _walk(self, block: Block) -> None:
        for op in block.ops():
            if op.name == IF:
                for region in op.regions:
                    self._walk(region)
            if op.results and all(value.type.is_static for value in op.operands):
                self.infer(op)

    def _upper_limits(self, condition: Value) -> Iterator[tuple[Value, int]]:
        """What the values are at most, where the condition holds."""
        pending, seen = [condition], set()
        while pending:
            if (op := pending.pop().op) is None or op in seen:
                continue
            seen.add(op)
            if op.name in ("core.logical_and", "core.reshape"):
                pending += op.operands
            elif op.name in ("core.greater", "core.greater_equal"):
                yield op.operands[1], self.of(op.operands[0])[1] - (op.name == "core.greater")


def _widened(old: Range, new: Range) -> Range:
    low = old[0] if new[0] >= old[0] else max(end for end in (0, INT32[0], _ANY[0]) if end <= new[0])
    high = old[1] if new[1] <= old[1] else min(end for end in (INT32[1], _ANY[1]) if end >= new[1])
    return low, high


_BOUNDED = {"core.sigmoid": (0, 1), "core.softmax": (0, 1), "core.tanh": (-1, 1), "core.sign": (-1, 1)}


def _float_range(value: Value) -> Range:
    """The range of a float before a cast to an integer. It is known after a clamp or a bounded function."""
    op = value.op
    if op and op.name in ("core.floor", "core.ceil", "core.round_half_even"):
        op = op.operands[0].op
    if op and op.name == "core.clamp":
        ends: Any = (max(op.attrs["low"], _ANY[0]), min(op.attrs["high"], _ANY[1]))
        return math.floor(ends[0]), math.ceil(ends[1])
    return _BOUNDED.get(op.name, _ANY) if op else _ANY
