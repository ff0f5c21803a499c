"""What quantization-aware training has left in a float model, as the pairs that integer runtimes look for."""

from __future__ import annotations

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Builder, Element, Module, Op, Quantization, Value
from tensorferry.ir.types import f32, i8, i32
from tensorferry.ops.fake_quant import fake_quant, on_grid, trained_range
from tensorferry.ops.quantization import along, dequantize, quantize
from tensorferry.passes.dead_code import dead_code, is_pure
from tensorferry.rewrite.builders import cloned
from tensorferry.rewrite.constraints import has_one_use, is_float32, is_float_constant
from tensorferry.rewrite.driver import apply_patterns
from tensorferry.rewrite.passes import graph_pass
from tensorferry.rewrite.patterns import Match, pattern, patterns_in

_MOVES = tuple(op.name for op in (core.max_pool, core.reshape, core.squeeze, core.transpose, core.unsqueeze))


@pattern(Match(fake_quant, where=[is_float32, trained_range]))
def range_as_pair(root: Op) -> Value:
    """A trained range is a quantize and a dequantize. A ReLU before it limits the integers, so the layer can fuse."""
    found, x = trained_range(root), root.operands[0]
    assert found
    steps, (low, high) = found.quantization._asdict(), found.bounds
    if (relu := x.defined_by(core.clamp.name)) and has_one_use(relu) and steps["axis"] is None:
        assert quantize.evaluate
        ends = quantize.evaluate(np.array([relu.attrs["low"], relu.attrs["high"]], f32.dtype), to=i8, **steps)
        x, (low, high) = relu.operands[0], np.clip(ends, low, high).tolist()
    return dequantize(core.clamp(quantize(x, to=i8, **steps), low=int(low), high=int(high)), **steps)


def _step_of(x: Value) -> float | None:
    """The scale of the quantized tensor that `x` holds the entries of."""
    while move := x.defined_by(*_MOVES):
        x = move.operands[0]
    op = x.defined_by(dequantize.name)
    return float(op.attrs["scales"][0]) if op and len(op.attrs["scales"]) == 1 else None


def _as_integers(x: Value, steps: Quantization, element: Element) -> Value | None:
    array = core.constant(x)
    counts = np.rint(array / along(steps.scales, steps.axis, array).astype(np.float64))
    if not (np.abs(counts) <= element.bounds[1]).all():
        return None
    return dequantize(core.const(counts, element), **steps._asdict())


def _with_integer_weights(layer: Op) -> Op | None:
    x, weights, *biases = layer.operands
    step = _step_of(x)
    if not step or not (grid := on_grid(core.constant(weights), None) or on_grid(core.constant(weights), 0)):
        return None
    sums = grid._replace(scales=tuple((f32.dtype.type(step) * np.array(grid.scales, f32.dtype)).tolist()))
    constants = [_as_integers(weights, grid, i8), *(_as_integers(bias, sums, i32) for bias in biases)]
    return cloned(layer, x, *filter(None, constants)) if all(constants) else None


@graph_pass(
    before="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %low = "core.const"() {value = dense<-32.0> : tensor<f32>} : () -> tensor<f32>
          %high = "core.const"() {value = dense<31.75> : tensor<f32>} : () -> tensor<f32>
          %step = "core.const"() {value = dense<0.25> : tensor<f32>} : () -> tensor<f32>
          %scale = "core.const"() {value = dense<4.0> : tensor<f32>} : () -> tensor<f32>
          %y = "core.fake_quant"(%x, %low, %high, %step, %scale) {rounding = "half_even"}
            : (tensor<2xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }""",
    after="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %q = "core.quantize"(%x) {axis, scales = [0.25 : f32], zero_points = [0], to = i8}
            : (tensor<2xf32>) -> tensor<2xi8>
          %y = "core.dequantize"(%q) {axis, scales = [0.25 : f32], zero_points = [0]} : (tensor<2xi8>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }""",
)
def quantize_trained_ranges(module: Module) -> None:
    """Make a quantize and a dequantize of each fake-quant op of up to 8 bits, and integers of the trained weights."""
    if not apply_patterns(module, patterns_in(__name__), is_pure):
        return
    for layer in module.walk(core.conv.name, core.conv_transpose.name, core.dense.name):
        if layer.block and all(map(is_float_constant, layer.operands[1:])):
            with Builder(layer.block, layer, layer.origin), np.errstate(all="ignore"):
                if new := _with_integer_weights(layer):
                    layer.result.source = None  # with its bias rounded it is no longer that tensor to the last digits
                    layer.replace_with(new)
    dead_code(module)
