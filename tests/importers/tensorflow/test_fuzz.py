"""Seeded damage to graphs and checkpoints. Reading one ends well or with an error of ours, and never otherwise."""

import random
from contextlib import suppress

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tensorferry.errors import TensorferryError
from tensorferry.schemas.checksums import checksum
from tensorferry.schemas.wire import varint
from tests.support.reading import WEIGHTS, building, frozen, nodes_of, save_v1, v1

rounds = pytest.mark.parametrize("rounds", [300, pytest.param(5000, marks=pytest.mark.slow)])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    with building() as graph:
        x = v1.placeholder("float32", [None, 10], "x")
        w = v1.get_variable("w", [10, 4], partitioner=v1.fixed_size_partitioner(2))
        label = v1.Variable(["a", "bc"], name="label")
        with tf.control_dependencies([tf.debugging.assert_positive(x)]):
            y = tf.while_loop(lambda i, y: i < 2, lambda i, y: [i + 1, y * WEIGHTS[0]], [0, x @ w])[1]
        signature = {"x": x}, {"y": y, "label": tf.identity(label)}
    folder = save_v1(graph, tmp_path_factory.mktemp("fuzz") / "m", {"serving_default": signature})
    # TensorFlow writes its maps in another order in each process, which would undo the seed.
    model = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    (folder / "saved_model.pb").write_bytes(model.SerializeToString(deterministic=True))
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def folder(files, tmp_path):
    (tmp_path / "variables").mkdir()
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    return tmp_path


def replace(path, data):
    path.unlink()  # an earlier round may still have it mapped
    path.write_bytes(data)


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(data))
        data[at] = rng.choice([0, 1, 127, 128, 255, data[at] ^ 1 << rng.randrange(8), rng.choice(data)])
    return bytes(data)


@rounds
def test_bytes_of_a_graph(folder, rounds):
    rng, clean = random.Random(0), (folder / "saved_model.pb").read_bytes()
    graph = SavedModel.FromString(clean).meta_graphs[0].graph_def
    forms = [graph.SerializeToString(deterministic=True), str(v1.GraphDef(node=graph.node[:4])).encode()]
    for _ in range(rounds):
        replace(folder / "saved_model.pb", mutated(clean, rng))
        for model in (folder, mutated(rng.choice(forms), rng)):
            with suppress(TensorferryError):
                frozen(model)


@rounds
def test_structure_of_a_graph(folder, rounds):
    rng, clean = random.Random(0), (folder / "saved_model.pb").read_bytes()
    kinds = ["Const", "Merge", "Print", "Assign", "HashTableV2", "RestoreV2", "Placeholder", "While", "Fill", "_Retval"]
    for _ in range(rounds):
        model = SavedModel.FromString(clean)
        graph = model.meta_graphs[0].graph_def
        nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
        for node, other in (rng.sample(nodes, 2) for _ in range(rng.randint(1, 3))):
            choice = rng.randrange(4)
            if choice == 0:
                node.op = rng.choice([other.op, *kinds])
            elif choice == 1:
                node.input[:] = rng.choice([[], node.input[1:], other.input, [*node.input, other.name]])
            elif choice == 2 and node.attr:
                del node.attr[rng.choice(sorted(node.attr))]
            elif node.attr and other.attr:
                node.attr[rng.choice(sorted(node.attr))].CopyFrom(other.attr[rng.choice(sorted(other.attr))])
        replace(folder / "saved_model.pb", model.SerializeToString())
        for source in (folder, graph):
            with suppress(TensorferryError):
                frozen(source)


@rounds
def test_a_checkpoint_gives_the_right_values_or_none(folder, rounds):
    def values():
        return [op.result.constant for name, op in nodes_of(frozen(folder)).items() if name in names]

    rng, names = random.Random(0), ("label", "w/part_0", "w/part_1")
    expected = [array.copy() for array in values()]
    for path in sorted(folder.glob("variables/*")):
        clean = path.read_bytes()
        for _ in range(rounds // 3):
            replace(path, mutated(clean, rng))
            with suppress(TensorferryError):
                for got, wanted in zip(values(), expected, strict=True):
                    np.testing.assert_array_equal(got, wanted)
        replace(path, clean)


@rounds
def test_an_index_whose_checksum_is_made_to_fit(folder, rounds):
    rng, clean = random.Random(0), (path := folder / "variables/variables.index").read_bytes()
    end = varint(clean[-48:], 0)[0] - 5  # the meta index follows the one block of entries, its type and its checksum
    for _ in range(rounds):
        block = mutated(clean[:end], rng) + rng.choice([b"\0"] * 9 + [b"\1"])
        replace(path, block + checksum([block]).to_bytes(4, "little") + clean[end + 5 :])
        with suppress(TensorferryError):
            frozen(folder)
