"""Files as they really come, and what the importer makes of them."""

import io
import json
import struct
import zipfile

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

import tensorferry
from tensorferry import pipeline
from tensorferry.errors import BadInput, CannotConvert, Unsupported
from tensorferry.ir import Quantization, Symbol
from tensorferry.schemas.tflite import STORED_SHAPE, LiteTensors
from tensorferry_importers.tflite.model import read_tflite
from tests.support.cases import Model, assert_same_results, case, const, each, float16, int8, noise
from tests.support.targets import converted
from tests.support.tflite import LiteGraph, lite_graph, lite_model, quantized, run_lite

X, WEIGHTS = noise(2, 4), noise(4, 4)


def dense_graph(x=X):
    return LiteGraph().build(lambda graph, x: graph.op("TANH", graph.op("FULLY_CONNECTED", x, const(WEIGHTS))), x)


def read(graph, **options):
    return read_tflite(memoryview(graph.data()), **options)


def assert_runs_as_on_litert(data, *inputs):
    assert_same_results(Model(data, [inputs], run_lite(data, [inputs])), "core")


def test_weights_are_views_on_the_file():
    data = dense_graph().data()
    (weights,) = read_tflite(memoryview(data)).walk("tfl.const")
    assert np.shares_memory(weights.attrs["value"], np.frombuffer(data, np.uint8))


def test_an_open_size_keeps_its_stored_value_aside():
    main = read(dense_graph(noise(2, 4, open=[0]))).main
    batch, width = main.body.arguments[0].shape
    assert isinstance(batch, Symbol) and width == 4
    assert main.argument_attrs[0][STORED_SHAPE] == (2, 4)


def test_stored_shapes_of_inner_tensors_give_way_to_a_new_input():
    graph = dense_graph()
    for index in 2, 3:
        graph.subgraph.tensors[index].shape = [2, 4]
    module = converted(graph.data(), "core", inputs={"x0": (7, 4)})
    assert module.main.body.results[0].shape == (7, 4)


@pytest.mark.parametrize("names", [["a", "a", "a", "a_1"], ["", "", "tensor_0", ""], ["a\n'", b"\xff", "../a", "é"]])
def test_every_tensor_gets_a_name_of_its_own(names):
    graph = dense_graph()
    for tensor, name in zip(graph.subgraph.tensors, names, strict=True):
        tensor.name = name
    module = read(graph)
    values = [*module.main.body.arguments, *(result for op in module.walk() for result in op.results)]
    assert [module.attached(LiteTensors).places[value.source.name] for value in values] == [
        (0, index) for index in range(4)
    ]


def two_signatures(second="negate"):
    graph = dense_graph()
    graph.function(lambda graph, x: graph.op("NEG", x), X)
    graph.model.signatureDefs = [
        schema.SignatureDefT([schema.TensorMapT("in", 0)], [schema.TensorMapT("out", last)], key, index)
        for key, index, last in ((second, 1, 1), ("layer", 0, 3))
    ]
    return graph


def test_among_several_signatures_only_the_default_is_taken_unasked():
    result = tensorferry.convert(two_signatures("serving_default").data(), to="onnx")
    assert result.source_ops == {"NEG": 1} and "'layer'" in result.notes[0]
    graph = two_signatures()
    with pytest.raises(BadInput, match="--signature: 'negate', 'layer'"):
        pipeline.read(graph.data())
    assert "several signatures" in tensorferry.inspect(graph.data()).problem
    module = read(graph, signature="negate")
    assert [op.kind for op in module.walk("tfl.TANH", "tfl.NEG")] == ["NEG"]
    assert module.attached(LiteTensors).subgraph == 1
    with pytest.raises(BadInput, match="did you mean 'negate'"):
        read(graph, signature="negat")


def test_the_keys_of_a_signature_name_tensors_too():
    module = pipeline.read(two_signatures().data(), signature="layer", inputs={"in": (5, 4)}, outputs=["out"])
    assert module.main.body.arguments[0].shape == (5, 4)


