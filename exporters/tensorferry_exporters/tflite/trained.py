"""A model from quantization-aware training gets integer ops, with the ranges that it was trained with.

The legalizer writes each range as a QUANTIZE and a DEQUANTIZE. Ops between two of those become integer ops, and then
the pairs cancel. Nothing gets a range that training did not give it, so any other op stays in floats.
"""

from __future__ import annotations

import numpy as np

from tensorferry.ir import Array, Builder, Module, Op, Quantization, TensorType, Value, build
from tensorferry.ir.types import i8, i32, u8
from tensorferry.ops.fake_quant import on_grid
from tensorferry.quantizer import kinds
from tensorferry.quantizer.integers import Plan, to_integers
from tensorferry.quantizer.kinds import LAYERS, WEIGHTS, is_activation, is_float
from tensorferry.quantizer.steps import Range, steps_for
from tensorferry.rewrite.builders import cloned
from tensorferry.rewrite.constraints import has_one_use
from tensorferry.rewrite.driver import apply_patterns
from tensorferry.rewrite.passes import graph_pass
from tensorferry.rewrite.patterns import Capture, Match, pattern, patterns_in
from tensorferry_exporters.tflite.pruning import is_removable, prune_tflite
from tensorferry_exporters.tflite.table import operator

_PAIR = ("tfl.QUANTIZE", "tfl.DEQUANTIZE")
_UNSIGNED_SHIFT = 128


@graph_pass(
    before="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %q = "tfl.QUANTIZE"(%x) : (tensor<2xf32>) -> tensor<2x!quant.uniform<i8:f32, 0.5:0>>
          %f = "tfl.DEQUANTIZE"(%q) : (tensor<2x!quant.uniform<i8:f32, 0.5:0>>) -> tensor<2xf32>
          %a = "tfl.RELU"(%f) : (tensor<2xf32>) -> tensor<2xf32>
          %r = "tfl.QUANTIZE"(%a) : (tensor<2xf32>) -> tensor<2x!quant.uniform<i8:f32, 0.25:0>>
          %y = "tfl.DEQUANTIZE"(%r) : (tensor<2x!quant.uniform<i8:f32, 0.25:0>>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }""",
    after="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %q = "tfl.QUANTIZE"(%x) : (tensor<2xf32>) -> tensor<2x!quant.uniform<i8:f32, 0.5:0>>
          %r = "tfl.RELU"(%q) : (tensor<2x!quant.uniform<i8:f32, 0.5:0>>) -> tensor<2x!quant.uniform<i8:f32, 0.25:0>>
          %y = "tfl.DEQUANTIZE"(%r) : (tensor<2x!quant.uniform<i8:f32, 0.25:0>>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }""",
)
def use_trained_ranges(module: Module) -> None:
    """Write a model from quantization-aware training in integers, for .tflite and TOSA.

    When it is turned off, the model stays in floats, and rounds them as its fake-quant ops do.
    """
    ops = module.main.body.ops()
    ranges, scales, floats = _ranges(ops), dict[Value, Array](), set[Op]()
    _name_the_rounded(module, ranges)
    for op in ops:
        if not _has_ranges(op, ranges):
            floats.add(op)
        elif op.kind in LAYERS and (weights := op.operands[WEIGHTS]).constant is not None:
            if steps := on_grid(weights.constant, None) or on_grid(weights.constant, LAYERS[op.kind].axis):
                scales[weights] = np.array(steps.scales, np.float32)
            elif not _write_unsigned(op, weights.constant, ranges):
                floats.add(op)
    to_integers(module, Plan(ranges, scales, floats=floats))
    apply_patterns(module, patterns_in(__name__), is_removable)
    prune_tflite(module)
    _note_floats(module)


def _range_of(steps: Quantization) -> Range:
    (scale,), (zero_point,), _ = steps
    return Range(*((end - zero_point) * scale for end in i8.bounds))


def _ranges(ops: list[Op]) -> dict[Value, Range]:
    """Moving values and rounding them can be done in either order, so a range spreads both ways through such ops."""
    ranges: dict[Value, Range] = {}
    for op in reversed(ops):
        steps = op.result.type.quantization if op.name == "tfl.QUANTIZE" and op.result.element is i8 else None
        wanted = _range_of(steps) if steps else ranges.get(op.result) if _only_moves(op) else None
        ranges |= {each: wanted for each in op.operands if wanted and is_float(each) and len(each.users) == 1}
    for op in ops:
        if op.name == "tfl.DEQUANTIZE" and op.operands[0].element is i8 and (steps := op.operands[0].type.quantization):
            ranges[op.result] = _range_of(steps)
        elif steps := kinds.FIXED_STEPS.get((op.kind, i8)):
            ranges |= {op.result: _range_of(steps)} if op.operands[0] in ranges else {}
        elif op.kind in kinds.KEEP_STEPS and len(own := {ranges.get(x) for x in op.operands if is_activation(x)}) == 1:
            if (shared := own.pop()) and all(_fits(each, shared) for each in op.operands):
                ranges |= {result: shared for result in op.results if is_float(result)}
    return ranges


