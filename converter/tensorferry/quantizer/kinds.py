"""What LiteRT's integer kernels ask of each kind of op."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

from tensorferry.ir import Array, Module, Op, Quantization, Value
from tensorferry.ir.types import f32, i8, i16
from tensorferry.lowering.walk import ACTIVATION
from tensorferry.quantizer.steps import Range


def _kinds(names: str) -> frozenset[str]:
    return frozenset(names.split())


class Layer(NamedTuple):
    """Where an op with weights has its input and its bias, and which axis of the weights counts its outputs."""

    input: int = 0
    bias: int = 2
    axis: int = 0


WEIGHTS = 1  # the position of every layer's weights
LAYERS = {
    "CONV_2D": Layer(),
    "DEPTHWISE_CONV_2D": Layer(axis=3),
    "FULLY_CONNECTED": Layer(),
    "TRANSPOSE_CONV": Layer(input=2, bias=3),
}

# These move or pick stored integers, so all their float operands and results must have the same steps.
MOVES = _kinds(
    "BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE EXPAND_DIMS FILL GATHER "
    "GATHER_ND MAXIMUM MAX_POOL_2D MINIMUM MIRROR_PAD PACK PAD PADV2 REDUCE_MAX REDUCE_MIN RESHAPE "
    "RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SELECT SELECT_V2 SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE "
    "STRIDED_SLICE TILE TOPK_V2 TRANSPOSE UNPACK"
)
BLENDS = _kinds("AVERAGE_POOL_2D RESIZE_BILINEAR")  # they keep the steps too, but round anew
DECISIONS = _kinds("ARG_MAX ARG_MIN EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL")
KEEP_STEPS = MOVES | BLENDS | DECISIONS
VARIABLES = _kinds("ASSIGN_VARIABLE READ_VARIABLE")
MEASURES = _kinds("RANK SHAPE")

CLAMPS = {"RELU": Range(0, inf), "RELU6": Range(0, 6), "RELU_0_TO_1": Range(0, 1), "RELU_N1_TO_1": Range(-1, 1)}

# The kernels of these take the steps of their result for granted.
FIXED_STEPS = {
    **{(kind, i8): Quantization((2**-8,), (-128,)) for kind in ("LOGISTIC", "SOFTMAX")},
    **{(kind, i8): Quantization((2**-7,), (0,)) for kind in ("L2_NORMALIZATION", "TANH")},
    **{(kind, i16): Quantization((2**-15,), (0,)) for kind in ("LOGISTIC", "SOFTMAX", "TANH")},
    ("LOG_SOFTMAX", i8): Quantization((2**-4,), (127,)),
}
# The kernels of these stop if the result's steps are finer than this share of an operand's.
FINEST = {"ADD": 2**-13, "SUB": 2**-13, "HARD_SWISH": 2**-6}

_RESCALE = _kinds(
    "ABS ADD BATCH_MATMUL DIV ELU EXP GELU HARD_SWISH L2_NORMALIZATION LEAKY_RELU LOG LOGISTIC LOG_SOFTMAX MEAN MUL "
    "PRELU RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RSQRT SOFTMAX SQRT SQUARED_DIFFERENCE SUB SUM TANH"
)
ONLY_INT8 = _kinds(
    "ARG_MAX ARG_MIN DEPTH_TO_SPACE DIV ELU HARD_SWISH L2_NORMALIZATION LOG_SOFTMAX PRELU RELU_0_TO_1 RELU_N1_TO_1 "
    "SPACE_TO_DEPTH SQUARED_DIFFERENCE"
)
_HAVE_KERNELS = KEEP_STEPS | VARIABLES | MEASURES | _RESCALE


def is_float(value: Value) -> bool:
    return value.element is f32


def is_activation(value: Value) -> bool:
    """Whether it is a float tensor that is computed when the model runs."""
    return is_float(value) and value.constant is None


def touches_floats(op: Op) -> bool:
    return op.name not in ("tfl.const", "func.return") and any(
        value.element.kind in ("float", "complex") for value in (*op.operands, *op.results)
    )


def clamp_of(op: Op) -> Range | None:
    """The ends to which an op holds its result, by itself or by its fused activation."""
    return CLAMPS.get(op.attrs.get(ACTIVATION, op.kind))


def has_state(module: Module) -> bool:
    return any(module.main.body.walk("tfl.ASSIGN_VARIABLE"))


def bias_of(op: Op) -> Array | None:
    position = LAYERS[op.kind].bias
    return op.operands[position].constant if position < len(op.operands) else None


def variable_of(op: Op) -> tuple[str, str] | None:
    """The variable that an op reads or assigns, unless its handle comes from elsewhere."""
    handle = op.operands[0].defined_by("tfl.VAR_HANDLE")
    return (handle.attrs.get("container", ""), handle.attrs.get("shared_name", "")) if handle else None


def is_at_an_end(op: Op) -> bool:
    """Whether it is a cast of an input of the model, or to an output. That belongs to a float interface."""
    if op.kind != "CAST" or is_float(op.operands[0]) == is_float(op.result):
        return False
    if is_float(op.result):
        return all(user.name == "func.return" for user in op.result.users)
    return op.operands[0].op is None


def why_float(op: Op) -> str | None:
    """Why an op that touches floats cannot work on integers instead, if it cannot."""
    if other := [each for each in (*op.operands, *op.results) if each.element.kind in ("float", "complex")]:
        if not all(map(is_float, other)):
            return f"it computes in {next(each.element for each in other if not is_float(each))}"
    if layer := LAYERS.get(op.kind):
        stored = [op.operands[WEIGHTS], *op.operands[layer.bias :]]
        return "its weights are computed while the model runs" if any(map(is_activation, stored)) else None
    if op.kind == "CAST":
        return "it rounds floats to whole numbers" if is_float(op.operands[0]) else None
    if op.kind in VARIABLES and variable_of(op) is None:
        return "its variable is not known while converting"
    if op.kind in ("WHILE", "IF"):
        return "it is a loop or a branch that depends on the data"
    return None if op.dialect == "tfl" and op.kind in _HAVE_KERNELS else "LiteRT has no integer kernel for it"
