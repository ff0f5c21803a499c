"""Constant folding on a graph. A node is evaluated by its own lowering, so no op is defined twice."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.graph.nodes import is_plain, node_name, placement, rename
from tensorferry.ir import Array, Block, Builder, Module, Op, Value
from tensorferry.ir.attributes import stored
from tensorferry.ir.ordering import predecessors
from tensorferry.limits import MAX_OPS_FOR_ONE
from tensorferry.lowering.walk import Lowering
from tensorferry.rewrite.builders import tf_constant
from tensorferry.rewrite.driver import erase_unused
from tensorferry.rewrite.passes import graph_pass

_SMALL = 1024  # bytes that a constant may always take


@graph_pass(
    before="""
        func.func @main() -> tensor<f32> {
          %two = "tf.Const"() {dtype = f32, value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
          %y = "tf.Square"(%two) {T = f32} : (tensor<f32>) -> tensor<f32>
          return %y : tensor<f32>
        }""",
    after="""
        func.func @main() -> tensor<f32> {
          %y = "tf.Const"() {dtype = f32, value = dense<4.0> : tensor<f32>} : () -> tensor<f32>
          return %y : tensor<f32>
        }""",
)
def tf_fold_constants(module: Module) -> None:
    """Replace each node that reads only constants by its value, unless that would make the file larger."""
    if not any(map(_reads_only_constants, module.walk())):
        return  # without loading the lowerings
    walk = Lowering(module)
    with walk.walking():
        for op in filter(_reads_only_constants, module.walk()):
            arrays = _evaluated(walk, op)
            if arrays is not None and _stored_bytes(arrays) <= max(_SMALL, _freed_bytes(op)):
                _replace(op, arrays)


def _reads_only_constants(op: Op) -> bool:
    return bool(op.operands) and all(operand.constant is not None for operand in op.operands) and is_plain(op)


def _evaluated(walk: Lowering, op: Op) -> list[Array] | None:
    with Builder(Block(), origin=op.origin) as builder:
        builder.ops_left = MAX_OPS_FOR_ONE
        for each in (*(operand.op for operand in op.operands if operand.op), op):
            walk.visit(each)
    arrays = [new.constant if isinstance(new := walk.values[old], Value) else None for old in op.results]
    walk.values.clear()  # a value that is not used may be large
    known = [array for array, old in zip(arrays, op.results) if array is not None and array.dtype == old.element.dtype]
    return known if len(known) == len(op.results) else None


def _stored_bytes(arrays: list[Array]) -> int:
    return sum(array.itemsize if stored(array).size == 1 else array.nbytes for array in arrays)


def _freed_bytes(op: Op) -> int:
    return _stored_bytes([core.constant(operand) for operand in set(op.operands) if len(operand.users) == 1])


def _replace(op: Op, arrays: list[Array]) -> None:
    assert op.block is not None
    before = predecessors(op)
    # The control inputs of a constant are what ties it to a TF1 branch or loop.
    awaits = [*op.awaits, *(each for operand in op.operands if operand.op for each in operand.op.awaits)]
    with Builder(op.block, op, op.origin):
        for position, (result, array) in enumerate(zip(op.results, arrays)):
            constant = tf_constant(array, result.element)
            assert constant.op is not None
            rename(constant.op, node_name(op) + (f"/{position}" if position else "")).attrs.update(placement(op))
            constant.op.set_awaits(awaits)
            result.replace_with(constant)
            before.append(constant.op)
    op.replace_with(before[-1])  # for those that await it
    op.erase()
    erase_unused(before, is_plain)