def _name_the_rounded(module: Module, ranges: dict[Value, Range]) -> None:
    """Give the integers the name of the source tensor after each range. The one before it is no longer computed."""
    for op in module.main.body.walk("tfl.QUANTIZE"):
        pending = [op.operands[0]]
        while pending:
            if (value := pending.pop()) in ranges and value.op and value.op.name not in _PAIR:
                value.source = None
                pending += value.op.operands if _only_moves(value.op) else ()
        for floats in op.result.users:
            op.result.source = floats.result.source


def _only_moves(op: Op) -> bool:
    return op.kind in kinds.MOVES and len(op.results) == 1


def _fits(operand: Value, range: Range) -> bool:
    """False only for a float constant with an entry that the range cannot hold exactly."""
    if not is_float(operand) or operand.constant is None:
        return True
    own, counts = Range.of(operand.constant), operand.constant / steps_for(range, i8).scales[0]
    return own.within(range) == own and np.allclose(counts, counts.round())


def _has_ranges(op: Op, ranges: dict[Value, Range]) -> bool:
    tensors = [each for each in (*op.operands, *op.results) if is_activation(each)]
    return op.name not in _PAIR and op.kind not in kinds.VARIABLES and all(each in ranges for each in tensors)


def _write_unsigned(layer: Op, weights: Array, ranges: dict[Value, Range]) -> bool:
    """Weights that were trained off-centre, as in TensorFlow 1, need a zero point. Only uint8 layers have one."""
    steps, positions, bias = on_grid(weights, None, most=255), LAYERS[layer.kind], kinds.bias_of(layer)
    if steps is None or kinds.why_float(layer) or layer.block is None:
        return False
    counts = np.rint(weights / steps.scales[0])
    lowest = int(counts.min(initial=0))
    x, result = (_unsigned(each, ranges[each]) for each in (layer.operands[positions.input], layer.result))
    assert x.quantization
    sum_scale = float(np.float32(x.quantization.scales[0] * steps.scales[0]))
    sums = np.rint(np.zeros(weights.shape[positions.axis]) if bias is None else bias / sum_scale)
    if counts.max(initial=0) - lowest > 255 or np.abs(sums).max(initial=0) >= 2**30:
        return False
    with Builder(layer.block, before=layer, origin=layer.origin):
        operands = list(layer.operands[: positions.bias])
        operands[positions.input] = operator("QUANTIZE", [operands[positions.input]], [x]).result
        operands[WEIGHTS] = _constant((counts - lowest).astype(np.uint8), steps._replace(zero_points=(-lowest,)))
        integers = cloned(layer, *operands, _constant(sums.astype(np.int32), Quantization((sum_scale,), (0,)))).result
        integers.type = result
        integers.source = next((user.result.source for user in layer.result.users if user.name in _PAIR), None)
        floats = operator("DEQUANTIZE", [integers], [layer.result.type]).result
    ranges[floats] = ranges[layer.result]
    layer.result.replace_with(floats)
    layer.erase()
    return True


def _shifted(signed: Quantization) -> Quantization:
    return signed._replace(zero_points=(signed.zero_points[0] + _UNSIGNED_SHIFT,))


def _unsigned(value: Value, range: Range) -> TensorType:
    return TensorType(u8, value.type.shape, _shifted(steps_for(range, i8)))


def _constant(array: Array, steps: Quantization) -> Value:
    element = u8 if array.dtype == np.uint8 else i32
    return build("tfl.const", (), [TensorType(element, array.shape, steps)], {"value": array}).result


def _keeps_values(op: Op) -> bool:
    """Whether a QUANTIZE only goes between int8 and uint8."""
    steps = {each.element: each.type.quantization for each in (op.operands[0], op.result)}
    signed = steps.get(i8)
    return signed is not None and steps.get(u8) == _shifted(signed)


_STEPS = Capture("steps", where=[lambda value: value.type.quantization and value.constant is None])


@pattern(
    Match("tfl.QUANTIZE", Match("tfl.DEQUANTIZE", _STEPS)),
    Match("tfl.QUANTIZE", Match("tfl.QUANTIZE", _STEPS, where=[_keeps_values])),
    Match("tfl.QUANTIZE", Match("tfl.QUANTIZE", Capture("steps"), where=[has_one_use]), where=[_keeps_values]),
)
def quantize_directly(root: Op, steps: Value) -> Value:
    """Values need not go by way of floats, or of another integer type, to get their steps."""
    is_idle = (steps.element, steps.type.quantization) == (root.result.element, root.result.type.quantization)
    return steps if is_idle else cloned(root, steps).result


@pattern(Match("tfl.DEQUANTIZE", Match("tfl.QUANTIZE", _STEPS, where=[_keeps_values])))
def dequantize_directly(root: Op, steps: Value) -> Op:
    """uint8 need not become int8 on its way to floats."""
    return cloned(root, steps)


def _note_floats(module: Module) -> None:
    left = [op for op in module.walk() if op.name not in _PAIR and kinds.touches_floats(op) and op.kind != "SHAPE"]
    sentence = "it was trained with quantization, so it is written in integers, with the trained ranges"
    if left:
        listed = ", ".join(dict.fromkeys(op.origin.op if op.origin else op.kind for op in left))
        sentence += f"; {len(left)} ops stay in floats for lack of a range or a kernel ({listed})"
    module.note(sentence)
