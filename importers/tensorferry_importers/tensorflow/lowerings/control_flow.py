"""Calls, which are inlined, and branches and loops, which stay."""

from __future__ import annotations

from collections.abc import Sequence

from tensorferry import ops as core
from tensorferry.ir import FunctionRef, Value
from tensorferry.lowering.flow import Body, branch, called, loop, own_region, switch, truth
from tensorferry.lowering.state import Item, tensor
from tensorferry.lowering.table import lowers
from tensorferry.lowering.walk import lowering
from tensorferry.rewrite.translator import source_op


@lowers("tf.PartitionedCall", "tf.StatefulPartitionedCall", "tf.TPUPartitionedCall")
def call(*arguments: Item, f: FunctionRef, **ignored: object) -> list[Item]:
    is_on_tpu = source_op().kind == "TPUPartitionedCall"  # its last operand is the number of a core
    return lowering().call(f, arguments[:-1] if is_on_tpu else arguments, named=True)


@lowers("tf.LegacyCall")
def call_by_name(*arguments: Item, f: FunctionRef, **attrs: object) -> list[Item]:
    """A node whose op is a function of the library. Its attributes are the function's."""
    return lowering().call(FunctionRef(f.name, tuple(attrs.items())), arguments, named=True)


@lowers("tf.ToBool", "tf.LoopCond")
def to_bool(x: Value) -> Value:
    return truth(x)


@lowers("tf.If", "tf.StatelessIf", "tf.XlaIf", ignores=["output_shapes"])
def if_(condition: Value, *arguments: Item, then_branch: FunctionRef, else_branch: FunctionRef) -> Sequence[Item]:
    return branch(truth(condition), called(then_branch), called(else_branch), arguments)


@lowers("tf.IfRegion")
def if_region(condition: Value) -> Sequence[Item]:
    return branch(core.reshape(condition, ()), own_region(0), own_region(1))


@lowers("tf_device.cluster")
def cluster(**ignored: object) -> Sequence[Item]:
    return own_region()(())


@lowers("tf.Case", "tf.StatelessCase", ignores=["output_shapes"])
def case(index: Value, *arguments: Item, branches: tuple[FunctionRef, ...]) -> Sequence[Item]:
    return switch(index, list(map(called, branches)), arguments)


def _while(initial: Sequence[Item], test: Body, step: Body) -> Sequence[Item]:
    return loop(initial, lambda items: truth(tensor(test(items)[0])), step)


@lowers("tf.While", "tf.StatelessWhile", "tf.XlaWhile", ignores=["output_shapes"])
def while_(*initial: Item, cond: FunctionRef, body: FunctionRef) -> Sequence[Item]:
    return _while(initial, called(cond), called(body))


@lowers("tf.WhileRegion")
def while_region(*initial: Item) -> Sequence[Item]:
    return _while(initial, own_region(0), own_region(1))


@lowers("tf.For")
def for_(start: Value, limit: Value, delta: Value, *initial: Item, body: FunctionRef) -> Sequence[Item]:
    def keep_going(items: Sequence[Item]) -> Value:
        count = tensor(items[0])
        return core.select(core.greater(delta, 0), core.less(count, limit), core.greater(count, limit))

    def step(items: Sequence[Item]) -> Sequence[Item]:
        return [core.add(tensor(items[0]), delta), *lowering().call(body, items)]

    return loop([start, *initial], keep_going, step)[1:]
