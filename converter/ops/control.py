"""Branches, loops and state. A region may read the values around it, and ends in `core.yield`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tensorferry.errors import Invalid
from tensorferry.ir import Block, Builder, Symbol, TensorType, Value, build
from tensorferry.ops.definition import offer_sizes
from tensorferry.ops.operands import common_element

IF, WHILE, YIELD = "core.if", "core.while", "core.yield"
READ_STATE, WRITE_STATE = "core.read_state", "core.write_state"


def region(types: Iterable[TensorType], fill: Callable[..., Iterable[Value]]) -> Block:
    """A block with these arguments that yields what `fill` builds from them."""
    block = Block(types)
    try:
        with Builder(block, nested=True):
            offer_sizes(block.arguments)
            build(YIELD, list(fill(*block.arguments)))
    except BaseException:
        block.clear()
        raise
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
    branches = [region((), then), region((), otherwise)]
    pairs = list(zip(*(branch.results for branch in branches), strict=True))
    return _results(
        IF, [condition], [a.type.widened(b.type).with_element(common_element((a, b))) for a, b in pairs], branches
    )


def while_loop(
    initial: Sequence[Value], keep_going: Callable[..., Value], step: Callable[..., Iterable[Value]]
) -> list[Value]:
    """Replace the values by `step` of them while `keep_going` of them, a bool of rank 0, holds.

    Both functions may be called several times. At first each value is taken to stay as it is, so a constant stays a
    constant. One that changes is carried by the loop from then on, and its type only widens, until all have settled.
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
        body = region(carried.values(), lambda *values: step(*all_values(values)))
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
    if before.element is not after.element:
        raise Invalid(f"a loop variable changes from {before!r} to {after!r}")
    wide = before.widened(after)
    if wide.shape is None or before.shape is None:
        return wide
    sizes = [old if old in free else new for old, new in zip(before.shape, wide.shape)]
    free.update(new for old, new in zip(before.shape, sizes) if isinstance(new, Symbol) and new is not old)
    return wide.with_shape(tuple(sizes))


def _after_loop(type: TensorType, free: set[Symbol]) -> TensorType:
    return type.with_shape(type.shape and tuple(Symbol() if size in free else size for size in type.shape))


def read_state(name: str, type: TensorType) -> Value:
    """The value that a variable of the module has now. Reads and writes keep their order."""
    return build(READ_STATE, (), [type], {"name": name}).result


def write_state(name: str, value: Value) -> None:
    build(WRITE_STATE, [value], (), {"name": name})
