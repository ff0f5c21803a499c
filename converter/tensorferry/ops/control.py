"""Branches, loops and state. A region may read the values around it, and ends in `core.yield`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from tensorferry.errors import Invalid
from tensorferry.ir import Block, Builder, Element, Symbol, TensorType, Value, build
from tensorferry.ir.types import unknown
from tensorferry.ops.definition import offer_sizes

IF, WHILE, YIELD = "core.if", "core.while", "core.yield"
READ_STATE, WRITE_STATE = "core.read_state", "core.write_state"


@contextmanager
def _discarded_on_failure() -> Iterator[list[Block]]:
    blocks: list[Block] = []
    try:
        yield blocks
    except BaseException:
        for block in blocks:
            block.clear()
        raise


def region(types: Iterable[TensorType], fill: Callable[..., Iterable[Value]]) -> Block:
    """A block with these arguments that yields what `fill` builds from them."""
    block = Block(types)
    with _discarded_on_failure() as blocks, Builder(block, nested=True):
        blocks.append(block)
        offer_sizes(block.arguments)
        build(YIELD, list(fill(*block.arguments)))
    return block


def _results(
    name: str, operands: Sequence[Value], types: Sequence[TensorType], regions: Sequence[Block]
) -> list[Value]:
    results = build(name, operands, types, regions=regions).results
    offer_sizes(results)
    return list(results)


def if_else(
    condition: Value, then: Callable[[], Iterable[Value]], otherwise: Callable[[], Iterable[Value]]
) -> list[Value]:
    """Branch on a bool of rank 0. If that is a constant, only its branch is built, in place."""
    if condition.constant is not None:
        return list(then() if condition.constant else otherwise())
    with _discarded_on_failure() as branches:
        branches += (region((), fill) for fill in (then, otherwise))
        pairs = zip(*(branch.results for branch in branches), strict=True)
        types = [a.type.widened(b.type).with_element(_shared_element(a.type, b.type)) for a, b in pairs]
    return _results(IF, [condition], types, branches)


def _shared_element(first: TensorType, second: TensorType) -> Element:
    """Only an op that is blocked has a result of an unknown element type."""
    if unknown not in (first.element, second.element) and first.element is not second.element:
        raise Invalid(f"one of its results is both {first!r} and {second!r}")
    return second.element if first.element is unknown else first.element


def while_loop(
    initial: Sequence[Value], keep_going: Callable[..., Value], step: Callable[..., Iterable[Value]]
) -> list[Value]:
    """Build `while keep_going(*values): values = step(*values)`. `keep_going` returns a bool of rank 0.

    Both functions may be called several times. At first the loop carries no value, so constants stay constants. A value
    that `step` changes is carried in the next attempt, with a type wide enough for both. That repeats until it settles.
    """
    carried: dict[int, TensorType] = {}
    free: set[Symbol] = set()  # sizes that differ from one round to the next

    def all_values(some: Sequence[Value]) -> list[Value]:
        own = dict(zip(carried, some))
        return [own.get(position, value) for position, value in enumerate(initial)]

    while True:
        test = region(carried.values(), lambda *values: [keep_going(*all_values(values))])
        if (verdict := test.results[0].constant) is not None and not verdict:
            test.clear()
            return list(initial)
        with _discarded_on_failure() as blocks:
            blocks.append(test)
            blocks.append(body := region(carried.values(), lambda *values: step(*all_values(values))))
            widened = dict(carried)
            for position, (before, after) in enumerate(zip(all_values(body.arguments), body.results, strict=True)):
                if after is not before:
                    widened[position] = _holding_both(before.type, after.type, free)
        if widened == carried:
            break
        carried = dict(sorted(widened.items()))
        test.clear()
        body.clear()
    body.terminator.set_operands([body.results[position] for position in carried])
    types = [_after_loop(type, free) for type in carried.values()]
    return all_values(_results(WHILE, [initial[position] for position in carried], types, [test, body]))


def _holding_both(before: TensorType, after: TensorType, free: set[Symbol]) -> TensorType:
    wide = before.widened(after).with_element(_shared_element(before, after))
    if wide.shape is None or before.shape is None:
        return wide
    sizes = [old if old in free else new for old, new in zip(before.shape, wide.shape)]
    free.update(new for old, new in zip(before.shape, sizes) if isinstance(new, Symbol) and new is not old)
    return wide.with_shape(tuple(sizes))


def _after_loop(type: TensorType, free: set[Symbol]) -> TensorType:
    return type.with_shape(type.shape and tuple(Symbol() if size in free else size for size in type.shape))


def read_state(name: str, type: TensorType) -> Value:
    """The value that a variable of the module has now. Reads and writes keep their order."""
    sizes = type.shape and tuple(Symbol() if isinstance(size, Symbol) else size for size in type.shape)
    results = build(READ_STATE, (), [type.with_shape(sizes)], {"name": name}).results
    offer_sizes(results)
    return results[0]


def write_state(name: str, value: Value) -> None:
    build(WRITE_STATE, [value], (), {"name": name})
