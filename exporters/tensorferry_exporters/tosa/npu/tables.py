"""Chains of ops on single entries, as one table. An NPU looks a table up for free as it writes a layer's result."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Array, Builder, Module, Op, Value
from tensorferry.ir.attributes import splat_value
from tensorferry.ir.types import i8, u8
from tensorferry.ops.definition import CORE_OPS
from tensorferry.ops.fixed_point import rescale, table
from tensorferry.passes.dead_code import dead_code
from tensorferry.rewrite.passes import graph_pass

_ON_ENTRIES = {
    "abs", "add", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "cast", "clamp", "div", "equal", "greater",
    "greater_equal", "leading_zeros", "logical_not", "maximum", "minimum", "mul", "mul_shift", "neg", "rescale",
    "rounding_shift", "select", "shift_left", "shift_right", "sub", "table",
}  # fmt: skip


class _Function(NamedTuple):
    """A value as a function of one int8 tensor, or of none. `ops` counts those on the longest way from there."""

    root: Value | None
    entries: Array
    ops: int


def _function_of(op: Op, known: dict[Value, _Function]) -> _Function | None:
    if op.dialect != "core" or op.kind not in _ON_ENTRIES:
        return None
    if op.result.element.is_float or len(op.attrs.get("multipliers", ())) > 1:
        return None
    operands = []
    for x in op.operands[:1] if op.name == table.name else op.operands:
        if x.constant is not None:
            operands.append(
                None if (number := splat_value(x.constant)) is None else _Function(None, np.array(number), 0)
            )
        else:
            operands.append(known.get(x) or (_itself(x) if x.element is i8 else None))
    functions = [each for each in operands if each]
    roots = {each.root for each in functions if each.root}
    if len(functions) < len(operands) or len(roots) > 1 or any(root.shape != op.result.shape for root in roots):
        return None
    arrays = [each.entries for each in functions] + [core.constant(x) for x in op.operands[len(functions) :]]
    evaluate = CORE_OPS[op.name].evaluate
    assert evaluate
    with np.errstate(all="ignore"):
        entries = np.asarray(evaluate(*arrays, **op.attrs)).astype(op.result.element.dtype)
    return _Function(next(iter(roots), None), entries, max(each.ops for each in functions) + 1)


def _itself(x: Value) -> _Function:
    return _Function(x, np.arange(-128, 128, dtype=np.int8), 0)


def _gains(last: Op, root: Value, ops: int, known: dict[Value, _Function]) -> bool:
    """A table that cannot be fused into the layer before it is slower than one op with its rescales."""
    if ops == 1 and last.name in (table.name, rescale.name, core.clamp.name, core.cast.name):
        return False
    is_fused = root.defined_by(rescale.name) and all(user.results and user.result in known for user in root.users)
    return bool(is_fused) or ops == 1 or ops > 3 + (last.name == core.clamp.name)


@graph_pass(
    before="""
        func.func @main(%x: tensor<4xi8>) -> tensor<4xi8> {
          %minus = "core.neg"(%x) : (tensor<4xi8>) -> tensor<4xi8>
          %square = "core.mul"(%minus, %x) : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
          %size = "core.abs"(%square) : (tensor<4xi8>) -> tensor<4xi8>
          %y = "core.sub"(%size, %size) : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
          return %y : tensor<4xi8>
        }""",
    after="""
        func.func @main(%x: tensor<4xi8>) -> tensor<4xi8> {
          %entries = "core.const"() {value = dense<0> : tensor<256xi8>} : () -> tensor<256xi8>
          %y = "core.table"(%x, %entries) : (tensor<4xi8>, tensor<256xi8>) -> tensor<4xi8>
          return %y : tensor<4xi8>
        }""",
)
def merge_into_tables(module: Module) -> None:
    """Make one table of the integer ops that lead from one int8 tensor to another, such as those of a swish.

    `convert` runs it only with `--for`.
    """
    body = module.main.body
    known: dict[Value, _Function] = {}
    for op in body:
        if op.results and op.result.type.is_static and (function := _function_of(op, known)):
            known[op.result] = function
    for value, (root, entries, ops) in known.items():
        is_needed = any(not user.results or user.result not in known for user in value.users)
        if root and value.op and value.element in (i8, u8) and is_needed and _gains(value.op, root, ops, known):
            with Builder(body, value.op, value.op.origin):
                value.replace_with(core.cast(table(root, core.const(entries.view(np.int8))), to=value.element))
    dead_code(module)
