"""The last touches to TOSA ops, so that an NPU's compiler finds an op to fuse each rescale into."""

from __future__ import annotations

import math
from collections.abc import Hashable

from tensorferry.ir import Block, Builder, Module, Op
from tensorferry.ir.types import i16, i32
from tensorferry.npus import Npu
from tensorferry.passes.dead_code import dead_code
from tensorferry_exporters.tosa import builders as tosa

_CONVOLUTIONS = ("tosa.conv2d", "tosa.depthwise_conv2d")
_SCALE_BOTH = ("tosa.abs", "tosa.add", "tosa.maximum", "tosa.minimum", "tosa.reduce_sum", "tosa.sub")
_SCALE_THEIR_RESULT = (*_SCALE_BOTH, *_CONVOLUTIONS, "tosa.matmul")
_SCALE_THEIR_OPERANDS = (*_SCALE_BOTH, "tosa.mul")
_ON_TWO_OPERANDS = ("tosa.add", "tosa.logical_left_shift", "tosa.maximum", "tosa.minimum", "tosa.mul", "tosa.sub")
_SMALL, _MANY = 128, 8  # the entries of a small op's result, and how many such ops are worth a copy in SRAM


def ease_fusing(module: Module, npu: Npu) -> None:
    body, constants = module.main.body, dict[Hashable, object]()
    for op in body.walk("tosa.rescale"):
        if op.block is not body:
            continue
        with Builder(body, op, op.origin) as builder:
            builder.known = constants
            if op.attrs["input_unsigned"]:
                _centre_unsigned(op)
            elif op.operands[0].element is i32:
                if _stands_alone(op, npu):
                    op.set_operand(0, tosa.binary("add", op.operands[0], 0))
            elif op.result.element is i32:
                _copy_for_each_use(op, body)
    dead_code(module)
    for op in body:
        if op.name == "tosa.const":
            _keep_at_hand(op, body)


def _numbers(op: Op, position: int) -> list[int]:
    array = op.operands[position].constant
    return [] if array is None else array.tolist()


def _centre_unsigned(op: Op) -> None:
    """A convolution reads uint8 as it is, if the shift to int8 is written as the zero point of the rescale's input."""
    is_shift = [_numbers(op, at) for at in range(1, 5)] == [[1 << 30], [30], [0], [-128]]
    if is_shift and all(user.name in _CONVOLUTIONS and _numbers(user, 3) == [0] for user in op.result.users):
        op.set_operands([*op.operands[:3], op.operands[4], op.operands[3]])


def _stands_alone(op: Op, npu: Npu) -> bool:
    """Whether a rescale of int32 needs an ADD of zero to be fused into. A rescale that is not fused is slower."""
    x, multipliers = op.operands[0], _numbers(op, 1)
    while reshape := x.defined_by("tosa.reshape"):
        x = reshape.operands[0]
    if len(multipliers) > 1 or x.op is None:
        return False
    only_shifts = not multipliers[0] & multipliers[0] - 1
    if not (only_shifts or npu.scales_sums):
        return False
    if x.op.name == "tosa.mul":
        is_narrow = all(each.element is not i32 or _is_widened(each.op) for each in x.op.operands[:2])
        return x.use_count > 1 or not (only_shifts or is_narrow)
    if x.op.name in ("tosa.resize", "tosa.rescale", "tosa.table", "tosa.arithmetic_right_shift", "tosa.concat"):
        return x.op.name == "tosa.resize" and not only_shifts
    return x.use_count > 1 or x.op.name not in _SCALE_THEIR_RESULT


def _is_widened(op: Op | None) -> bool:
    return op is not None and op.name == "tosa.rescale" and op.operands[0].element.bits <= 16


def _copy_for_each_use(op: Op, body: Block) -> None:
    """A rescale that widens is fused into its reader only if it has no other."""
    if op.result.use_count > 1:
        for user in list(op.result.users):
            for at, operand in enumerate(user.operands):
                if operand is op.result and user.name in _SCALE_THEIR_OPERANDS:
                    user.set_operand(at, body.insert(op.clone(), user).result)


def _keep_at_hand(constant: Op, body: Block) -> None:
    """Constants lie in flash memory. A number that many small ops read is computed once, and so lies in SRAM."""
    number, readers = constant.result, []
    if math.prod(number.static_shape) > 1 or number.element not in (i16, i32):
        return
    for user in number.users:
        if _is_widened(user) and user.operands[0] is number:
            reader = next(iter(user.result.users))
        elif user.name in _ON_TWO_OPERANDS and number in user.operands[:2]:
            reader = user
        else:
            continue
        if reader.results and math.prod(reader.result.static_shape) < _SMALL:
            readers.append(user)
    if len(readers) >= _MANY:
        with Builder(body, constant.next, constant.origin):
            at_hand = (
                tosa.binary("maximum", number, number) if number.element is i32 else tosa.clamp(number, *i16.bounds)
            )
        for user in readers:
            user.set_operand(user.operands.index(number), at_hand)
