"""The lowering walk for a model with quantized tensors. Core values are plain integers: source ops have the scales."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from tensorferry.errors import Unsupported
from tensorferry.ir import Block, Function, Module, Op, TensorType, Value
from tensorferry.ir.types import f32, i8, u8
from tensorferry.lowering.state import tensor
from tensorferry.lowering.table import kernels
from tensorferry.lowering.walk import ACTIVATION, Lowering, lowering
from tensorferry.rewrite.rules import Rule
from tensorferry_importers.tflite.quantized.table import load_kernels
from tensorferry_importers.tflite.quantized.tensors import UNSIGNED_SHIFT, Encoded, Encoding, is_quantized, unsigned

# LiteRT's kernels for these, and for StableHLO, take the stored integers as they are, whatever their scales.
_BLIND_TO_SCALES = frozenset((
    "tfl.ASSIGN_VARIABLE", "tfl.BITCAST", "tfl.BITWISE_XOR", "tfl.CALL", "tfl.CAST", "tfl.DENSIFY", "tfl.DILATE",
    "tfl.FILL", "tfl.FLOOR_DIV", "tfl.FLOOR_MOD", "tfl.HASHTABLE_LOOKUP", "tfl.IF", "tfl.MATRIX_DIAG", "tfl.NEG",
    "tfl.ONE_HOT", "tfl.RANK", "tfl.READ_VARIABLE", "tfl.REDUCE_WINDOW", "tfl.RIGHT_SHIFT", "tfl.SCATTER_ND",
    "tfl.SHAPE", "tfl.SPARSE_TO_DENSE", "tfl.UNIQUE", "tfl.WHERE", "tfl.WHILE", "tfl.ZEROS_LIKE", "tfl.const",
    "tfl.read_state", "tfl.write_state",
))  # fmt: skip
# With floats beside their quantized weights, these quantize the floats anew on each call.
_HYBRID = frozenset((
    "tfl.BATCH_MATMUL", "tfl.BIDIRECTIONAL_SEQUENCE_LSTM", "tfl.BIDIRECTIONAL_SEQUENCE_RNN", "tfl.CONV_2D",
    "tfl.DEPTHWISE_CONV_2D", "tfl.FULLY_CONNECTED", "tfl.LSTM", "tfl.RNN", "tfl.SVDF", "tfl.TRANSPOSE_CONV",
    "tfl.UNIDIRECTIONAL_SEQUENCE_LSTM", "tfl.UNIDIRECTIONAL_SEQUENCE_RNN",
))  # fmt: skip
# These only move bytes, so uint8 from the model's input goes through them as it is.
_BLIND_TO_SIGNS = frozenset((
    "tfl.CONCATENATION", "tfl.EXPAND_DIMS", "tfl.PACK", "tfl.RESHAPE", "tfl.SLICE", "tfl.SPLIT", "tfl.SPLIT_V",
    "tfl.SQUEEZE", "tfl.STRIDED_SLICE", "tfl.TRANSPOSE", "tfl.UNPACK",
))  # fmt: skip
_ACTIVATION_RANGES = {"RELU": (0, float("inf")), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


def is_hybrid(op: Op) -> bool:
    return op.name in _HYBRID and op.result.element is f32


def _needs_kernel(op: Op) -> bool:
    """Arithmetic on int32 is plain in LiteRT too, even where the file gives it a scale."""
    if op.dialect != "tfl" or op.name in _BLIND_TO_SCALES or op.kind.startswith("STABLEHLO_"):
        return False
    return any(is_quantized(value.type) and value.element.bits <= 16 for value in (*op.operands, *op.results))


def _keeps_steps(op: Op) -> bool:
    return len({value.type.quantization for value in (*op.operands, *op.results) if value.element is u8}) == 1


def _is_shifted(old: Value, new: Any) -> bool:
    return old.element is u8 and isinstance(new, Value) and new.element is i8


def stored(old: Value, new: Any) -> Any:
    """A translated value as the source stores it."""
    if not _is_shifted(old, new):
        return new
    value = unsigned(new)
    value.source = lowering().source_of(old)
    return value


def activated_steps(op: Op, result: Value, encoding: Encoding) -> Value:
    activation = op.attrs.get(ACTIVATION, "NONE")
    if activation == "NONE":
        return result
    if activation not in _ACTIVATION_RANGES:
        raise Unsupported(f"its fused activation is {activation}, which LiteRT does not apply to quantized values")
    return encoding.limited(result, *_ACTIVATION_RANGES[activation])


def report_inexact(reason: str) -> None:
    """The current op's result may be one step from LiteRT's. The summary says so, and the check allows it."""
    module, op = lowering().module, lowering().current_op
    module.note(f"{op.kind} may be one step from LiteRT: {reason}")


def report_fault(fault: str) -> None:
    """LiteRT's kernel for the current op is wrong here. It is followed all the same, and the summary says so."""
    kind = lowering().current_op.kind
    lowering().module.note(f"LiteRT's quantized {kind} gives wrong values {fault}. The converted model gives the same")


