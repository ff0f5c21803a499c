"""One float op of each kind that LiteRT can also run on integers."""

from tests.support.cases import case, const, float32, int32, noise

IMAGE, POSITIVE, OTHER = noise(1, 4, 6, 4), noise(3, 8, low=0.5, high=3), noise(1, 4, 6, 4, low=-1, high=5, seed=1)
STRIDES = {"stride_w": 1, "stride_h": 1}
POOL = {"filter_width": 2, "filter_height": 2, "padding": "VALID", **STRIDES}
PADS, MASK = const([[0, 0], [1, 1], [2, 0], [0, 0]]), noise(1, 4, 6, 4, dtype="bool")
UNARY = "ABS ELU EXP GELU HARD_SWISH L2_NORMALIZATION LOGISTIC LOG_SOFTMAX RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 TANH"
COMPARISONS = "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL"
ROWS = {
    **{kind: case(IMAGE) for kind in UNARY.split()},
    **{kind: case(POSITIVE) for kind in ("LOG", "RSQRT", "SQRT")},
    **{kind: case(IMAGE, OTHER) for kind in ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")},
    **{kind: case(IMAGE, const([1, 2])) for kind in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")},
    **{kind: case(IMAGE, **POOL) for kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D")},
    **{kind: case(IMAGE, const([8, 12])) for kind in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")},
    **{kind: case(IMAGE, PADS) for kind in ("PAD", "MIRROR_PAD")},
    **{kind: case(MASK, IMAGE, OTHER, results="float32") for kind in ("SELECT", "SELECT_V2")},
    **{kind: case(IMAGE, block_size=2) for kind in ("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")},
    **{kind: case(float32([-3, 0, 2, 9]), float32([1, 0, 2, -4]), results="bool") for kind in COMPARISONS.split()},
    **{
        kind: case(float32([[1, 5, 2]]), const(1), results="int32", output_type="int32")
        for kind in ("ARG_MAX", "ARG_MIN")
    },
    "BATCH_MATMUL": case(noise(2, 3, 8), noise(2, 8, 5)),
    "BATCH_TO_SPACE_ND": case(noise(4, 2, 2, 3), const([2, 2]), const([[0, 0], [0, 0]])),
    "BROADCAST_TO": case(noise(1, 4), const([3, 4]), version=2),
    "CAST": case(noise(9, dtype="uint8"), results="float32"),
    "CONCATENATION": case(IMAGE, OTHER, axis=3),
    "CONV_2D": case(IMAGE, const(noise(5, 3, 3, 4)), const(noise(5)), fused_activation_function="RELU", **STRIDES),
    "DEPTHWISE_CONV_2D": case(IMAGE, const(noise(1, 3, 3, 8)), const(noise(8)), depth_multiplier=2, **STRIDES),
    "DIV": case(POSITIVE, noise(3, 8, low=1, high=2)),
    "DYNAMIC_UPDATE_SLICE": case(noise(4, 3), noise(1, 3), int32([2, 0])),
    "EXPAND_DIMS": case(IMAGE, const(0)),
    "FILL": case(int32([2, 3]), const(1.5), results="float32"),
    "FULLY_CONNECTED": case(noise(3, 8), const(noise(5, 8)), None),
    "GATHER": case(const(noise(5, 4)), int32([3, 0]), results="float32"),
    "GATHER_ND": case(noise(5, 4), int32([[3], [0]])),
    "LEAKY_RELU": case(IMAGE, alpha=0.2),
    "PACK": case(IMAGE, OTHER, values_count=2),
    "PADV2": case(IMAGE, PADS, const(7.0)),
    "PRELU": case(IMAGE, const(noise(4))),
    "RESHAPE": case(IMAGE, const([8, 12])),
    "REVERSE_V2": case(IMAGE, const([1])),
    "SLICE": case(POSITIVE, const([1, 2]), const([2, 3])),
    "SOFTMAX": case(IMAGE, beta=1.0),
    "SPACE_TO_BATCH_ND": case(IMAGE, const([2, 2]), const([[1, 1], [0, 0]])),
    "SPLIT": case(const(3), IMAGE, num_splits=2, results=["float32"] * 2),
    "SPLIT_V": case(IMAGE, const([1, 3]), const(3), num_splits=2, results=["float32"] * 2),
    "SQUEEZE": case(IMAGE),
    "STRIDED_SLICE": case(POSITIVE, const([0, 1]), const([3, 8]), const([1, 2])),
    "TILE": case(POSITIVE, const([2, 1])),
    "TOPK_V2": case(float32([[1, 5, 2]]), const(2), results=["float32", "int32"]),
    "TRANSPOSE": case(POSITIVE, const([1, 0])),
    "TRANSPOSE_CONV": case(const([1, 8, 12, 3]), const(noise(3, 3, 3, 4)), IMAGE, stride_w=2, stride_h=2),
    "UNPACK": case(POSITIVE, num=3, results=["float32"] * 3),
}
