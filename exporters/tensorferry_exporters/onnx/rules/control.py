"""Branches and loops. Values cross their borders in the layout of the core ops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tensorferry.ir import Block, Builder, TensorType, Value, build
from tensorferry.ir.types import boolean, i64
from tensorferry.ops.control import IF, WHILE
from tensorferry.rewrite.translator import source_op, translator
from tensorferry.schemas.onnx import storage
from tensorferry_exporters.onnx.layout import View
from tensorferry_exporters.onnx.nodes import value_of
from tensorferry_exporters.onnx.table import legalizes


def stored_type(type: TensorType) -> TensorType:
    return type.with_element(storage(type.element))


def subgraph(types: Iterable[TensorType], fill: Callable[..., Iterable[View | Value]]) -> Block:
    block = Block(types)
    with Builder(block, nested=True):
        build("onnx.Yield", [value_of(result) for result in fill(*block.arguments)])
    return block


def _run(region: Block, arguments: Sequence[Value] = ()) -> list[View]:
    return translator().inline(region, [View.of(new, old.type.shape) for old, new in zip(region.arguments, arguments)])


def _result_types() -> list[TensorType]:
    return [stored_type(result.type) for result in source_op().results]


@legalizes(IF)
def if_(condition: View) -> list[Value]:
    then, otherwise = source_op().regions
    branches = [subgraph((), lambda: _run(then)), subgraph((), lambda: _run(otherwise))]
    return build("onnx.If", [condition.plain()], _result_types(), regions=branches).results


@legalizes(WHILE)
def while_(*initial: View) -> list[Value]:
    """Loop is told whether to start, and each round says whether there is another."""
    test, body = source_op().regions

    def one_round(count: Value, going: Value, *values: Value) -> list[View | Value]:
        following = [result.plain() for result in _run(body, values)]
        return [*_run(test, following), *following]

    values = [each.plain() for each in initial]
    operands = [value_of(None), _run(test, values)[0].plain(), *values]
    types = [TensorType(i64, ()), TensorType(boolean, ()), *(stored_type(each.type) for each in body.arguments)]
    return build("onnx.Loop", operands, _result_types(), regions=[subgraph(types, one_round)]).results