def _described(type: TensorType) -> dict[str, Any]:
    """A tensor's quantization as an attribute. It includes the stored type, because TOSA shows uint8 as int8."""
    fields = {"type": type.element.label, **type.quantization._asdict()} if type.quantization else {}
    return {name: field for name, field in fields.items() if field is not None}


class QuantizedLowering(Lowering):
    """Only kernels see uint8 as int8. Every other op, and the edge of every block, gets the source's own bits."""

    def translate(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        self.current_op = op
        if not _needs_kernel(op) or self.rules.name_for(op.name) in self.disabled:
            return self.ordinarily(op, operands)
        return self.quantized(op, operands)

    def quantized(self, op: Op, operands: list[Any]) -> Sequence[Value]:
        raise NotImplementedError

    def ordinarily(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        return super().translate(op, list(map(stored, op.operands, operands)))

    def by_kernel(self, op: Op, operands: list[Any], shifts_unsigned: bool = True) -> Sequence[Value]:
        def apply(rule: Rule, op: Op, operands: list[Any]) -> Any:
            tensors = [new and Encoded(new, old.type, shifts_unsigned) for old, new in zip(op.operands, operands)]
            results = rule.function(*tensors, **self.attributes(op, rule))
            if not isinstance(results, Value):
                return results
            if ACTIVATION in (rule.reads or ()):
                return [results]
            return [activated_steps(op, results, Encoding(op.result.type, shifts_unsigned))]

        load_kernels(op.name)
        results = self.dispatch(kernels, op, operands, apply)
        if results is not NotImplemented:
            return cast("Sequence[Value]", results)
        if not self.rules.for_op(op.name, self.toolkit):
            raise self.refusal(op)
        raise Unsupported("there is no kernel for it on quantized tensors", "add one with --plugin")

    def inline(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        return list(map(stored, block.results, super().inline(block, arguments)))

    def keep(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        results = list(map(tensor, super().keep(op, operands)))
        if any(is_quantized(value.type) for value in (*op.operands, *op.results)) and results and results[0].op:
            given = [old for old, new in zip(op.operands, operands) if new is not None]
            results[0].op.attrs["input_quantization"] = tuple(_described(value.type) for value in given)
            results[0].op.attrs["output_quantization"] = tuple(_described(value.type) for value in op.results)
        return results

    def record(self, old: Value, new: Any) -> None:
        if not _is_shifted(old, new):
            super().record(old, new)
        elif new.source is None and (source := self.source_of(old)):
            new.source = source._replace(shift=UNSIGNED_SHIFT)


class ExactLowering(QuantizedLowering):
    """LiteRT's own arithmetic. An op that has no kernel here is refused, never run in floats."""

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.hybrid_weights: list[tuple[Value, bool]] = []

    def quantized(self, op: Op, operands: list[Any]) -> Sequence[Value]:
        if not is_hybrid(op):
            stays_unsigned = op.name in _BLIND_TO_SIGNS and not any(map(_is_shifted, op.operands, operands))
            return self.by_kernel(op, operands, shifts_unsigned=not (stays_unsigned and _keeps_steps(op)))
        from tensorferry_importers.tflite.quantized import hybrid, weights

        floats, asymmetric = weights.hybrid_operands(op, operands), hybrid.is_asymmetric(op)
        self.hybrid_weights += [(new, asymmetric) for new, given in zip(floats, operands) if new is not given]
        return self.ordinarily(op, floats)

    def function(self, old: Function) -> Function:
        new = super().function(old)
        if self.hybrid_weights:
            from tensorferry_importers.tflite.quantized import hybrid

            for weights, asymmetric in self.hybrid_weights:
                hybrid.multiply_in_integers(weights, asymmetric)
        return new
