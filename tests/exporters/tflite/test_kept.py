"""A .tflite source stays in its own ops, with all else that its file holds."""

import io
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import tensorferry
from tensorferry.errors import BadInput, CannotConvert
from tests.support.cases import const, int32, noise, operand
from tests.support.tflite import LiteGraph, quantized, run_lite, typed


def rewritten(data, **options):
    return tensorferry.convert(data, to="tflite", verify=False, **options)


def parsed(data):
    return schema.ModelT.InitFromPackedBuf(data, 0)


def kinds_of(data):
    model, names = parsed(data), {number: name for name, number in vars(schema.BuiltinOperator).items()}
    return [names[model.operatorCodes[op.opcodeIndex].builtinCode] for op in model.subgraphs[0].operators]


def test_a_custom_op_keeps_its_name_version_and_bytes():
    def model(graph, x):
        return graph.op("Mine", graph.op("Other", x, radius=1.5), custom_options=b"\x00\xffraw", version=3)

    before = parsed(data := LiteGraph().build(model, noise(2)).data())
    after = parsed(rewritten(data).data)
    for old, new in zip(before.subgraphs[0].operators, after.subgraphs[0].operators, strict=True):
        codes = [
            (code.customCode, code.version)
            for code in (before.operatorCodes[old.opcodeIndex], after.operatorCodes[new.opcodeIndex])
        ]
        assert codes[0] == codes[1] and bytes(old.customOptions) == bytes(new.customOptions)


def test_an_op_of_a_newer_release_is_refused():
    graph = LiteGraph().build(lambda graph, x: graph.op("ABS", x), noise(2))
    graph.model.operatorCodes[0].builtinCode, graph.model.operatorCodes[0].deprecatedBuiltinCode = 9999, 127
    with pytest.raises(CannotConvert, match="newer LiteRT"):
        rewritten(graph.data())


def test_sparse_weights_stay_sparse():
    graph = LiteGraph().build(lambda g, x: g.op("ADD", x, g.op("DENSIFY", np.float32([5, 7]))), noise(2, 3))
    segments, indices = schema.Int32VectorT([0, 1, 2]), schema.Uint8VectorT([2, 0])
    kinds = schema.SparseIndexVector
    levels = [
        schema.DimensionMetadataT(schema.DimensionType.DENSE, 2),
        schema.DimensionMetadataT(
            schema.DimensionType.SPARSE_CSR, 0, kinds.Int32Vector, segments, kinds.Uint8Vector, indices
        ),
    ]
    weights = graph.subgraph.tensors[1]
    weights.shape, weights.sparsity = [2, 3], schema.SparsityParametersT([0, 1], None, levels)
    data = rewritten(graph.data()).data
    assert kinds_of(data) == ["DENSIFY", "ADD"]
    np.testing.assert_equal(run_lite(data, [[np.zeros((2, 3), np.float32)]]), [[[[0, 0, 5], [7, 0, 0]]]])


