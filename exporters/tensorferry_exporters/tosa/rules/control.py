"""Branches and loops. A TOSA region sees only its own arguments, and the constants that it makes itself."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tensorferry.ir import Block, Builder, Value, build
from tensorferry.ir.builder import current
from tensorferry.ops.control import IF, WHILE
from tensorferry.rewrite.translator import source_op
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.legalize import legalizer
from tensorferry_exporters.tosa.table import legalizes


def _filled(values: Sequence[Value]) -> list[Value]:
    """The values that are not empty. Empty tensors are constants, so they are not passed into or out of a region."""
    return [value for value in values if 0 not in (value.type.shape or ())]


def _with_empty(values: Sequence[Value], olds: Sequence[Value]) -> list[Value]:
    """The opposite of `_filled`."""
    walk, rest = legalizer(), iter(values)
    return [next(rest) if _filled([old]) else walk.nothing(old) for old in olds]


def _region(old: Block) -> Block:
    walk = legalizer()
    block = Block(map(walk.boundary_type, _filled(old.arguments)))
    with Builder(block, origin=current().origin):
        build("tosa.yield", _filled(walk.inline(old, _with_empty(block.arguments, old.arguments))))
    return block


def _isolate(regions: Sequence[Block]) -> list[Value]:
    """Give each region the same new arguments, for all the outer values that any of them reads. Return those values."""
    captures = [region.captures() for region in regions]
    passed = list({value: None for own in captures for value in own if value.constant is None})
    for region, own in zip(regions, captures):
        arguments = {value: Value(value.type) for value in passed}
        region.arguments += arguments.values()
        for value, users in own.items():
            inner = arguments[value] if value in arguments or not value.op else region.prepend(value.op.clone()).result
            value.replace_with(inner, users)
    return passed


@legalizes(IF)
def branch(condition: Value) -> list[Value]:
    op = source_op()
    regions = [_region(region) for region in op.regions]
    types = map(legalizer().boundary_type, _filled(op.results))
    made = build("tosa.cond_if", [tosa.reshape(condition, ()), *_isolate(regions)], types, regions=regions)
    return _with_empty(made.results, op.results)


def _off_variable(x: Value) -> Value:
    """IREE's compiler crashes on a loop that starts from a variable itself. This makes a copy that it does not fold."""
    reshape = x.defined_by("tosa.reshape")
    if not (reshape.operands[0] if reshape else x).defined_by("tosa.variable_read"):
        return x
    flat = tosa.reshape(x, [math.prod(x.static_shape)])
    return tosa.reshape(tosa.slice_(tosa.tile(flat, [2]), [0], flat.shape), x.shape)


@legalizes(WHILE)
def loop(*initial: Value) -> list[Value]:
    op = source_op()
    legalizer().ranges.enter_loop(op)
    regions = [_region(region) for region in op.regions]
    carried, body = _filled(initial), regions[1]
    operands = list(map(_off_variable, (*carried, *_isolate(regions))))
    body.terminator.set_operands([*body.results, *body.arguments[len(carried) :]])
    made = build("tosa.while_loop", operands, [operand.type for operand in operands], regions=regions)
    return _with_empty(made.results, op.results)
