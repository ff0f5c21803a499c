"""Branches and loops over anything that a source value may stand for: tensors, bundles of them, and handles.

The regions are built on a guess at the form of each item. If one turns out to need a wider form, as a list does once
the shape of its elements is seen, they are built again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Block, Builder, FunctionRef, Value
from tensorferry.ir.builder import current
from tensorferry.ir.types import boolean
from tensorferry.lowering.state import Item
from tensorferry.lowering.walk import lowering
from tensorferry.ops.complex import complex_, parts
from tensorferry.ops.control import WHILE
from tensorferry.ops.operands import zero
from tensorferry.rewrite.bundles import Bundle, flattened, form_of, rebuilt

Body: TypeAlias = Callable[[Sequence[Item]], Sequence[Item]]
_MOST_GUESSES = 16
_MOST_UNROLLED = 256


class _Wider(Exception):
    """Raised inside a region that has to be built again. `items` have the wider forms to build it with."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items


def called(function: FunctionRef) -> Body:
    return partial(lowering().call, function)


def own_region(position: int = 0) -> Body:
    """A region of the op that is being lowered."""
    walk = lowering()
    return partial(walk.inline, walk.current_op.regions[position])


def truth(x: Value) -> Value:
    """TensorFlow's rule: a scalar is true unless it is zero, and any other tensor unless it is empty."""
    if x.type.shape is None and x.element is boolean:
        return core.reshape(x, ())
    if x.rank:
        return core.greater(core.reduce_min(core.shape_of(x), axes=(0,)), 0)
    return x if x.element is boolean else core.not_equal(x, zero(x.element))


def branch(condition: Value, then: Body, otherwise: Body, arguments: Sequence[Item] = ()) -> Sequence[Item]:
    """`condition` is a bool of rank 0."""
    walk = lowering()
    condition = walk.condition(condition)
    if condition.constant is not None:
        return (then if condition.constant else otherwise)(arguments)
    forms: list[Sequence[Item]] = []

    def results(body: Body) -> list[Value]:
        with walk.in_region():
            items = list(map(walk.state.dereferenced, body(arguments)))
        if not forms:
            forms.append(items)
        return _carried(_conformed(items, forms[-1]))

    for _ in range(_MOST_GUESSES):
        try:
            values = core.if_else(condition, partial(results, then), partial(results, otherwise))
            return _restored(forms[-1], values)
        except _Wider as wider:
            forms.append(wider.items)
    raise _unsettled()


def switch(index: Value, branches: Sequence[Body], arguments: Sequence[Item]) -> Sequence[Item]:
    """An index that is out of range takes the last branch. Halving keeps the nesting shallow."""
    if not branches:
        raise Invalid("it has no branches")
    last, index = len(branches) - 1, core.reshape(index, ())
    index = core.select(core.less(index, 0), core.scalar(last, like=index), index)

    def among(low: int, high: int, arguments: Sequence[Item]) -> Sequence[Item]:
        if low >= high:
            return branches[low](arguments)
        middle = (low + high) // 2
        lower, upper = partial(among, low, middle), partial(among, middle + 1, high)
        return branch(core.less_equal(index, middle), lower, upper, arguments)

    return among(0, last, arguments)


def loop(initial: Sequence[Item], keep_going: Callable[[Sequence[Item]], Value], step: Body) -> Sequence[Item]:
    """`keep_going` gives a bool of rank 0.

    A loop stays a loop, unless a tensor changes its shape in it, and unrolling is what keeps every size fixed.
    """
    walk, items = lowering(), initial

    def test(items: Sequence[Item]) -> Value:
        with walk.in_region():
            return walk.condition(keep_going(items))

    def body(items: Sequence[Item]) -> Sequence[Item]:
        with walk.in_region():
            return list(map(walk.state.dereferenced, step(items)))

    for _ in range(_MOST_GUESSES):
        try:
            values = _loop_of_forms(items, test, body)
            break
        except _Wider as wider:
            items = list(map(_joined, initial, wider.items))
    else:
        raise _unsettled()
    built = current().block.terminator
    changes_shape = built.name == WHILE and _are_static(initial) and not _are_static(values)
    if changes_shape and walk.unrolls and (unrolled := _unrolled(initial, test, body)) is not None:
        built.erase()
        return unrolled
    return _restored(items, values)


def _loop_of_forms(items: Sequence[Item], test: Callable[[Sequence[Item]], Value], body: Body) -> list[Value]:
    return core.while_loop(
        _carried(items),
        lambda *values: test(_restored(items, values)),
        lambda *values: _carried(_conformed(body(_restored(items, values)), items)),
    )


def _carried(items: Sequence[Item]) -> list[Value]:
    """The tensors that cross the edge of a region. A complex one goes as its two halves."""
    return [half for x in flattened(items) for half in (parts(x) if x.element.kind == "complex" else (x,))]


def _restored(items: Sequence[Item], carried: Sequence[Value]) -> list[Item]:
    rest = iter(carried)
    values = [complex_(next(rest), next(rest)) if x.element.kind == "complex" else next(rest) for x in flattened(items)]
    return rebuilt(items, values)


def _are_static(items: Sequence[Item]) -> bool:
    return all(value.type.is_static for value in flattened(items))


def _unrolled(items: Sequence[Item], test: Callable[[Sequence[Item]], Value], body: Body) -> Sequence[Item] | None:
    """Write out the loop's rounds. Build nothing, and return None, unless they are few and all sizes are fixed."""
    scratch = Block()
    with Builder(scratch, nested=True):
        for _ in range(_MOST_UNROLLED):
            verdict = test(items).constant
            if verdict is None or not verdict or not _are_static(items := body(items)):
                break
    if verdict is None or verdict:
        scratch.clear()
        return None
    for op in scratch.ops():
        current().block.insert(op.detach())
    return items


def _conformed(items: Sequence[Item], forms: Sequence[Item]) -> Sequence[Item]:
    if len(items) != len(forms):
        raise Invalid(f"one of its functions gives {len(items)} results, where {len(forms)} are needed")
    items = list(map(_joined, items, forms))
    if list(map(form_of, items)) != list(map(form_of, forms)):
        raise _Wider(items)
    return items


def _joined(item: Item, other: Item) -> Item:
    if isinstance(item, Value) and isinstance(other, Bundle):
        item = other.standing_for(item) or item
    if isinstance(item, Bundle) and isinstance(other, Value) and not item.standing_for(other):
        return core.const([], other.element)  # the other comes from a blocked op, so no op can read either
    return item.joined(other) if isinstance(item, Bundle) and isinstance(other, Bundle) else item


def _unsettled() -> Unsupported:
    return Unsupported("it chooses between variables or tables while the model runs")
