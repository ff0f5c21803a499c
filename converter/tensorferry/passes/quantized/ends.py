"""The float ends of a quantized .tflite model."""

from __future__ import annotations

from tensorferry.ir import Module
from tensorferry.rewrite.passes import graph_pass


@graph_pass(
    needed=True,
    before="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %q = "tfl.QUANTIZE"(%x) : (tensor<2xf32>) -> tensor<2x!quant.uniform<i8:f32, 0.5:0>>
          %r = "tfl.RELU"(%q) : (tensor<2x!quant.uniform<i8:f32, 0.5:0>>) -> tensor<2x!quant.uniform<i8:f32, 0.5:0>>
          %y = "tfl.DEQUANTIZE"(%r) : (tensor<2x!quant.uniform<i8:f32, 0.5:0>>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }""",
    after="""
        func.func @main(%q: tensor<2x!quant.uniform<i8:f32, 0.5:0>>) -> tensor<2x!quant.uniform<i8:f32, 0.5:0>> {
          %r = "tfl.RELU"(%q) : (tensor<2x!quant.uniform<i8:f32, 0.5:0>>) -> tensor<2x!quant.uniform<i8:f32, 0.5:0>>
          return %r : tensor<2x!quant.uniform<i8:f32, 0.5:0>>
        }""",
)
def integer_io(module: Module) -> None:
    """Drop the QUANTIZE after each float input, and the DEQUANTIZE before each float output.

    The inputs and outputs keep their names and their order. An input that other ops read too stays a float.
    `convert` runs it only with `--integer-io`.
    """
    body = module.main.body
    for at, result in enumerate(body.results):
        if (op := result.defined_by("tfl.DEQUANTIZE")) and op.operands[0].element.is_integer:
            body.terminator.set_operand(at, op.operands[0])
            if not op.is_used:
                op.erase()
    for argument in body.arguments:
        if len(argument.users) != 1 or not argument.element.is_float:
            continue
        (op,) = argument.users
        if op.name == "tfl.QUANTIZE" and op.result.element.is_integer:
            argument.type, argument.source = op.result.type.with_shape(argument.type.shape), op.result.source
            op.result.replace_with(argument)
            op.erase()
