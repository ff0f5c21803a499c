"""Computing each thing once."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from tensorferry.ir import Block, Module, Op, Value
from tensorferry.ir.attributes import attribute_key
from tensorferry.ir.graph import CONSTANT_OPS, DRAWING_OPS
from tensorferry.passes.dead_code import is_pure
from tensorferry.rewrite.driver import erase_unused
from tensorferry.rewrite.passes import graph_pass


@graph_pass(
    before="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %a = "core.exp"(%x) : (tensor<2xf32>) -> tensor<2xf32>
          %b = "core.exp"(%x) : (tensor<2xf32>) -> tensor<2xf32>
          %y = "core.add"(%a, %b) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }""",
    after="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %a = "core.exp"(%x) : (tensor<2xf32>) -> tensor<2xf32>
          %y = "core.add"(%a, %a) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }""",
)
def common_subexpressions(module: Module) -> None:
    """Merge core ops that compute the same thing from the same operands."""
    for function in module.functions.values():
        merge_equal_ops(function.body, lambda op: is_pure(op) and op.name != "core.blocked")


def merge_equal_ops(block: Block, can_merge: Callable[[Op], bool], *, constants: bool = False) -> None:
    """Constants are compared by value as operands. They are merged themselves only if `constants` says so."""
    first: dict[Hashable, Op | None] = {}
    seen: dict[Hashable, Op] = {}
    for op in block.ops():
        for region in op.regions:
            merge_equal_ops(region, can_merge, constants=constants)
        if (op.name in CONSTANT_OPS and not constants) or op.name.startswith(DRAWING_OPS):
            continue
        # Comparing attributes and constants is slow, so do it only for ops with the same name and other operands.
        likeness = (op.name, *[operand for operand in op.operands if operand.constant is None])
        if (similar := first.setdefault(likeness, op)) is op or not can_merge(op):
            continue
        if similar is not None and can_merge(similar):
            seen[_key(similar)] = similar
        first[likeness], earlier = None, seen.setdefault(_key(op), op)
        if earlier is not op and not op.awaited_by:
            for old, new in zip(op.results, earlier.results):
                old.replace_with(new)
            producers = [operand.op for operand in op.operands if operand.op]
            op.erase()
            erase_unused(producers, lambda unused: unused.name in CONSTANT_OPS)


def _key(op: Op) -> Hashable:
    """Result types are part of it: a cast in MLIR text has no attribute that names its target type."""
    types = tuple((result.element, result.type.quantization) for result in op.results)
    return op.name, types, attribute_key(op.attrs), op.awaits, *map(_operand_key, op.operands)


def _operand_key(value: Value) -> Hashable:
    array = value.constant
    return value if array is None or value.op is None or value.op.awaits else (value.element, attribute_key(array))