def test_the_summary_and_the_onnx_file_give_the_keys():
    result = tensorferry.convert(two_signatures().data(), to="onnx", signature="layer", verify=False)
    assert [each.key for each in (*result.inputs, *result.outputs)] == ["in", "out"]
    model = onnx.load_from_string(result.data)
    keys = json.loads({each.key: each.value for each in model.metadata_props}["tensorferry.signature_keys"])
    assert keys == {"inputs": {"in": model.graph.input[0].name}, "outputs": {"out": model.graph.output[0].name}}


def test_an_op_that_does_not_fit_the_stored_sizes_asks_for_others():
    graph = LiteGraph().build(lambda graph, x: graph.op("RESHAPE", x, const([-1, 8])), noise(1, 4, open=[0]))
    with pytest.raises(CannotConvert, match=r"add --input '.*=\[SIZE,4\]'"):
        tensorferry.convert(graph.data(), to="tosa")


def test_a_zip_of_metadata_may_follow():
    file = io.BytesIO(dense_graph().data())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    assert_runs_as_on_litert(file.getvalue(), X.array)


def test_buffers_may_follow_the_flatbuffer():
    graph = dense_graph()
    graph.model.buffers[1] = schema.BufferT(offset=4096, size=WEIGHTS.array.nbytes)
    data = graph.data().ljust(4096, b"\0") + WEIGHTS.array.tobytes()
    assert_same_results(Model(data, [[X.array]], run_lite(dense_graph().data(), [[X.array]])), "core")
    with pytest.raises(BadInput, match="cut short"):
        read_tflite(memoryview(data[:-1]))


def test_options_that_are_left_out_are_zero():
    graph = LiteGraph().build(lambda graph, x: graph.op("ADD", x, x), X)
    operator = graph.subgraph.operators[0]
    operator.builtinOptionsType, operator.builtinOptions = 0, None
    assert next(read(graph).walk()).attrs == {"fused_activation_function": "NONE", "pot_scale_int16": False}


def test_only_integers_are_quantized_and_one_zero_point_serves_all_channels():
    graph = LiteGraph().build(
        lambda graph, *tensors: list(tensors), quantized(X, 0.5), quantized(int8([[1, 2]]), [1, 2], axis=1)
    )
    graph.subgraph.tensors[1].quantization.zeroPoint = [3]
    floats, integers = read(graph).main.body.arguments
    assert floats.type.quantization is None
    assert integers.type.quantization == Quantization((1, 2), (3, 3), 1)


@each(
    {
        "int4, an odd count": case(const(quantized(int8([-8, 7, -1, 0, 3]), 0.5, dtype="int4"))),
        "int2": case(const(quantized(int8([-2, 1, -1, 0, 1]), 0.5, dtype="int2"))),
        "float16": case(const(float16([1.5, -0.1, 6e4]))),
    }
)
def test_narrow_weights(row):
    assert_same_results(lite_model("DEQUANTIZE", row, results="float32"), "core")


def test_strings():
    words = np.array([[b"", b"a\0"], ["é".encode(), b"\xff"]], object)
    (constant,) = read(LiteGraph().build(lambda graph: graph.tensor(words))).walk("tfl.const")
    assert constant.attrs["value"].tolist() == words.tolist()


def dense_level(size):
    return schema.DimensionMetadataT(denseSize=size)


def compressed_level(segments, indices):
    kinds = schema.SparseIndexVector
    lists = kinds.Uint16Vector, schema.Uint16VectorT(segments), kinds.Uint8Vector, schema.Uint8VectorT(indices)
    return schema.DimensionMetadataT(schema.DimensionType.SPARSE_CSR, 0, *lists)


def densified(graph, values, *, order, blocks, levels):
    tensor = graph.subgraph.tensors[values.index]
    tensor.shape, tensor.sparsity = [4, 6], schema.SparsityParametersT(order, blocks, levels)
    return graph.op("DENSIFY", values)


