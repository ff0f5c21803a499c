import shutil

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tensorferry import pipeline
from tensorferry.errors import BadInput
from tensorferry.interface.records import Signatures
from tensorferry.opening import opened
from tensorferry_importers.tensorflow.savedmodel.checkpoint import Checkpoint
from tests.support.cases import Model, assert_same_results
from tests.support.reading import WEIGHTS, building, frozen, interface, nodes_of, save_v1, v1
from tests.support.targets import session_on

X = np.random.default_rng(1).normal(size=(2, 10)).astype("float32")
DATA, INDEX = "variables/variables.data-00000-of-00001", "variables/variables.index"


def signatures(model):
    with opened(model) as file:
        return file.source.signatures(file)


def assert_multiplies(path, **options):
    assert_same_results(Model(path, [[X]], [[X @ WEIGHTS]]), "core", atol=1e-5, **options)


def trained_layer(**options):
    """x @ w, and what gives w a value that is not its initializer's."""
    x = v1.placeholder("float32", [2, 10], "x")
    w = v1.get_variable("w", [10, 4], initializer=v1.zeros_initializer(), **options)
    parts = list(w) if "partitioner" in options else [w]
    training = [part.assign(rows) for part, rows in zip(parts, np.array_split(WEIGHTS, len(parts)))]
    return x, tf.matmul(x, w, name="y"), training


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    module = tf.Module()
    module.w = tf.Variable(WEIGHTS)
    serve = tf.function(lambda x: {"y": x @ module.w}, [tf.TensorSpec([2, 10], name="x")], autograph=False)
    tf.saved_model.save(module, folder := tmp_path_factory.mktemp("saved"), serve)
    return folder


@pytest.fixture
def saved(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model" / "17")


def edit(folder, change):
    model = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    change(model)
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())


def test_by_folder_file_or_parent(saved):
    for path in (saved, f"{saved}/", saved / "saved_model.pb", saved.parent):
        assert_multiplies(path)
    assert interface(frozen(saved)) == (["x"], ["y"])
    shutil.copytree(saved, saved.parent / "18")
    with pytest.raises(BadInput, match="holds 2 models"):
        pipeline.load(saved.parent)


def test_as_text(saved):
    (saved / "saved_model.pbtxt").write_text(str(SavedModel.FromString((saved / "saved_model.pb").read_bytes())))
    (saved / "saved_model.pb").unlink()
    assert_multiplies(saved)


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("options", [{}, {"partitioner": v1.fixed_size_partitioner(3)}], ids=["whole", "partitioned"])
def test_tf1_variables(use_resource, options, tmp_path):
    with building() as graph:
        x, y, training = trained_layer(use_resource=use_resource, **options)
    assert_multiplies(save_v1(graph, tmp_path / "m", {"predict": ({"x": x}, {"y": y})}, prepare=training))


def test_a_variable_that_is_sliced_over_shards(tmp_path):
    module = tf.Module()
    module.w = tf.Variable(WEIGHTS)
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=50)
    serve = tf.function(lambda x: x @ module.w, [tf.TensorSpec([2, 10])], autograph=False)
    tf.saved_model.save(module, tmp_path, serve, tf.saved_model.SaveOptions(experimental_sharding_callback=policy))
    assert len(list(tmp_path.glob("variables/*.data-*"))) > 2
    assert_multiplies(tmp_path)


def test_keras(tmp_path):
    import keras

    model = keras.Sequential([keras.Input([10], batch_size=2), keras.layers.Dense(4, use_bias=False)])
    model.set_weights([WEIGHTS])
    model.export(tmp_path, verbose=False)
    assert_multiplies(tmp_path)


def test_a_meta_file_with_its_checkpoint(tmp_path):
    with building() as graph, session_on(graph) as session:
        _, _, training = trained_layer(use_resource=False)
        session.run(training)
        v1.train.Saver().save(session, str(tmp_path / "old" / "model.ckpt"), global_step=7)
    folder = (tmp_path / "old").rename(tmp_path / "moved")
    for name in ("", "checkpoint", "model.ckpt-7", "model.ckpt-7.meta", "model.ckpt-7.index"):
        assert_multiplies(folder / name, outputs=["y"])
    assert interface(frozen(folder)) == (["x"], ["y"])
    (folder / "model.ckpt-7.meta").unlink()
    with pytest.raises(BadInput, match="weights but no graph"):
        pipeline.load(folder / "model.ckpt-7")


