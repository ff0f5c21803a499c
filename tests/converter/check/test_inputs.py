"""The inputs that the check makes up, and those that the user gives."""

from contextlib import ExitStack

import numpy as np
import pytest
import tensorflow as tf

import tensorferry
from tensorferry import BadInput, pipeline
from tensorferry.check.models import Model
from tensorferry.check.options import CheckOptions
from tensorferry.check.samples import Sampler
from tests.support.cases import case, noise
from tests.support.command import MODELS, command
from tests.support.graphs import graph_of, v1, values
from tests.support.tflite import lite_model, quantized, typed


def made_up(model, ranges=None, seed=0):
    """The values of the first input, in all samples."""
    with ExitStack() as closing:
        source = Model.load(model, pipeline.read(model), CheckOptions(), closing)
        samples, _ = next(Sampler(source, source.inputs, ranges or {}, seed).trials(stateful=False))
    return np.concatenate([sample[0].reshape(-1) for sample in samples])


def extent(array):
    return array.min(), array.max()


def test_a_quantized_input_covers_its_type():
    assert extent(made_up(lite_model("RELU", case(quantized(noise(4000, dtype="int8"), 0.1))).data)) == (-128, 127)


def test_an_input_that_is_quantized_at_once_covers_that_range():
    model = lite_model("QUANTIZE", case(noise(4000)), results=typed("uint8", 0.5, 10)).data
    np.testing.assert_allclose(extent(made_up(model)), (-5, 122.5), atol=0.5)


@pytest.mark.parametrize("dtype", [tf.int32, tf.float32])
def test_indices_cover_their_table_even_inside_a_function(dtype):
    lookup = tf.function(lambda table, ids: tf.gather(table, tf.cast(tf.reshape(ids, [-1]), tf.int64)))
    model = graph_of(lambda: lookup(tf.constant(values(50, 2)), v1.placeholder(dtype, [10, 100], "ids")))
    np.testing.assert_allclose(extent(made_up(model)), (0, 49), atol=0.2)


def test_the_range_and_the_seed_are_the_users():
    model = graph_of(lambda: tf.abs(v1.placeholder(tf.float32, [2000], "x")))
    np.testing.assert_allclose(extent(made_up(model, {"x:0": (10, 20)})), (10, 20), atol=0.1)
    assert (made_up(model) == made_up(model)).all() and (made_up(model) != made_up(model, seed=1)).any()
    with pytest.raises(BadInput, match="no input named 'z'"):
        made_up(model, {"z": (0, 1)})


SHY_MODELS = {
    "finite only for positive inputs": lambda: tf.math.log(v1.placeholder(tf.float32, [40])) ** 0.5,
    "runs at one size only": lambda: tf.reshape(v1.placeholder(tf.float32, [None, None, None, 3]), [1, 32 * 32 * 3]),
    "has its channels first": lambda: tf.reshape(v1.placeholder(tf.float32, [None, 3, None, None]), [1, 3 * 32 * 32]),
    "divides by its input": lambda: 100 % v1.placeholder(tf.int32, [40]),
    "takes a permutation": lambda: tf.math.invert_permutation(v1.placeholder(tf.int32, [5])),
    "takes an axis and a count": lambda: tf.reduce_sum(
        tf.math.top_k(v1.placeholder(tf.float32, [4, 3]), v1.placeholder(tf.int32, []))[0], v1.placeholder(tf.int32, [])
    ),
    "is ragged": lambda: tf.RaggedTensor.from_row_splits(
        v1.placeholder(tf.float32, [None]), v1.placeholder(tf.int64, [None])
    ).to_tensor(),
    "takes bfloat16": lambda: tf.exp(v1.placeholder(tf.bfloat16, [40])),
    "takes strings": lambda: tf.strings.length(v1.placeholder(tf.string, [None])),
    "takes examples": lambda: tf.io.parse_example(
        v1.placeholder(tf.string, [None]), {"a": tf.io.FixedLenFeature([], tf.float32, 2.0)}
    )["a"],
}


@pytest.mark.parametrize("build", SHY_MODELS.values(), ids=SHY_MODELS)
def test_inputs_are_found_that_the_source_accepts(build):
    assert tensorferry.convert(graph_of(lambda: tf.identity(build())), to="graphdef").check.status == "passed"


def test_a_source_that_accepts_none_asks_for_data(tmp_path):
    model = graph_of(lambda: tf.reshape(v1.placeholder(tf.float32, [1, None], "x"), [77]))
    (path := tmp_path / "model.pb").write_bytes(model.SerializeToString())
    assert "--data" in command("convert", path, "-o", tmp_path / "out.pb", code=4).stdout
    np.save(tmp_path / "x.npy", values(1, 77))
    assert "passed on 1 sample" in command("verify", path, tmp_path / "out.pb", "--data", tmp_path / "x.npy").stdout


def test_huge_inputs_are_not_made():
    model = graph_of(lambda: tf.abs(v1.placeholder(tf.float32, [1 << 18, 1 << 18])))
    assert "would take" in tensorferry.convert(model, to="graphdef").check.reason


@pytest.mark.parametrize("suffix", [".mlir", ".onnx", ".pb"])
def test_run_gives_the_same_for_every_format(suffix, tmp_path):
    images = np.random.default_rng(0).random((4, *next(iter(np.load(MODELS / "digits.npz").values())).shape), "f4")
    np.save(tmp_path / "in.npy", images)
    ((name, expected),) = tensorferry.run(MODELS / "digits", list(images)).outputs.items()
    tensorferry.convert(MODELS / "digits", model := tmp_path / f"model{suffix}", verify=False)
    assert "4 samples" in command("run", model, "--data", tmp_path / "in.npy", "-o", tmp_path / "out.npz").stdout
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")[name], expected, atol=1e-5)
    assert expected.shape == (4, 1, 10)


def test_run_does_not_overwrite_its_data(tmp_path):
    np.savez(data := tmp_path / "in.npz", x=np.ones(3))
    assert "overwrite" in command("run", MODELS / "digits.pb", "--data", data, "-o", data, code=2).stderr


def test_data_without_rows_proves_nothing():
    model = graph_of(lambda: v1.placeholder(tf.float32, [None, 4], "x") * v1.placeholder(tf.float32, [None], "scale"))
    for scale in np.ones(0), np.ones(4):
        with pytest.raises(BadInput, match="empty"):
            tensorferry.convert(model, to="onnx", data={"x": np.ones((0, 4)), "scale": scale})


def test_int64_data_is_not_wrapped_into_a_tosa_input(tmp_path):
    model = graph_of(lambda: tf.cast(v1.placeholder(tf.int64, [1], "t") % 24, tf.float32))
    tensorferry.convert(model, path := tmp_path / "model.mlir", verify=False)
    (hour,) = tensorferry.run(path, np.int64([2**31 - 1])).outputs.values()
    assert hour == (2**31 - 1) % 24
    for time in 2**31, -(2**40):
        with pytest.raises(BadInput, match="must lie within"):
            tensorferry.run(path, np.int64([time]))
