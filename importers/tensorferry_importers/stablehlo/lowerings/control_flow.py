"""Calls, which are inlined, and branches and loops, which stay."""

from __future__ import annotations

from collections.abc import Sequence

from tensorferry import ops as core
from tensorferry.ir import FunctionRef, Value
from tensorferry.lowering.flow import branch, loop, own_region, switch
from tensorferry.lowering.state import Item, tensor
from tensorferry.lowering.table import lowers
from tensorferry.lowering.walk import lowering
from tensorferry.rewrite.translator import source_op


@lowers("func.call")
def call(*arguments: Value, callee: FunctionRef) -> list[Item]:
    return lowering().call(callee, arguments)


@lowers("stablehlo.if")
def if_(condition: Value) -> Sequence[Item]:
    return branch(condition, own_region(0), own_region(1))


@lowers("stablehlo.case")
def case(index: Value) -> Sequence[Item]:
    return switch(index, list(map(own_region, range(len(source_op().regions)))), ())


@lowers("stablehlo.while")
def while_(*initial: Value) -> Sequence[Item]:
    test = own_region(0)
    return loop(initial, lambda items: tensor(test(items)[0]), own_region(1))


@lowers("stablehlo.optimization_barrier", "sdy.sharding_constraint", "sdy.reshard", "sdy.propagation_barrier")
def unchanged(*operands: Value) -> list[Value]:
    return list(operands)


@lowers("stablehlo.create_token", "stablehlo.after_all")
def token(*others: Value) -> Value:
    """A token only orders effects, and no op with an effect converts. Any constant can stand for it."""
    return core.const(False)