def test_every_kind_of_tensor_in_a_checkpoint(tmp_path):
    arrays = {f"{index}{'x' * 900}": np.float32(index) for index in range(400)}  # more than one block of the index
    arrays |= {
        "text": np.array([b"", b"ab" * 100], object),
        "empty": np.zeros((0, 3), "int64"),
        "flag": np.array([True]),
    }
    tensors = list(map(tf.constant, arrays.values()))
    large = np.arange(2000, dtype="int16").reshape(2, 1000)
    tensors += [tf.constant(large[:, :334]), tf.constant(large[:, 334:])]
    slices = [""] * len(arrays) + ["2 1000 -:0,334", "2 1000 -:334,666"]
    prefix = str(tmp_path / "c")
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=[*arrays, "cut", "cut"], shape_and_slices=slices, tensors=tensors)
    checkpoint = Checkpoint(prefix)
    for name, array in (*arrays.items(), ("cut", large)):
        np.testing.assert_array_equal(checkpoint.read(name.encode()), array, strict=True)
    np.testing.assert_array_equal(checkpoint.read(b"cut", "2 1000 1,1:300,100"), large[1:, 300:400])


def test_choosing_signatures_and_tags(tmp_path):
    with building() as graph, session_on(graph) as session:
        x = v1.placeholder("float32", [2], "x")
        sides = {
            "negate": ({"b": x, "a": v1.placeholder("int32", [])}, {"z": -x, "y": x + x}),
            "copy": ({"x": x}, {"y": x}),
        }
        signatures = {name: v1.saved_model.predict_signature_def(*pair) for name, pair in sides.items()}
        builder = v1.saved_model.Builder(str(folder := tmp_path / "m"))
        builder.add_meta_graph_and_variables(session, ["train"], signatures)
        builder.add_meta_graph(["serve", "gpu"], {"only": signatures["copy"]})
        builder.save()
    assert interface(frozen(folder, tags=["gpu", "serve"])) == (["x"], ["y"])
    assert interface(frozen(folder, tags=["train"], signature="negate")) == (["a", "b"], ["y", "z"])
    assert interface(frozen(folder, tags=["train"], outputs=["Neg:0"])) == (["x"], ["Neg"])
    for flags, words in (
        ({}, "--tags: 'train' or 'serve,gpu'"),
        ({"tags": ["train"]}, "--signature: 'copy', 'negate'"),
        ({"tags": ["train"], "outputs": ["z"]}, "--signature"),
        ({"tags": ["train"], "signature": "negat"}, "did you mean 'negate'"),
    ):
        with pytest.raises(BadInput, match=words):
            frozen(folder, **flags)


def test_listing_signatures(saved):
    ((name, tags, inputs, outputs),) = signatures(saved)
    assert (name, tags, str(inputs), str(outputs)) == (
        "serving_default",
        ("serve",),
        "{'x': float32[2,10]}",
        "{'y': float32[2,4]}",
    )
    lite = tf.lite.TFLiteConverter.from_saved_model(str(saved)).convert()
    assert signatures(lite) == [(name, (), inputs, outputs)]


def test_a_model_without_a_signature(tmp_path):
    module = tf.Module()
    module.w = tf.Variable(1.0)
    tf.saved_model.save(module, tmp_path)
    with pytest.raises(BadInput, match="without a signature"):
        frozen(tmp_path)


def test_a_custom_op_is_known_from_the_file(saved):
    def rename(model):
        graph = model.meta_graphs[0]
        nodes = (node for function in graph.graph_def.library.function for node in function.node_def)
        next(node for node in nodes if node.op == "MatMul").op = "MyMatMul"
        declared = next(op for op in graph.meta_info_def.stripped_op_list.op if op.name == "MatMul")
        declared.name = "MyMatMul"
        declared.output_arg.insert(0, type(declared).ArgDef(name="status", type="DT_BOOL"))

    edit(saved, rename)
    (op,) = frozen(saved).walk("tf.MyMatMul")
    assert [(result.element.label, bool(result.users)) for result in op.results] == [("bool", False), ("float32", True)]
    assert op.attrs["transpose_a"] is False