def described():
    """Two ops, with metadata and a packed file."""
    graph = LiteGraph().build(lambda graph, x: graph.op("NEG", graph.op("ABS", x)), noise(2))
    entries = {"TFLITE_METADATA": b"ends", "mine": b"anything", "OfflineMemoryAllocation": bytes(12)}
    graph.model.metadata = [schema.MetadataT(name, at) for at, name in enumerate(entries, len(graph.model.buffers))]
    graph.model.buffers += [schema.BufferT(list(content)) for content in entries.values()]
    with zipfile.ZipFile(file := io.BytesIO(graph.data()), "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    return file.getvalue()


def metadata_of(data):
    model = parsed(data)
    return {each.name.decode(): bytes(model.buffers[each.buffer].data) for each in model.metadata}


def test_metadata_and_packed_files_are_kept():
    result = rewritten(described())
    assert metadata_of(result.data) == {"TFLITE_METADATA": b"ends", "mine": b"anything"}
    assert zipfile.ZipFile(io.BytesIO(result.data)).read("labels.txt") == b"cat\ndog\n"
    assert any("plan of its memory" in note for note in result.notes)


def test_a_cut_drops_the_description_of_the_old_ends():
    result = rewritten(described(), outputs=["t0_1"])
    assert kinds_of(result.data) == ["ABS"] and metadata_of(result.data) == {"mine": b"anything"}
    assert any("describes the inputs and outputs" in note for note in result.notes)


def test_damage_to_the_packed_files_is_bad_input():
    data, rng = described(), np.random.default_rng(0)
    with pytest.raises(BadInput, match="labels"):
        rewritten(data.replace(b"cat\n", b"cow\n"))
    for at in range(data.index(b"PK\x03\x04"), len(data)):
        try:
            assert kinds_of(rewritten(data[:at] + rng.bytes(1) + data[at + 1 :]).data) == ["ABS", "NEG"]
        except BadInput as error:
            assert "damaged" in error.reason


def flattening():
    """A quantized op on an open batch, whose size is then measured."""

    def model(graph, x):
        y = graph.op("TANH", x, results=typed("int8", 1 / 128))
        sizes = graph.op("SHAPE", y, results="int32", out_type="int32")
        batch = graph.op("SLICE", sizes, int32([0]), int32([1]))
        return graph.op("RESHAPE", y, graph.op("CONCATENATION", batch, int32([6])))

    return LiteGraph().build(model, quantized(noise(1, 2, 3, dtype="int8", open=[0]), 0.02)).data()


def test_fixed_sizes_leave_no_shape_arithmetic():
    data, x = rewritten(flattening(), inputs={"x0": [5, 2, 3]}).data, noise(5, 2, 3, dtype="int8").array
    assert kinds_of(data) == ["TANH", "RESHAPE"]
    assert [list(tensor.shape) for tensor in parsed(data).subgraphs[0].tensors] == [[5, 2, 3]] * 2 + [[2], [5, 6]]
    rows = run_lite(flattening(), [[row[None]] for row in x])
    np.testing.assert_equal(run_lite(data, [[x]]), [[np.concatenate([row for (row,) in rows])]])


def test_sizes_that_an_op_does_not_take_are_bad_input():
    with pytest.raises(BadInput, match="RESHAPE"):
        rewritten(flattening(), inputs={"x0": [5, 2, 4]})


def test_a_fixed_input_is_a_constant():
    data = LiteGraph().build(lambda graph, x, y: graph.op("SUB", x, y), noise(2), operand([1.0, 1.0])).data()
    np.testing.assert_equal(run_lite(rewritten(data, fix={"x1": [1, 2]}).data, [[np.float32([5, 5])]]), [[[4, 3]]])


def two_signatures():
    """`put` stores a value that only `get` reads."""

    def handle(graph):
        return graph.op("VAR_HANDLE", results=typed("resource", shape=()), shared_name="kept", container="")

    def put(graph, x):
        graph.op("ASSIGN_VARIABLE", handle(graph), x, results=[])
        return graph.op("NEG", x)

    def get(graph, x):
        return graph.op("ADD", x, graph.op("READ_VARIABLE", handle(graph), results=typed("float32", shape=(2,))))

    graph = LiteGraph().build(put, noise(2))
    graph.function(get, noise(2))
    graph.model.signatureDefs = [
        schema.SignatureDefT([schema.TensorMapT("x", own.inputs[0])], [schema.TensorMapT("y", own.outputs[0])], key, at)
        for at, (key, own) in enumerate(zip(("put", "get"), graph.model.subgraphs))
    ]
    return graph.data()


@pytest.mark.parametrize("choice", [{}, {"signature": "put"}, {"signature": "get"}])
def test_other_signatures_are_kept_with_their_state(choice):
    result = rewritten(two_signatures(), **choice)
    interpreter = Interpreter(model_content=result.data)
    interpreter.get_signature_runner("put")(x=np.float32([1, 2]))
    assert interpreter.get_signature_runner("get")(x=np.float32([10, 20]))["y"].tolist() == [11, 22]
    assert parsed(result.data).signatureDefs[0].signatureKey.decode() == choice.get("signature", "put")


def test_ir_text_of_lite_ops_can_be_written(tmp_path):
    data = LiteGraph().build(lambda graph, x: graph.op("MUL", x, const(3.0)), noise(2)).data()
    (path := tmp_path / "model.mlir").write_text(tensorferry.opt(data).text)
    np.testing.assert_equal(run_lite(rewritten(path).data, [[np.float32([1, 2])]]), [[[3, 6]]])
