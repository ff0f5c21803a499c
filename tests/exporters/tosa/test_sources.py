"""What TOSA makes of things that source models do: loops over lists, sizes from inputs, halves, NaN and overflow."""

import numpy as np
import pytest

import tensorferry
from tensorferry.errors import CannotConvert
from tests.support.cases import assert_same_results, case, const, float32, int32, noise, tf_model
from tests.support.core_graphs import corners, op_kinds
from tests.support.draws import Draw
from tests.support.npu_ops import ROWS, model_of
from tests.support.targets import converted
from tests.support.tflite import lite_graph, lite_model, typed


def filling_a_list(graph, x, length):
    """As TensorFlow's converter writes a loop that fills a TensorArray."""
    carried = int32(0), np.zeros((5, 3), "float32"), int32(0), np.zeros((5, 3), "float32")

    def step(body, at, rows, length, x):
        following = body.op("ADD", at, int32(1), results=typed("int32", shape=()))
        here, next_ = (body.op("RESHAPE", each, int32([1])) for each in (at, following))
        head = body.op("SLICE", rows, int32([0, 0]), body.op("CONCATENATION", here, int32([-1])))
        tail = body.op("SLICE", rows, body.op("CONCATENATION", next_, int32([0])), int32([-1, -1]))
        row = body.op("TANH", body.op("GATHER", x, here))
        return [following, body.op("CONCATENATION", head, row, tail), length, x]

    test = graph.function(lambda test, at, rows, length, x: test.op("LESS", at, length, results="bool"), *carried)
    types = [typed(each.dtype.name, shape=each.shape) for each in carried]
    subgraphs = {"cond_subgraph_index": test, "body_subgraph_index": graph.function(step, *carried)}
    return graph.op("WHILE", *carried[:2], length, x, results=types, **subgraphs)[1]


@pytest.mark.parametrize("target", ["tosa", "onnx"])
def test_a_tflite_loop_may_stop_at_the_length_of_an_input(target):
    assert_same_results(lite_graph(filling_a_list, case(noise(5, 3), int32(3))), target)


def test_a_size_from_an_integer_input_names_the_flag_that_fixes_it():
    data = tf_model("ResizeBilinear", case(noise(1, 4, 4, 1), int32([8, 8]))).data
    with pytest.raises(CannotConvert, match=r"add --fix 'x1=\[SIZE,SIZE\]'"):
        converted(data, "tosa")
    assert "resize" in op_kinds(converted(data, "tosa", fix={"x1": [8, 8]}))


def test_float16_weights_stay_float16():
    def layer(graph, x, weights):
        return graph.op("FULLY_CONNECTED", x, graph.op("DEQUANTIZE", weights, results="float32"), None)

    model = lite_graph(layer, case(noise(2, 200), const(noise(100, 200, dtype="float16"))))
    assert_same_results(model, "tosa", atol=1e-4)
    assert len(tensorferry.convert(model.data, to="tosa-binary", verify=False).data) < 1.1 * len(model.data)


@pytest.mark.parametrize("kind", ["ARG_MAX", "ARG_MIN"])
def test_nan_is_passed_over_wherever_it_stands(kind):
    row = case(float32([[np.nan, 1, -1], [0, np.nan, 1], [0, -1, np.nan]]), const(int32(1)))
    assert_same_results(lite_model(kind, row, results="int32", output_type="int32"), "tosa")


@pytest.mark.parametrize("kind", ["AddV2", "Sub"])
def test_a_sum_of_int32_wraps_around(kind):
    assert_same_results(tf_model(kind, case(corners("int32")[:, None], corners("int32"))), "tosa")


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_quantized_sum_is_known_to_fit(dtype):
    for seed in range(6):
        model = model_of(ROWS["ADD"](Draw(seed), dtype, (1, 2, 2, 4)))
        assert "bitwise_xor" not in op_kinds(converted(model.data, "tosa"))


def test_large_weights_are_written_as_they_lie():
    model = tf_model("MatMul", case(noise(2, 1024), const(noise(1024, 512))))
    assert "matmul" in op_kinds(converted(model.data, "tosa"))
    assert_same_results(model, "tosa", atol=1e-3)
