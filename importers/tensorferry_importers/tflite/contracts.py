"""What each builtin op requires of its operands and options. LiteRT declares that nowhere but in its kernels."""

from __future__ import annotations

from collections.abc import Sequence
from inspect import signature

from tensorferry.ir import Op, TensorType
from tensorferry.ir.types import none
from tensorferry.lowering.contracts import breach
from tensorferry.lowering.table import lowers

_LSTM = "2d? 2d*3 1d+? 1d+*3 1d?*4 1d*3 2d? 1d?"  # the weights, peepholes, biases and projection of one direction
_OPERANDS = {
    "num": """ABS AudioSpectrogram BITCAST BUCKETIZE CAST CEIL COMPLEX_ABS COS DENSIFY DEQUANTIZE ELU EXP FLOOR GELU
        HARD_SWISH IMAG LEAKY_RELU LOG LOGICAL_NOT LOGISTIC NEG QUANTIZE REAL RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND
        RSQRT SIGN SIN SQRT SQUARE TANH WHERE ZEROS_LIKE""",
    "float": "FAKE_QUANT",
    "any": "HASHTABLE_SIZE RANK READ_VARIABLE SHAPE SQUEEZE UNIQUE UNPACK",
    "1d+": "L2_NORMALIZATION LOG_SOFTMAX MATRIX_DIAG SOFTMAX",
    "4d": "AVERAGE_POOL_2D DEPTH_TO_SPACE L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION MAX_POOL_2D SPACE_TO_DEPTH",
    "num num": """ADD ATAN2 BITWISE_XOR DIV FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND
        LOGICAL_OR MAXIMUM MINIMUM MUL POW PRELU RIGHT_SHIFT SQUARED_DIFFERENCE SUB""",
    "any any": "ASSIGN_VARIABLE EQUAL NOT_EQUAL",
    "any*3": "HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_LOOKUP SELECT SELECT_V2",
    "any any...": "ADD_N CONCATENATION IF PACK",
    "num int": "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM",
    "any int": "EXPAND_DIMS GATHER REVERSE_SEQUENCE REVERSE_V2",
    "any int1d": "BROADCAST_TO",
    "any int?": "RESHAPE",
    "1d+ intone": "ARG_MAX ARG_MIN CUMSUM TOPK_V2",
    "2d+ 2d+": "BATCH_MATMUL",
    "2d+ 1d+": "MATRIX_SET_DIAG",
    "2d+ int[2]": "RFFT2D",
    "1d+ 2d num?": "FULLY_CONNECTED",
    "float4d": "MaxPoolingWithArgmax2D",
    "4d 4d": "MaxUnpooling2D",
    "float3d": "Landmarks2TransformMatrix Landmarks2TransformMatrixV2",
    "float3d float": "TransformLandmarks",
    "float4d float": "TransformTensorBilinear",
    "4d 4d num?": "CONV_2D DEPTHWISE_CONV_2D",
    "4d 4d num": "Convolution2DTransposeBias",
    "5d 5d num?": "CONV_3D",
    "int[4] 4d 4d num?": "TRANSPOSE_CONV",
    "int[5] 5d 5d num?": "CONV_3D_TRANSPOSE",
    "4d int[2]": "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
    "3d+ int[k] int[k,2]": "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND",
    "anyrd int[r]": "TILE TRANSPOSE",
    "anyrd int[r,2]": "MIRROR_PAD",
    "anyrd int[r,2] any?": "PAD PADV2",
    "anyrd int[r] int[r]": "SLICE",
    "any int[k]*3": "STRIDED_SLICE",
    "rd rd int[r]": "DYNAMIC_UPDATE_SLICE",
    "rd int[r] one": "DILATE",
    "rd one int[r]*3": "REDUCE_WINDOW",
    "any int1d+": "GATHER_ND",
    "int1d+ num int1d": "SCATTER_ND",
    "int1d*2": "BROADCAST_ARGS",
    "int1d any": "FILL",
    "int1d 2d+": "EMBEDDING_LOOKUP",
    "int[n] int[n,k] int[k] [n] 2d+": "EMBEDDING_LOOKUP_SPARSE",
    "intone any1d+": "SPLIT",
    "any1d+ int1d intone": "SPLIT_V",
    "int intone one one": "ONE_HOT",
    "int int1d num one": "SPARSE_TO_DENSE",
    "one*3": "RANGE",
    "1d+ int1d": "SEGMENT_SUM",
    "num int intone": "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM",
    "[n,4] [n] intone one*2 one?": "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5",
    "3d 3d 2d": "TFLite_Detection_PostProcess",
    "3d intone": "Mfcc",
    "2d 2d 2d 1d 2d": "RNN",
    "3d 2d 2d 1d 2d": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "3d 2d 2d 1d 2d 2d 2d 1d 2d 3d? 2d?*2": "BIDIRECTIONAL_SEQUENCE_RNN",
    "2d 2d 2d 1d? 2d": "SVDF",
    f"2d+ {_LSTM} 1d+*2 1d?*4": "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM",
    f"3d {_LSTM} {_LSTM} 1d+*4 3d? 2d?*8": "BIDIRECTIONAL_SEQUENCE_LSTM",
}
_BASIC_LSTM = "2d 2d 2d 1d 2d"
_POSITIVE = ("num_splits", "rank", "block_size")
# The positions of optional operands that need each other: the two weights of an input gate, or of the two directions.
_TOGETHER = {
    "LSTM": [(1, 5)],
    "UNIDIRECTIONAL_SEQUENCE_LSTM": [(1, 5)],
    "BIDIRECTIONAL_SEQUENCE_LSTM": [(1, 5), (18, 22)],
    "BIDIRECTIONAL_SEQUENCE_RNN": [(10, 11)],
}


def flaw(op: Op, operands: Sequence[TensorType]) -> str | None:
    if name := next((name for name in _POSITIVE if isinstance(op.attrs.get(name), int) and op.attrs[name] < 1), None):
        return f"its {name} is {op.attrs[name]}"
    if op.attrs.get("kernel_type") == "BASIC":
        return breach(_BASIC_LSTM, operands)
    if name := _missing_option(op):
        return f"it lacks the option {name}"
    given = {at for at, each in enumerate(operands) if each.element is not none}
    for a, b in _TOGETHER.get(op.kind, ()):
        if (a in given) != (b in given):
            return f"it has only one of its operands {a + 1} and {b + 1}"
    contract = next((each for each, kinds in _OPERANDS.items() if op.kind in kinds.split()), None)
    return breach(contract or _as_lowered(op), operands)


def _missing_option(op: Op) -> str | None:
    """The options of a builtin op have defaults in the schema. Those of a custom op are whatever the file holds."""
    if op.kind.isupper() or op.name not in lowers.by_root:
        return None
    parameters = signature(lowers.by_root[op.name][-1].function).parameters.values()
    needed = (each.name for each in parameters if each.kind is each.KEYWORD_ONLY and each.default is each.empty)
    return next((name for name in needed if name not in op.attrs), None)


def _as_lowered(op: Op) -> str:
    """The contract of an op that is not in the table: as many operands as its lowering takes."""
    if op.name not in lowers.by_root:
        return "any?..."
    parameters = signature(lowers.by_root[op.name][-1].function).parameters.values()
    rest = "any..." if op.kind.startswith("STABLEHLO") else "any?..."  # StableHLO has no optional operands
    return " ".join(
        rest if each.kind is each.VAR_POSITIONAL else "any" if each.default is each.empty else "any?"
        for each in parameters
        if each.kind < each.KEYWORD_ONLY
    )
