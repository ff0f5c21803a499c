"""Models in mixed precision. LiteRT's kernels compute in float32."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Block, Builder, Module, Op, Value
from tensorferry.ir.types import bf16, f16, f32
from tensorferry.passes.dead_code import dead_code
from tensorferry.rewrite.passes import graph_pass

_HALVES = (f16, bf16)
# These ops stay in 16 bits. Either the rounding shows in their result, or an attribute or a variable fixes their type.
_LEFT_NARROW = (
    "const", "cast", "bitcast", "blocked", "floor", "ceil", "round_half_even", "sign", "remainder", "floor_div",
    "floor_mod", "iota", "read_state",
)  # fmt: skip


def _wide(value: Value) -> Value:
    if value.element not in _HALVES:
        return value
    narrowing = value.defined_by(core.cast.name)
    return narrowing.operands[0] if narrowing and narrowing.operands[0].element is f32 else core.cast(value, to=f32)


def _can_be_wide(op: Op) -> bool:
    gives_halves = bool(op.results) and all(result.element in _HALVES for result in op.results)
    return gives_halves and op.dialect == "core" and not op.regions and op.kind not in _LEFT_NARROW


def _widen(block: Block) -> None:
    for op in block:
        for region in op.regions:
            _widen(region)
        if _can_be_wide(op):
            with Builder(block, before=op, origin=op.origin):
                op.set_operands(map(_wide, op.operands))
            for result in op.results:
                _widen_result(op, result, block)


def _widen_result(op: Op, result: Value, block: Block) -> None:
    """Make the result float32. Its readers get it rounded to 16 bits, unless they only cast it to float32 again."""
    users, narrow, result.type = list(result.users), result.element, result.type.with_element(f32)
    with Builder(block, before=op.next, origin=op.origin):
        result.replace_with(core.cast(result, to=narrow), users)
    for user in users:
        if user.name == core.cast.name and user.result.element is f32:
            user.result.replace_with(result)


def _widen_bfloat16_ends(module: Module) -> None:
    body = module.main.body
    if not any(value.element is bf16 for value in (*body.arguments, *body.results)):
        return
    for argument in body.arguments:
        if argument.element is bf16:
            users, argument.type = list(argument.users), argument.type.with_element(f32)
            with Builder(body, before=body.first):
                argument.replace_with(core.cast(argument, to=bf16), users)
    _widen(body)
    with Builder(body, before=body.terminator):
        body.terminator.set_operands(_wide(each) if each.element is bf16 else each for each in body.results)
    module.note("its bfloat16 inputs and outputs are float32 in the file, since LiteRT's bindings have no such arrays")


@graph_pass(
    before="""
        func.func @main(%x: tensor<2xf16>) -> tensor<2xf16> {
          %e = "core.exp"(%x) : (tensor<2xf16>) -> tensor<2xf16>
          %y = "core.tanh"(%e) : (tensor<2xf16>) -> tensor<2xf16>
          return %y : tensor<2xf16>
        }""",
    after="""
        func.func @main(%x: tensor<2xf16>) -> tensor<2xf16> {
          %w = "core.cast"(%x) {to = f32} : (tensor<2xf16>) -> tensor<2xf32>
          %e = "core.exp"(%w) : (tensor<2xf32>) -> tensor<2xf32>
          %t = "core.tanh"(%e) : (tensor<2xf32>) -> tensor<2xf32>
          %y = "core.cast"(%t) {to = f16} : (tensor<2xf32>) -> tensor<2xf16>
          return %y : tensor<2xf16>
        }""",
)
def widen_halves(module: Module) -> None:
    """Compute float16 and bfloat16 ops in float32, with no rounding between them, so that they can be fused."""
    body = module.main.body
    if any(value.element in _HALVES for op in body.walk() for value in op.operands):
        _widen_bfloat16_ends(module)
        _widen(body)
        dead_code(module)
