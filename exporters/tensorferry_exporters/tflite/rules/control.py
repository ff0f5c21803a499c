"""Branches and loops become subgraphs, and state becomes resource variables."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorferry.ir import Block, Builder, Function, FunctionRef, Module, Origin, TensorType, Value, build
from tensorferry.ir.types import resource
from tensorferry.ops.control import IF, READ_STATE, WHILE, WRITE_STATE
from tensorferry.rewrite.blockers import BLOCKED
from tensorferry.rewrite.translator import result_type, source_op, translator
from tensorferry.schemas.tflite import subgraph_name
from tensorferry_exporters.tflite.kernels import held
from tensorferry_exporters.tflite.table import constant, emits, held_type, operator


def _translated_regions() -> tuple[list[Block], list[Value]]:
    """The op's regions, and the outer values that any of them reads. Each has its own copy of the constants."""
    blocks = []
    for region in source_op().regions:
        blocks.append(block := Block(map(held_type, region.arguments)))
        with Builder(block, nested=True):
            build("func.return", translator().inline(region, block.arguments))
        for value, users in block.captures().items():
            if value.op is not None and value.constant is not None:
                value.replace_with(block.prepend(value.op.clone()).result, users)
    return blocks, list(dict.fromkeys(value for block in blocks for value in block.captures()))


def _subgraph(module: Module, body: Block, captures: Sequence[Value] = ()) -> FunctionRef:
    """Make a block a function of the module, with these outer values as its last arguments."""
    users = body.captures()
    for value in captures:
        body.arguments.append(argument := Value(value.type))
        value.replace_with(argument, users.get(value, ()))
    name = subgraph_name(len(module.functions))
    module.functions[name] = Function(name, body)
    return FunctionRef(name)


def _call(kind: str, operands: list[Value], blocks: dict[str, Block], captures: list[Value]) -> list[Value]:
    types = [held_type(result) for result in source_op().results]
    if any(next(block.walk(BLOCKED), None) for block in blocks.values()):  # they are looked for in regions
        return build(f"tfl.{kind}", [*operands, *captures], types, regions=list(blocks.values())).results
    subgraphs = {option: _subgraph(translator().module, block, captures) for option, block in blocks.items()}
    types += [value.type for value in captures] if kind == "WHILE" else ()
    return operator(kind, [*operands, *captures], types, **subgraphs).results


@emits(IF)
def branch(condition: Value) -> list[Value]:
    (then, otherwise), captures = _translated_regions()
    return _call("IF", [condition], {"then_subgraph_index": then, "else_subgraph_index": otherwise}, captures)


@emits(WHILE)
def loop(*initial: Value) -> list[Value]:
    (test, body), captures = _translated_regions()
    body.terminator.set_operands((*body.results, *captures))  # the loop carries these along unchanged
    return _call("WHILE", list(initial), {"cond_subgraph_index": test, "body_subgraph_index": body}, captures)


def _handle(name: str) -> Value:
    return operator("VAR_HANDLE", (), [TensorType(resource, ())], shared_name=name).result


@emits(READ_STATE)
def read_state(*, name: str) -> Value:
    return operator("READ_VARIABLE", [_handle(name)], [result_type().with_element(held(result_type().element))]).result


@emits(WRITE_STATE)
def write_state(value: Value, *, name: str) -> None:
    operator("ASSIGN_VARIABLE", [_handle(name), value], ())


def initialize(module: Module) -> None:
    """Give the variables their first values and fill the hash tables, in a subgraph that runs before the first call."""
    variables = {op.attrs["shared_name"]: None for op in module.walk("tfl.VAR_HANDLE")}
    imports = list(module.walk("tfl.HASHTABLE_IMPORT"))
    if not variables and not imports:
        return
    main, block = module.main.body, Block()
    with Builder(block) as builder:
        for name in variables:
            type, initial = module.variables.pop(name)
            builder.origin = Origin("variable", name)
            write_state(constant(np.zeros(()) if initial is None else initial, held(type.element)), name=name)
        for op in imports:
            op.set_operands(block.insert(operand.op.clone()).result for operand in op.operands if operand.op)
            block.insert(op.detach())
        build("func.return")
    with Builder(main, before=main.first):
        operator("CALL_ONCE", (), (), init_subgraph_index=_subgraph(module, block))
