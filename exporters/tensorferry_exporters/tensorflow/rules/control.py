"""Branches and loops become functions, and state becomes resource variables."""

from __future__ import annotations

from tensorferry.graph.outlining import outline
from tensorferry.ir import Block, Builder, Op, Origin, ShapeAttr, TensorType, Value, build
from tensorferry.ir.builder import current
from tensorferry.ops.control import IF, READ_STATE, WHILE, WRITE_STATE
from tensorferry.rewrite.builders import tf_op
from tensorferry.rewrite.translator import source_op, translator
from tensorferry_exporters.tensorflow.table import emits, held


def _translated_regions() -> tuple[list[Block], list[Value]]:
    """The op's regions, and the outer values that any of them reads."""
    blocks = []
    for region in source_op().regions:
        blocks.append(block := Block(TensorType(held(argument.element), None) for argument in region.arguments))
        with Builder(block, nested=True):
            build("func.return", translator().inline(region, block.arguments))
    return blocks, list(dict.fromkeys(value for block in blocks for value in block.captures()))


@emits(IF)
def branch(condition: Value) -> list[Value]:
    (then, otherwise), captures = _translated_regions()
    module, elements = translator().module, tuple(value.element for value in then.results)
    names = {
        "then_branch": outline(module, then, captures, "then"),
        "else_branch": outline(module, otherwise, captures, "else"),
    }
    return tf_op("StatelessIf", condition, captures, Tout=elements, **names).results


@emits(WHILE)
def loop(*initial: Value) -> list[Value]:
    (test, body), captures = _translated_regions()
    module = translator().module
    body.terminator.set_operands((*body.results, *captures))  # the loop carries these along unchanged
    names = {
        "cond": outline(module, test, captures, "while_cond"),
        "body": outline(module, body, captures, "while_body"),
    }
    shapes = (ShapeAttr(None),) * len(body.results)  # or TensorFlow would assume that the shapes never change
    return tf_op("StatelessWhile", [*initial, *captures], output_shapes=shapes, **names).results


@emits(READ_STATE)
def read_state(*, name: str) -> Value:
    element = held(translator().module.variables[name].type.element)
    handle = tf_op("VarHandleOp", dtype=element, shape=ShapeAttr(None), shared_name=name)
    handle.origin = Origin("VarHandleOp", name)
    read = current().known["state", name] = tf_op("ReadVariableOp", handle.result, dtype=element)
    return read.result


@emits(WRITE_STATE)
def write_state(value: Value, *, name: str) -> None:
    read: Op = current().recall(("state", name))
    tf_op("AssignVariableOp", read.operands[0], value).set_awaits([read])
