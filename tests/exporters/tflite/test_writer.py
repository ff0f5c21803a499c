"""What the reader makes of a file is written back, and LiteRT computes the same from both."""

import io
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from tensorferry_exporters.tflite.writer import write_tflite
from tensorferry_importers.tflite.model import read_tflite
from tests.support.cases import case, const, int8, int32, noise
from tests.support.tflite import lite_graph, lite_model, quantized, run_lite, typed, variable

MODELS = Path(__file__).parents[3] / "models"


def rewritten(data, **options):
    write_tflite(read_tflite(memoryview(data)), file := io.BytesIO(), **options)
    return file.getvalue()


def loop(graph, x):
    like = np.int32(0), np.zeros(3, np.float32)
    more = graph.function(lambda g, i, y: g.op("LESS", i, np.int32(3), results="bool"), *like)
    step = graph.function(lambda g, i, y: [g.op("ADD", i, np.int32(1)), g.op("ADD", y, y)], *like)
    results = [typed("int32", shape=()), typed("float32", shape=(3,))]
    return graph.op("WHILE", np.int32(0), x, results=results, cond_subgraph_index=more, body_subgraph_index=step)


WEIGHTS = quantized(const(noise(3, 4, dtype="int8", low=-7, high=7)), [0.1, 0.2, 0.3], dtype="int4")
STATE = variable(np.zeros((2, 3), np.float32))
KINDS_OF_CONTENT = {
    "options": lambda: lite_model("ADD", case(noise(2, 3), const(1.0), fused_activation_function="RELU")),
    "packed weights with a scale for each channel, and no bias": lambda: lite_model(
        "FULLY_CONNECTED", case(quantized(noise(2, 4, dtype="int8"), 0.1, -3), WEIGHTS, None, results=typed("int8", 2))
    ),
    "strings": lambda: lite_model(
        "GATHER", case(const(np.array([b"a", b"", b"bcd"])), int32([2, 0]), results="string")
    ),
    "a variable tensor": lambda: lite_model(
        "RNN", case(noise(2, 4), const(noise(3, 4)), const(noise(3, 3)), const(noise(3)), STATE), calls=3
    ),
    "subgraphs": lambda: lite_graph(loop, case(noise(3))),
    "an empty constant": lambda: lite_model("RESHAPE", case(int8([5]), const(int32([])))),
}


@pytest.mark.parametrize("make", KINDS_OF_CONTENT.values(), ids=KINDS_OF_CONTENT)
def test_a_rewritten_file_computes_the_same(make):
    model = make()
    np.testing.assert_equal(run_lite(rewritten(model.data), model.calls), model.expected)


def versions(data):
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    return {(code.builtinCode, code.version) for code in model.operatorCodes}


@pytest.mark.parametrize("name", ["digits_float.tflite", "digits_int8.tflite"])
def test_op_versions_are_those_of_tensorflows_converter(name):
    data = (MODELS / name).read_bytes()
    assert versions(rewritten(data)) == versions(data)


def dense_layer():
    return lite_model("FULLY_CONNECTED", case(noise(2, 50, open=[0]), const(noise(40, 50)), const(noise(40))))


def test_buffers_are_aligned():
    data = rewritten(dense_layer().data)
    model, start = schema.Model.GetRootAs(data), np.frombuffer(data, np.uint8).ctypes.data
    weights, bias = (model.Buffers(index).DataAsNumpy().ctypes.data - start for index in (1, 2))
    assert (weights % 64, bias % 16) == (0, 0)


def test_past_the_limit_the_weights_follow_the_flatbuffer():
    model = dense_layer()
    data = rewritten(model.data, limit=5000)
    weights = schema.Model.GetRootAs(data).Buffers(1)
    assert (weights.DataLength(), weights.Size(), weights.Offset() % 64) == (0, 8000, 0)
    np.testing.assert_equal(run_lite(data, model.calls), model.expected)


def test_the_signature_takes_other_sizes_where_they_are_open():
    interpreter = Interpreter(model_content=rewritten(dense_layer().data))
    assert interpreter.get_input_details()[0]["shape_signature"].tolist() == [-1, 50]
    (result,) = interpreter.get_signature_runner("serving_default")(x0=np.ones((7, 50), np.float32)).values()
    assert result.shape == (7, 40)
