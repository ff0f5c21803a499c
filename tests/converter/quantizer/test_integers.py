"""Each kind of op at each width, with ranges from the very inputs that it is then run on."""

import io

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tensorferry import pipeline
from tensorferry.ir.types import i16
from tensorferry.quantizer import kinds
from tensorferry.quantizer.integers import Plan, to_integers
from tensorferry.quantizer.steps import Range
from tensorferry.schemas.tflite import LiteTensors
from tensorferry_exporters.tflite.writer import write_tflite
from tests.support.cases import case, const, float32, int32, noise
from tests.support.tflite import lite_graph, lite_model, run_lite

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


def seen_ranges(model, module):
    interpreter = Interpreter(
        model_content=model.data,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), model.calls[0]):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    values = [*module.main.body.arguments, *(result for op in module.main.body for result in op.results)]
    places = module.attached(LiteTensors).places
    return {
        value: Range.of(interpreter.get_tensor(places[value.source.name][1]))
        for value in filter(kinds.is_activation, values)
    }


def quantized(model, is_wide):
    module = pipeline.read(model.data)
    wide = {op for op in module.main.body if is_wide(op)}
    left = to_integers(module, Plan(seen_ranges(model, module), wide=wide))
    write_tflite(module, file := io.BytesIO())
    return module, file.getvalue(), left


def assert_near(model, data, share):
    for kernels in OpResolverType.BUILTIN_REF, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES:
        for got, wanted in zip(run_lite(data, model.calls, kernels)[0], model.expected[0], strict=True):
            assert got.dtype == wanted.dtype
            np.testing.assert_allclose(got * 1.0, wanted * 1.0, rtol=0, atol=share * np.abs(wanted * 1.0).max())


@pytest.mark.parametrize("is_wide", [False, True], ids=["int8", "int16"])
@pytest.mark.parametrize("kind", ROWS)
def test_each_op_stays_near_its_floats(kind, is_wide):
    model = lite_model(kind, ROWS[kind])
    module, data, left = quantized(model, lambda op: is_wide)
    assert not left
    assert {op.kind for op in module.main.body if kinds.touches_floats(op)} <= {"QUANTIZE", "DEQUANTIZE", "CAST"}
    is_fine = is_wide and kind not in kinds.ONLY_INT8 and kind not in kinds.LAYERS
    assert_near(model, data, 0.001 if is_fine else 0.04)
    pipeline.to_core(module)
    assert not list(module.walk("core.blocked"))


def test_the_table_has_every_kind_that_has_a_kernel():
    assert ROWS.keys() >= kinds.KEEP_STEPS | kinds.ONLY_INT8 | kinds.LAYERS.keys()


def test_widths_meet_through_one_conversion_each():
    def build(graph, x):
        total = graph.op("ADD", graph.op("TANH", x), graph.op("ABS", x))
        return graph.op("MUL", total, total)

    model = lite_graph(build, case(IMAGE))
    module, data, _ = quantized(model, lambda op: op.kind in ("ABS", "ADD"))
    (entry,) = module.main.body.arguments[0].users
    assert entry.result.element is i16
    assert len(list(module.walk("tfl.QUANTIZE"))) == 4  # the input, and to TANH, from it, and to MUL
    assert_near(model, data, 0.02)


def test_a_channel_with_no_weights_keeps_its_bias():
    weights = float32([[1, -1], [1e-12, 0], [0, 0]])
    model = lite_model("FULLY_CONNECTED", case(noise(4, 2), const(weights), const(float32([0, 3, -2]))))
    for is_wide in False, True:
        assert_near(model, quantized(model, lambda op: is_wide)[1], 0.02)  # noqa: B023


def test_an_op_with_no_kernel_stays_float_and_is_named():
    model = lite_graph(lambda graph, x: graph.op("ABS", graph.op("SIN", graph.op("TANH", x))), case(IMAGE))
    _, data, (blocker,) = quantized(model, lambda op: False)
    assert (blocker.op, blocker.reason) == ("SIN", "LiteRT has no integer kernel for it")
    assert_near(model, data, 0.03)
