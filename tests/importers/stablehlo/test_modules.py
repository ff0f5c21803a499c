"""Reading the module of an XlaCallModule."""

import numpy as np
import pytest
import tensorflow as tf
from jax import numpy as jnp
from jax.experimental import jax2tf

import tensorferry
from tensorferry.errors import CannotConvert, TensorferryError
from tensorferry.runtimes.program import Call, Opening
from tensorferry.runtimes.tensorflow.harmless import is_harmless_module
from tensorferry.runtimes.tensorflow.programs import TensorFlowProgram
from tests.support.cases import case, int32, noise
from tests.support.jax_models import jax, jax_model, stablehlo
from tests.support.targets import converted


def layers(x, at):
    rows = jax.lax.scan(lambda total, row: (total + row, jnp.sort(total)), x[0], jax.nn.softmax(x @ x.T)[:, :3])[1]
    return rows[at].argmax(), jax.lax.conv(x[None], jnp.ones((1, 4, 2)), [1], "SAME")


ROW = case(noise(4, 3), int32([1, 0]), function=layers)


def with_module(change):
    graph = tf.compat.v1.GraphDef.FromString(jax_model(ROW).data)
    (node,) = (node for node in graph.node if node.op == "XlaCallModule")
    node.attr["module"].s = change(node.attr["module"].s)
    return graph


def damaged(data, rng):
    changed = bytearray(data[: rng.integers(len(data))] if rng.random() < 0.1 else data)
    for at in rng.integers(len(changed), size=rng.integers(1, 3)) if changed else ():
        changed[at] = rng.choice([changed[at] ^ 1 << rng.integers(8), 0, 255, (changed[at] + 2) % 256])
    return bytes(changed)


@pytest.mark.parametrize("rounds", [20, pytest.param(1500, marks=pytest.mark.slow)])
def test_damaged_bytecode_gives_a_clear_error(rounds):
    endings = set()
    for seed in range(rounds):
        graph = with_module(lambda data, seed=seed: damaged(data, np.random.default_rng(seed)))
        try:
            converted(graph, ["onnx", "tosa"][seed % 2], **jax_model(ROW).options)
            endings.add(0)
        except TensorferryError as error:
            endings.add(error.exit_code)
    assert {0, 2} <= endings <= {0, 2, 3}


def test_a_newer_version_is_named():
    graph = with_module(lambda data: data.replace(b"StableHLO_v1", b"StableHLO_v9").replace(b"sort_v1", b"sort_v9"))
    with pytest.raises(CannotConvert, match=r"holds StableHLO 9\.\d+.*\n.*upgrade jaxlib"):
        converted(graph, "onnx", **jax_model(ROW).options)


CALLING = """func.func @main(%x: tensor<4x3xf32>, %at: tensor<2xi32>) -> (tensor<i32>, tensor<4x3xf32>) {
  %0 = stablehlo.custom_call @NAME(%x) : (tensor<4x3xf32>) -> tensor<4x3xf32>
  %1 = stablehlo.constant dense<0> : tensor<i32>
  return %1, %0 : tensor<i32>, tensor<4x3xf32>
}"""


def calling(name):
    return stablehlo.serialize_portable_artifact_str(CALLING.replace("NAME", name), "1.9.0")


def test_a_call_to_python_is_refused_by_name_and_is_not_run_without_trust():
    with pytest.raises(CannotConvert, match=r"custom_call .*'xla_python_cpu_callback'"):
        converted(with_module(lambda _: calling("xla_python_cpu_callback")), "onnx", **jax_model(ROW).options)
    assert is_harmless_module(calling("Sharding"))
    assert not is_harmless_module(calling("xla_python_cpu_callback")) and not is_harmless_module(b"ML\xefR")


def test_statistics_that_are_written_back_unchanged_are_no_state(tmp_path):
    """Keras on JAX exports every model in this way."""
    module, function = tf.Module(), jax2tf.convert(lambda mean, x: (x - mean, mean), with_gradient=False)
    module.mean = tf.Variable([1.0, 2.0])

    def serve(x):
        y, mean = function(module.mean, x)
        module.mean.assign(mean)
        return y

    tf.saved_model.save(module, tmp_path, tf.function(serve, [tf.TensorSpec([3, 2])]))
    assert len(converted(tmp_path, "onnx").main.inputs) == 1
    assert tensorferry.convert(tmp_path, to="graphdef").check.status == "passed"
    assert tensorferry.convert(tmp_path, to="onnx").check.status == "passed"


def test_each_run_of_an_export_with_state_starts_from_its_checkpoint(tmp_path):
    module, function = tf.Module(), jax2tf.convert(lambda total, x: total + x, with_gradient=False)
    module.total = tf.Variable([1.0, 2.0])
    serve = tf.function(lambda x: module.total.assign(function(module.total, x)) + 0, [tf.TensorSpec([2])])
    tf.saved_model.save(module, tmp_path, serve)
    program = TensorFlowProgram(Opening(str(tmp_path), signature="serving_default", is_plain=True))
    for _ in range(2):
        answers = program.run([Call([np.ones(2, np.float32)], {})] * 2)
        assert [each.outputs[0].tolist() for each in answers] == [[2, 3], [3, 4]]


def test_the_check_allows_for_half_floats_inside_a_module():
    def mixed(x):
        return jax.nn.softmax(x.astype("bfloat16") @ x.T.astype("bfloat16")).astype("float32")

    model = jax_model(case(noise(4, 3), function=mixed))
    assert tensorferry.convert(model.data, to="onnx", **model.options).check.status == "passed"
