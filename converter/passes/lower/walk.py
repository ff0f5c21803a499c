"""The walk that lowers source ops. It types and folds as it builds, so a source op has no second shape rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Module, Op, TensorType, Value
from tensorferry.ir.types import none
from tensorferry.passes.lower.table import load_lowerings, lowers
from tensorferry.rewrite.passes import graph_pass
from tensorferry.rewrite.rules import Rule
from tensorferry.rewrite.translator import Translator

ACTIVATION = "fused_activation_function"


def activated(x: Value, activation: str) -> Value:
    """Apply the activation that a .tflite op has fused in."""
    match activation:
        case "NONE":
            return x
        case "RELU":
            return core.relu(x)
        case "RELU6":
            return core.clamp(x, low=0, high=6)
        case "RELU_N1_TO_1":
            return core.clamp(x, low=-1, high=1)
    raise Unsupported(f"its fused activation is {activation}, which LiteRT does not apply")


def _declared_defaults(op: Op) -> Mapping[str, Any]:
    """The defaults of the op's attributes, apart from those that only repeat the types and number of its operands."""
    if op.name.startswith("tf."):
        from tensorferry.schemas.tf_ops import attribute_defaults

        return attribute_defaults(op.kind)
    from tensorferry.schemas.tflite import option_defaults

    return option_defaults(op.kind)


class Lowering(Translator):
    rules = lowers

    def translate(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        if (array := op.results[0].constant if op.results else None) is not None:
            return [core.const(array, op.results[0].element)]
        if op.name == "tfl.no_value":
            return [None]
        if op.dialect in ("tf", "tfl"):
            load_lowerings(op.dialect)
        return super().translate(op, operands)

    def apply(self, rule: Rule, op: Op, operands: list[Any]) -> Any:
        results = super().apply(rule, op, operands)
        applies_its_own = rule.reads is None or ACTIVATION in rule.reads
        if ACTIVATION in op.attrs and isinstance(results, Value) and not applies_its_own:
            return activated(results, op.attrs[ACTIVATION])
        return results

    def attributes(self, op: Op, rule: Rule) -> dict[str, Any]:
        """An attribute that the rule does not read must hold its default: a forgotten one is never a wrong model."""
        defaults = _declared_defaults(op)
        attrs = {**defaults, **op.attrs}
        if rule.reads is None:
            return attrs
        for name, default in defaults.items():
            if attrs[name] != default and name not in rule.reads and name not in rule.ignores and name != ACTIVATION:
                raise Unsupported(f"{name}={attrs[name]!r} is not supported")
        return {name: attrs[name] for name in rule.reads if name in attrs}

    def refusal(self, op: Op) -> Unsupported:
        return Unsupported(
            "there is no lowering for this op", "cut it off with --input or --output, or add one with --plugin"
        )

    def boundary_type(self, argument: Value) -> TensorType:
        return argument.type.with_element(argument.element)

    def guessed_types(self, op: Op) -> list[TensorType]:
        return [result.type.with_element(result.element) for result in op.results if result.element is not none]


@graph_pass(
    before="""
        func.func @main(%x: tensor<2x3xf32>) -> tensor<*xf32> {
          %y = "tf.Relu6"(%x) {T = f32} : (tensor<2x3xf32>) -> tensor<*xf32>
          return %y : tensor<*xf32>
        }""",
    after="""
        func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
          %y = "core.clamp"(%x) {low = 0, high = 6} : (tensor<2x3xf32>) -> tensor<2x3xf32>
          return %y : tensor<2x3xf32>
        }""",
)
def lower(module: Module, *, quantized: str = "exact") -> None:
    """Rewrite `@main` in core ops, with its calls inlined.

    With `quantized=exact`, quantized ops become LiteRT's integer arithmetic. With `simulated` they become float ops
    between a dequantize and a quantize.
    """
    module.functions = {"main": Lowering(module).function(module.main)}
