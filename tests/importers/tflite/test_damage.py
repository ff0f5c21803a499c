"""A damaged .tflite gets a sentence: never a traceback, a hang or a huge allocation."""

import io
import tracemalloc

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tensorferry.errors import BadInput, TensorferryError
from tensorferry_exporters.onnx.writer import write_onnx
from tensorferry_exporters.tosa.text import write_tosa
from tensorferry_importers.tflite.model import read_tflite
from tests.importers.shared import test_convolution, test_detection, test_pooling
from tests.importers.tflite import test_reading, test_recurrent
from tests.support.cases import const, noise
from tests.support.command import MODELS
from tests.support.targets import converted
from tests.support.tflite import LiteGraph, lite_graph, lite_model


def scales(values, zero_points, axis=0):
    return schema.QuantizationParametersT(scale=values, zeroPoint=zero_points, quantizedDimension=axis)


def rows(indices):
    levels = [test_reading.dense_level(4), test_reading.compressed_level([0, 4, 8, 12, 16], indices)]
    return schema.SparsityParametersT([0, 1], None, levels)


INT32, STRING = schema.TensorType.INT32, schema.TensorType.STRING
DAMAGE = {  # the part of a dense layer and a tanh, its new fields, and words of the message
    "operand": ("tanh", {"inputs": [999]}, "TANH 't0_3' refers to tensor 999"),
    "negative operand": ("tanh", {"inputs": [-2]}, "tensor -2"),
    "result": ("tanh", {"outputs": [4]}, "tensor 4, but there are 4"),
    "intermediate": ("tanh", {"intermediates": [7]}, "tensor 7"),
    "operator code": ("tanh", {"opcodeIndex": 2}, "operator code 2"),
    "cycle": ("tanh", {"inputs": [3]}, "no op has written by then"),
    "input": ("subgraph", {"inputs": [9]}, "an input refers to tensor 9"),
    "output": ("subgraph", {"outputs": [-1]}, "an output refers to tensor -1"),
    "output that nothing writes": ("subgraph", {"operators": []}, "no op has written"),
    "buffer": ("weights", {"buffer": 999}, "buffer 999"),
    "no data": ("weights", {"buffer": 0}, "has no data"),
    "too little data": ("weights", {"shape": [1 << 20, 1 << 20]}, "has 64 bytes of data"),
    "too much data": ("weights", {"shape": [4, 3]}, "has 64 bytes of data"),
    "negative size": ("weights", {"shape": [-4, -4]}, "no tensor can have the shape"),
    "rank": ("weights", {"shape": [1] * 40}, "past the limit"),
    "strings": ("weights", {"type": STRING}, "lengths of its strings"),
    "scales": ("weights", {"type": INT32, "quantization": scales([1, 2], [0, 0])}, "2 scales for axis 0"),
    "axis": ("weights", {"type": INT32, "quantization": scales([1] * 4, [0] * 4, 2)}, "for axis 2"),
    "zero points": ("weights", {"type": INT32, "quantization": scales([1] * 4, [0, 0])}, "2 zero points"),
    "sparse index": ("weights", {"sparsity": rows([0, 1, 2, 4] * 4)}, "indices of its sparse data"),
    "sparse and vast": ("weights", {"sparsity": rows([0, 1, 2, 3] * 4), "shape": [4, 1 << 30]}, "far more than"),
    "no subgraph": ("model", {"subgraphs": []}, "no subgraph"),
    "signature": ("model", {"signatureDefs": [schema.SignatureDefT(signatureKey="a", subgraphIndex=3)]}, "subgraph 3"),
}


@pytest.mark.parametrize(("part", "fields", "words"), DAMAGE.values(), ids=DAMAGE)
def test_what_does_not_fit_is_named(part, fields, words):
    graph = test_reading.dense_graph()
    main = graph.subgraph
    parts = {"model": graph.model, "subgraph": main, "weights": main.tensors[1], "tanh": main.operators[1]}
    vars(parts[part]).update(fields)
    with pytest.raises(BadInput, match=words):
        read_tflite(memoryview(graph.data()))


def test_ops_out_of_order():
    graph = test_reading.dense_graph()
    graph.subgraph.operators.reverse()
    with pytest.raises(BadInput, match="TANH 't0_3' reads tensor 't0_2'"):
        read_tflite(memoryview(graph.data()))


@pytest.mark.parametrize(("index", "words"), [(0, "calls itself"), (5, "subgraph 5")])
def test_a_call_must_lead_to_another_subgraph(index, words):
    graph = LiteGraph().build(
        lambda graph, x: graph.op("IF", const(True), x, then_subgraph_index=index, else_subgraph_index=index), noise(2)
    )
    with pytest.raises(BadInput, match=words):
        read_tflite(memoryview(graph.data()))