ROWS = compressed_level([0, 2, 2, 3, 5], [0, 5, 3, 1, 2])
BLOCKS = compressed_level([0, 1, 3], [1, 0, 1])
SPARSE = {
    "rows": case(const(noise(5)), order=[0, 1], blocks=None, levels=[dense_level(4), ROWS]),
    "both axes compressed": case(
        const(noise(3)),
        order=[0, 1],
        blocks=None,
        levels=[compressed_level([0, 2], [1, 3]), compressed_level([0, 1, 3], [4, 0, 5])],
    ),
    "blocks": case(
        const(noise(18)),
        order=[0, 1, 2, 3],
        blocks=[0, 1],
        levels=[dense_level(2), BLOCKS, dense_level(2), dense_level(3)],
    ),
    "columns first": case(
        const(noise(3)),
        order=[1, 0],
        blocks=None,
        levels=[dense_level(6), compressed_level([0, 1, 1, 1, 3, 3, 3], [2, 0, 3])],
    ),
}


@each(SPARSE)
def test_sparse_weights(row):
    assert_same_results(lite_graph(densified, row), "core")


def test_a_flex_op_is_the_tensorflow_op(target):
    import tensorflow as tf
    from flatbuffers import flexbuffers

    node = tf.compat.v1.NodeDef(name="flex", op="LeakyRelu")
    node.attr["T"].type, node.attr["alpha"].f = tf.float32.as_datatype_enum, 0.75
    builder = flexbuffers.Builder()
    with builder.Vector():
        builder.String("LeakyRelu")
        builder.Blob(node.SerializeToString())
    graph = LiteGraph().build(lambda graph, x: graph.op("FlexLeakyRelu", x, custom_options=builder.Finish()), X)
    assert_same_results(Model(graph.data(), [[X.array]], [[tf.nn.leaky_relu(X.array, 0.75).numpy()]]), target)


def custom(kind, **options):
    return LiteGraph().build(lambda graph, x: graph.op(kind, x, **options), X)


def test_custom_options_become_attributes():
    options = {"count": 3, "rate": 0.5, "on": True, "mode": "é", "sizes": [1, 2], "inner": {"a": "b"}}
    assert next(read(custom("Mine", **options)).walk()).attrs == options | {"sizes": (1, 2)}
    raw = struct.pack("<3i", 1, 2, 2)
    assert next(read(custom("Mine", custom_options=raw)).walk()).attrs["custom_options"].tobytes() == raw


@pytest.mark.parametrize("kind", ["Mine", "const", "write_state"])
def test_an_unknown_custom_op_points_to_plugins(kind):
    with pytest.raises(CannotConvert, match=rf"(?s){kind} .*--plugin"):
        converted(custom(kind).data(), "core")


def test_an_op_from_a_later_release_is_named_by_its_number():
    graph = dense_graph()
    graph.model.operatorCodes[1].builtinCode = 9999
    with pytest.raises(CannotConvert, match="9999"):
        converted(graph.data(), "core")


@pytest.mark.parametrize(("kind", "words"), [("edgetpu-custom-op", "Edge TPU"), ("ethos-u", "Ethos-U")])
def test_a_compiled_model_is_named_as_that(kind, words):
    with pytest.raises(Unsupported, match=rf"(?s){words}.*original"):
        read(custom(kind))
    assert words in tensorferry.inspect(custom(kind).data()).targets["tosa"].blockers[0].reason


def test_blocks_with_zero_points_are_refused():
    graph = dense_graph()
    details = {
        "detailsType": schema.QuantizationDetails.BlockwiseQuantization,
        "details": schema.BlockwiseQuantizationT(),
    }
    graph.subgraph.tensors[1].quantization = schema.QuantizationParametersT(**details)
    with pytest.raises(CannotConvert, match="symmetrically in blocks"):
        converted(graph.data(), "core")