def test_the_init_op_comes_after_the_restore(tmp_path):
    with building() as graph:
        x, y, _ = trained_layer()
        init = tf.group(v1.global_variables()[0].assign(WEIGHTS))
    assert_multiplies(save_v1(graph, tmp_path / "m", {"s": ({"x": x}, {"y": y})}, main_op=init))


def test_an_initializer_does_not_stand_in_for_a_saved_value(tmp_path):
    with building() as graph:
        x, y, _ = trained_layer()
        saver = v1.train.Saver([v1.Variable(1.0)])
    with pytest.raises(BadInput, match="'w' has no value"):
        frozen(save_v1(graph, tmp_path / "m", {"s": ({"x": x}, {"y": y})}, saver=saver))


def test_tables_are_filled_before_they_are_read(tmp_path):
    (words := tmp_path / "words.txt").write_text("cat\ndog\n")
    module = tf.Module()
    module.static = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(str(words), "string", -2, "int64", -1), -1)
    module.mutable = tf.lookup.experimental.MutableHashTable("string", "int64", -1)
    module.mutable.insert(["dog"], tf.constant([70], "int64"))
    serve = tf.function(lambda x: module.static[x] + module.mutable[x], [tf.TensorSpec([2], "string")], autograph=False)
    tf.saved_model.save(module, folder := tmp_path / "m", serve)
    words.unlink()
    assert_same_results(Model(folder, [[np.array([b"dog", b"cat"], object)]], [[np.array([71, -1])]]), "graphdef")
    edit(folder, lambda model: setattr(model.meta_graphs[0].asset_file_def[0], "filename", "../../words.txt"))
    with pytest.raises(BadInput, match="leads out of the model's folder"):
        pipeline.load(folder)


def test_a_variable_that_the_signature_writes_stays(tmp_path):
    module = tf.Module()
    module.total, module.step = tf.Variable(10.0, name="total"), tf.Variable(2.0, name="step")

    def serve(x):
        tf.while_loop(lambda i: i < 2, lambda i: [i + 1 + 0 * tf.size(module.total.assign_add(x * module.step))], [0])
        return module.total.read_value()

    tf.saved_model.save(module, tmp_path, tf.function(serve, [tf.TensorSpec([])], autograph=False))
    result = frozen(tmp_path)
    assert {name: variable.initial for name, variable in result.variables.items()} == {"total": 10}
    assert (nodes_of(result)["total"].name, nodes_of(result)["step"].result.constant) == ("tf.VarHandleOp", 2)


ACCIDENTS = {
    "weights changed": (DATA, lambda data: data.replace(WEIGHTS.tobytes(), (-WEIGHTS).tobytes()), "checksum"),
    "weights cut": (DATA, lambda data: data[:-1], "cut short"),
    "weights not fetched": (DATA, lambda _: b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
    "index changed": (INDEX, lambda data: data[:20] + bytes([data[20] ^ 1]) + data[21:], "checksum"),
    "index cut": (INDEX, lambda data: data[:-9], "cut short"),
    "graph cut": ("saved_model.pb", lambda data: data[:-200], "cut short"),
}


@pytest.mark.parametrize(("part", "change", "words"), ACCIDENTS.values(), ids=ACCIDENTS)
def test_damage_is_named(saved, part, change, words):
    (saved / part).write_bytes(change((saved / part).read_bytes()))
    with pytest.raises(BadInput, match=words):
        frozen(saved)


def test_weights_are_needed_only_to_freeze(saved):
    with pytest.raises(BadInput, match="give its path"):
        frozen((saved / "saved_model.pb").read_bytes())
    shutil.rmtree(saved / "variables")
    assert pipeline.load(saved).attached(Signatures).chosen.name == "serving_default"
    with pytest.raises(BadInput, match="variables are missing"):
        frozen(saved)


def test_without_a_saver_the_objects_name_the_variables(tmp_path):
    module = tf.Module()
    module.unread, module.w, module.table = (
        tf.Variable(3),
        tf.Variable(WEIGHTS),
        tf.lookup.experimental.MutableHashTable("int64", "float32", 0),
    )
    module.table.insert(np.int64([7]), [2.0])
    serve = tf.function(
        lambda x: x @ module.w * module.table.lookup(np.int64(7)) / 2, [tf.TensorSpec([2, 10])], autograph=False
    )
    tf.saved_model.save(module, tmp_path, serve, tf.saved_model.SaveOptions(experimental_skip_saver=True))
    assert_multiplies(tmp_path)
