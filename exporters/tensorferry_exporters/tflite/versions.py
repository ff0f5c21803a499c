"""The version of an op: the lowest one whose kernel has every feature that the op uses.

A runtime refuses a version that is newer than its own kernel, and a delegate leaves such an op on the CPU. So a version
that is too high costs reach, and one that is too low lets an old runtime compute nonsense. The numbers are LiteRT's.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias

from tensorferry.ir import Element, Op, Value

# isort: off
from tensorferry.ir.types import (
    bf16, boolean, c64, f16, f32, f64, i2, i4, i8, i16, i32, i64, none, string, u4, u8, u16, u32,
)  # fmt: skip
# isort: on

ByElement: TypeAlias = Mapping[Element, int]
Features: TypeAlias = Mapping[int, object]  # each version, and whether the op uses what that version added


def _for_all(kinds: str, versions: ByElement) -> dict[str, ByElement]:
    return dict.fromkeys(kinds.split(), versions)


# The version that each element type needs in the op's main operand, which is the first one but for these ops.
_MAIN_OPERAND = {"EMBEDDING_LOOKUP": 1, "FILL": 1, "SPARSE_TO_DENSE": 2, "SPLIT": 1, "TRANSPOSE_CONV": 1}
_BY_ELEMENT: dict[str, ByElement] = {
    **_for_all("DEPTH_TO_SPACE GREATER L2_NORMALIZATION LESS_EQUAL LOG_SOFTMAX SPACE_TO_DEPTH SPLIT_V", {i8: 2}),
    **_for_all("SQUARED_DIFFERENCE SUM TRANSPOSE_CONV", {i8: 2}),
    **_for_all("AVERAGE_POOL_2D BATCH_MATMUL GREATER_EQUAL LESS LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD", {i8: 2, i16: 3}),
    **_for_all("REDUCE_MAX REDUCE_MIN RELU6 RSQRT SOFTMAX TANH TOPK_V2", {i8: 2, i16: 3}),
    **_for_all("BATCH_TO_SPACE_ND MAXIMUM MINIMUM RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", {i8: 2, i16: 4}),
    **_for_all("EXP FLOOR_MOD LOG REDUCE_PROD SQRT", {i8: 2, i16: 2}),
    **_for_all("ARG_MAX ARG_MIN", {i8: 2, boolean: 3}),
    **_for_all("PAD PADV2", {i8: 2, i16: 3, boolean: 5}),
    "ABS": {i8: 2, u8: 2, i16: 3, i32: 5},
    "ADD": {i8: 2, i64: 4, f16: 6},
    "BROADCAST_TO": {i8: 3, i16: 3},
    "CONCATENATION": {i8: 2, i16: 3, u32: 4, i4: 5},
    "CONV_2D": {i8: 3, i16: 4},
    "DEPTHWISE_CONV_2D": {i8: 3, i16: 5},
    "DEQUANTIZE": {i8: 2, i16: 3, f16: 3, i4: 6, i2: 7, u4: 8},
    "DYNAMIC_UPDATE_SLICE": {f16: 3, i16: 4, i4: 5, bf16: 6},
    "EMBEDDING_LOOKUP": {i4: 4, i2: 5},
    "EQUAL": {i8: 2, string: 3, i16: 5},
    "FILL": {boolean: 2, string: 2, i8: 3, i16: 3, f16: 4},
    "FLOOR_DIV": {f32: 2, i8: 3, i16: 3},
    "FULLY_CONNECTED": {i8: 4, i16: 7},
    "GATHER": {i8: 2, boolean: 3, i16: 4, i4: 7},
    "GATHER_ND": {string: 2, i16: 3, boolean: 5},
    "GELU": {i8: 2, u8: 2},
    "LEAKY_RELU": {i16: 2},
    "LSTM": {i16: 5},
    "MUL": {i8: 2, i16: 4, i64: 5, c64: 6, u32: 7, f16: 8},
    "NOT_EQUAL": {i8: 2, string: 3, i16: 4},
    "PACK": {i8: 2, i16: 3, u32: 4},
    "RANGE": {i64: 2},
    "RELU": {i8: 2, u8: 2, i16: 3},
    "REVERSE_V2": {boolean: 2, i8: 3},
    "SIGN": {i32: 2},
    "SLICE": {i8: 2, string: 3, i16: 4, u32: 6, i4: 7},
    "SPACE_TO_BATCH_ND": {i8: 2, i16: 4},
    "SPARSE_TO_DENSE": {i64: 2, i8: 3, u8: 3},
    "SPLIT": {i8: 2, i32: 3, i16: 4},
    "SQUEEZE": {string: 2},
    "STRIDED_SLICE": {i8: 2, boolean: 3, string: 5, u32: 7},
    "SUB": {i8: 2, i64: 4},
    "SVDF": {i8: 3},
    "TILE": {string: 2, i8: 3},
    "TRANSPOSE": {i8: 2, boolean: 3, i16: 5, i4: 7, bf16: 8},
    "UNIDIRECTIONAL_SEQUENCE_LSTM": {i16: 5},
    "UNPACK": {i8: 2, u8: 2, boolean: 3, i16: 4, f16: 5, bf16: 5},
}
_CASTS = {u32: 2, i8: 3, u16: 4, f16: 5, f64: 5, i4: 6, bf16: 7, i2: 8, u4: 8}


def op_version(op: Op) -> int:
    version = 1
    if versions := _BY_ELEMENT.get(op.kind):
        version = versions.get(op.operands[_MAIN_OPERAND.get(op.kind, 0)].element, 1)
    if features := _FEATURES.get(op.kind):
        version = max([version, *(needed for needed, is_used in features(op).items() if is_used)])
    return version


def _rank(value: Value) -> int:
    return len(value.type.shape or ())


def _is_per_channel(value: Value) -> bool:
    return value.type.quantization is not None and value.type.quantization.axis is not None


def _is_hybrid(op: Op, weights: int = 1) -> bool:
    """Whether it takes floats and has integer weights."""
    return op.operands[0].element is f32 and op.operands[weights].element is i8


def _is_asymmetric(op: Op, weights: int = 1) -> bool:
    return _is_hybrid(op, weights) and bool(op.attrs.get("asymmetric_quantize_inputs"))


def _names_its_bias_type(op: Op) -> bool:
    return op.result.element is i16 and op.attrs.get("quantized_bias_type", f32) is not f32


def _is_plain_int16(op: Op) -> bool:
    return op.operands[0].element is i16 and op.operands[0].type.quantization is None


def _has_any_int16_scale(op: Op) -> bool:
    """The first int16 kernels took only scales that are powers of two."""
    return op.result.element is i16 and not op.attrs.get("pot_scale_int16", True)


def _broadcasts_past_four_axes(op: Op) -> bool:
    x, y = op.operands
    return x.type.shape != y.type.shape and max(_rank(x), _rank(y)) > 4


def _enlarges(op: Op) -> bool:
    x, y, result = (value.type.quantization for value in (*op.operands, op.result))
    return bool(x and y and result and x.scales[0] * y.scales[0] >= result.scales[0])


def _convolution(op: Op) -> Features:
    x, weights = op.operands[:2]
    channels = x.type.shape[-1] if x.type.shape else None
    return {
        2: _is_hybrid(op),
        5: _is_hybrid(op) and _is_per_channel(weights),
        6: isinstance(channels, int) and weights.type.shape and weights.type.shape[-1] != channels,  # it has groups
        7: weights.element is i4,
        8: _names_its_bias_type(op),
    }


def _depthwise_convolution(op: Op) -> Features:
    return {
        2: op.attrs.get("dilation_w_factor", 1) != 1 or op.attrs.get("dilation_h_factor", 1) != 1,
        4: _is_hybrid(op),
        6: _is_hybrid(op) and _is_per_channel(op.operands[1]),
        7: op.operands[1].element is i4,
    }


def _fully_connected(op: Op) -> Features:
    x, weights = op.operands[:2]
    return {
        2: op.attrs.get("weights_format", "DEFAULT") != "DEFAULT",
        3: _is_hybrid(op),
        5: op.attrs.get("keep_num_dims"),
        6: len(op.operands) == 2,
        8: weights.op and weights.op.attrs.get("stored_sparse"),
        9: _is_asymmetric(op),
        10: weights.element is i4,
        11: _names_its_bias_type(op),
        12: _is_hybrid(op) and _is_per_channel(weights),
        13: weights.element is i4 and x.element is i16,
        14: weights.element is i2,
    }


def _transposed_convolution(op: Op) -> Features:
    return {
        3: len(op.operands) == 4 and op.operands[3].element is not none,
        4: op.attrs.get("fused_activation_function", "NONE") != "NONE",
        5: _names_its_bias_type(op),
    }


def _lstm(op: Op) -> Features:
    return {2: op.attrs.get("kernel_type") == "BASIC", 3: _is_hybrid(op, 2), 4: _is_asymmetric(op, 2)}


def _sequence_lstm(op: Op) -> Features:
    return {2: _is_hybrid(op, 2), 3: _is_asymmetric(op, 2), 4: op.attrs.get("diagonal_recurrent_tensors")}


def _strided_slice(op: Op) -> Features:
    changes_axes = op.attrs.get("ellipsis_mask") or op.attrs.get("new_axis_mask")
    return {4: _rank(op.operands[0]) > 4, 6: changes_axes, 8: op.attrs.get("offset")}


def _quantize(op: Op) -> Features:
    elements = op.operands[0].element, op.result.element
    return {2: op.result.element is i16, 3: _is_per_channel(op.result), 4: i4 in elements, 5: u4 in elements}


_FEATURES: dict[str, Callable[[Op], Features]] = {
    **dict.fromkeys(("MAXIMUM", "MINIMUM"), lambda op: {3: _broadcasts_past_four_axes(op)}),
    **dict.fromkeys(("PAD", "PADV2"), lambda op: {4: _rank(op.operands[0]) > 4}),
    **dict.fromkeys(("BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND"), lambda op: {3: _rank(op.operands[0]) != 4}),
    **dict.fromkeys(
        ("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_LSTM"),
        lambda op: {2: _is_hybrid(op, 2), 3: _is_asymmetric(op, 2)},
    ),
    "ABS": lambda op: {4: _is_plain_int16(op)},
    "ADD": lambda op: {3: _has_any_int16_scale(op), 5: _is_plain_int16(op)},
    "BATCH_MATMUL": lambda op: {4: _is_asymmetric(op)},
    "BROADCAST_TO": lambda op: {2: True},  # its first version was withdrawn
    "CAST": lambda op: {_CASTS.get(value.element, 1): True for value in (op.operands[0], op.result)},
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _depthwise_convolution,
    "DEQUANTIZE": lambda op: {5: _is_per_channel(op.operands[0])},
    "DIV": lambda op: {2: _broadcasts_past_four_axes(op)},
    "DYNAMIC_UPDATE_SLICE": lambda op: {2: op.operands[2].element is i64},
    "EMBEDDING_LOOKUP": lambda op: {4: _is_per_channel(op.operands[1])},
    "FAKE_QUANT": lambda op: {2: op.attrs.get("narrow_range")},
    "FULLY_CONNECTED": _fully_connected,
    "GATHER": lambda op: {5: op.attrs.get("batch_dims"), 6: op.operands[1].element is i16},
    "GATHER_ND": lambda op: {4: op.operands[1].element is i16},
    "LSTM": _lstm,
    "MUL": lambda op: {3: _enlarges(op), 7: _is_plain_int16(op)},
    "QUANTIZE": _quantize,
    "RESIZE_BILINEAR": lambda op: {3: op.attrs.get("half_pixel_centers")},
    "RESIZE_NEAREST_NEIGHBOR": lambda op: {3: op.attrs.get("half_pixel_centers") or op.attrs.get("align_corners")},
    "SELECT": lambda op: {3: max(map(_rank, op.operands)) == 5},
    "SLICE": lambda op: {5: _rank(op.operands[0]) > 4},
    "STRIDED_SLICE": _strided_slice,
    "SUB": lambda op: {3: _broadcasts_past_four_axes(op), 5: _has_any_int16_scale(op)},
    "SVDF": lambda op: {2: _is_hybrid(op), 4: _is_asymmetric(op)},
    "TOPK_V2": lambda op: {3: i16 in (op.operands[1].element, op.results[1].element)},
    "TRANSPOSE": lambda op: {4: (rank := _rank(op.operands[0])) > 4, 6: rank > 5, 8: rank > 6},
    "TRANSPOSE_CONV": _transposed_convolution,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _sequence_lstm,
    "WHERE": lambda op: {2: op.operands[0].element is not boolean},
}
