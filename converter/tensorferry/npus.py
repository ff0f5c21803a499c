"""What each NPU's compiler takes, as data. The facts are those of Arm's Vela 5.2, and the tests hold them against it.

None of these NPUs has floats. Given a .tflite, Vela leaves an op that the NPU lacks to the CPU. Given TOSA, it fails.
"""

from __future__ import annotations

from typing import NamedTuple


class Npu(NamedTuple):
    name: str  # for --for
    title: str  # as messages show it
    lite_ops: frozenset[str]  # the builtin ops of a .tflite that it can run, some only within limits on their sizes
    tosa_ops: frozenset[str]
    # What the smaller ones lack. Of each, they have a special case, from which some of the rest can be built.
    resizes: bool = False  # by any factor, and not only by repeating each pixel 2, 4 or 8 times
    truncates: bool = False  # it has a right shift that does not round, and a cast that wraps around
    scales_sums: bool = False  # of int32 by any multiplier, as part of the add
    takes_computed_weights: bool = False
    multiplies_int16_matrices: bool = False
    transposes: bool = False  # as it writes a result, and not in slow copies of at most 65,536 entries along an axis
    most_argmax_classes: int | None = 127  # if there is a limit, they must be int8 and on the last axis
    most_padded_stride: int | None = 3  # of a window that is padded, dilated or depthwise
    most_padded_pool_side: int | None = 8  # of an average pool
    activations: tuple[str, ...] = ("int8", "uint8", "int16")  # the quantized types that its layers work on
    only_int8: tuple[str, ...] = ("GELU",)  # those of `lite_ops` that it cannot run on int16


class ForNpu(NamedTuple):
    """On a module that is being converted for an NPU. Rules then choose, among exact forms, those that it runs."""

    npu: Npu | None = None


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_U55 = Npu(
    "ethos-u55",
    "the Ethos-U55",
    lite_ops=_names("""
        ABS ADD ARG_MAX AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION CONV_2D DEPTHWISE_CONV_2D ELU EXP EXPAND_DIMS
        FULLY_CONNECTED GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC MAXIMUM MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL NEG PACK
        PAD PADV2 PRELU QUANTIZE REDUCE_MAX REDUCE_MIN RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR
        RESIZE_NEAREST_NEIGHBOR REVERSE_V2 RSQRT SLICE SOFTMAX SPLIT SPLIT_V SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE
        SUB SUM TANH TILE TRANSPOSE TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK"""),
    tosa_ops=_names("""
        abs add argmax arithmetic_right_shift avg_pool2d cast clamp clz concat const const_shape conv2d conv3d
        depthwise_conv2d identity logical_left_shift matmul max_pool2d maximum minimum mul negate pad reduce_max
        reduce_min reduce_sum rescale reshape resize reverse slice sub table tile transpose transpose_conv2d
        variable_read variable_write"""),
    only_int8=("BATCH_MATMUL", "GELU"),
)
_U85 = Npu(
    "ethos-u85",
    "the Ethos-U85",
    lite_ops=_U55.lite_ops
    | _names("""
        ASSIGN_VARIABLE CAST DIV EQUAL GATHER GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_NOT LOGICAL_OR
        NOT_EQUAL READ_VARIABLE REDUCE_ALL REDUCE_ANY SCATTER_ND SELECT SELECT_V2"""),
    tosa_ops=_U55.tosa_ops
    | _names("""
        bitwise_and bitwise_not bitwise_or bitwise_xor equal gather greater greater_equal intdiv logical_and logical_not
        logical_or logical_right_shift logical_xor reduce_all reduce_any scatter select"""),
    resizes=True,
    truncates=True,
    scales_sums=True,
    takes_computed_weights=True,
    multiplies_int16_matrices=True,
    transposes=True,
    most_argmax_classes=None,
    most_padded_stride=None,
    most_padded_pool_side=None,
)
NPUS = {each.name: each for each in (_U55, _U55._replace(name="ethos-u65", title="the Ethos-U65"), _U85)}