def test_one_long_name_for_many_tensors_is_not_read_again_and_again():
    class Shared(schema.TensorT):
        offset = None

        def Pack(self, builder):
            self.offset = self.offset or super().Pack(builder)
            return self.offset

    graph = LiteGraph()
    graph.subgraph.tensors = [Shared(name="x" * 100_000)] * 10_000
    with pytest.raises(BadInput, match="far more than"):
        read_tflite(memoryview(graph.data()))


@pytest.mark.parametrize("source", ["built", "digits_int8.tflite"])
def test_a_file_that_is_cut_short_anywhere(source):
    data = test_reading.two_signatures().data() if source == "built" else (MODELS / source).read_bytes()
    end = len(data) - 3  # what follows may be padding
    for size in {*range(0, end, len(data) // 500 + 1), *range(end - 200, end)}:
        with pytest.raises(BadInput, match="cut short"):
            read_tflite(memoryview(data)[:size])


def originals():
    tables = test_convolution.LITE, test_recurrent.RECURRENT, {"AVERAGE_POOL_2D": test_pooling.LITE}
    models = [lite_model(op, row) for table in tables for op in table for row in table[op].values()]
    models.append(lite_model("TFLite_Detection_PostProcess", test_detection.detection(test_detection.CLASSES)))
    models += [lite_graph(test_reading.densified, row) for row in test_reading.SPARSE.values()]
    return [model.data for model in models] + [path.read_bytes() for path in sorted(MODELS.glob("*.tflite"))] * 4


def another(number, rng):
    near = number + rng.integers(-4, 5)
    choices = [near, near, 0, -1, rng.integers(64), 1 << rng.integers(31), 2**31 - 1, -(2**31)]
    return int(rng.choice(choices).astype(np.int32))


def with_other_words(data, rng):
    """Small numbers are sizes, indices and offsets, so those are changed rather than weights."""
    words = np.frombuffer(data[: len(data) & ~3], np.int32).copy()
    for place in rng.choice(np.flatnonzero(np.abs(words.astype(np.int64)) < 1 << 20), rng.integers(1, 4)):
        words[place] = another(int(words[place]), rng)
    return words.tobytes()


def with_other_meaning(data, rng):
    """The file stays well formed, so the change reaches the lowerings."""
    graph = LiteGraph()
    graph.model = model = schema.ModelT.InitFromPackedBuf(data)
    main = model.subgraphs[0]
    operator, tensor = rng.choice(main.operators), main.tensors[rng.choice([0, *main.inputs])]
    options = vars(operator.builtinOptions) if operator.builtinOptions else {}
    match rng.integers(6):
        case 0 if tensor.shape is not None and len(tensor.shape):
            shape = list(tensor.shape)
            shape[rng.integers(len(shape))] = another(4, rng)
            tensor.shape, tensor.shapeSignature = shape[rng.integers(4) // 3 :], None
        case 1:
            rng.choice(main.tensors).type = rng.integers(23)
        case 2:
            inputs = list(operator.inputs)
            inputs[rng.integers(len(inputs))] = rng.integers(-1, len(main.tensors))
            operator.inputs = inputs[: rng.integers(3 * len(inputs))]
        case 3:
            code = model.operatorCodes[operator.opcodeIndex]
            code.builtinCode, code.deprecatedBuiltinCode = rng.integers(210), 0
        case _ if names := [name for name, value in options.items() if isinstance(value, int | float)]:
            name = rng.choice(names)
            is_wide = any(word in name for word in ("stride", "dilation", "filter", "rank", "axis"))
            options[name] = another(2, rng) if is_wide else int(rng.integers(2))
    return graph.data()


def mutated(data, rng):
    return rng.choice([with_other_words, with_other_meaning])(data, rng)


RARE = 1283, 3729, 4199, 4614, 12550, 17260, 21686  # each damages an op in a way that the first seeds do not


@pytest.mark.parametrize("rounds", [300, pytest.param(30_000, marks=pytest.mark.slow)])
def test_mutated_files(rounds):
    files, endings = originals(), set()
    for seed in (*range(rounds), *RARE):
        rng = np.random.default_rng(seed)
        data = mutated(files[seed % len(files)], rng)
        target, write = [("tosa", write_tosa), ("onnx", lambda *both: write_onnx(*both, None))][rng.integers(2)]
        tracemalloc.start()
        try:
            write(converted(data, target), io.BytesIO())
            endings.add(0)
        except TensorferryError as error:
            endings.add(error.exit_code)
        finally:
            _, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
        assert peak < 1 << 29, f"seed {seed}"
    assert endings == {0, 2, 3}
