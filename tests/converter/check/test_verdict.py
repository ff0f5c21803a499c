"""What passes, what fails, and what the user is told."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorflow as tf

import tensorferry
from tests.support.cases import case, const, noise
from tests.support.command import MODELS, command
from tests.support.graphs import graph_of, nodes, v1, values
from tests.support.mutations import mutant
from tests.support.tflite import lite_graph, lite_model, quantized, typed

SOURCES = "digits", "digits.pb", "digits_float.tflite", "digits_int8.tflite"


def written(model, to, **options):
    return tensorferry.convert(model, to=to, verify=False, **options).data


def graph(function, shape=(4, 16), dtype=tf.float32):
    return graph_of(lambda: tf.identity(function(v1.placeholder(dtype, shape, "x")), "y"))


@pytest.mark.parametrize("to", ["tosa", "onnx", "graphdef", "savedmodel"])
@pytest.mark.parametrize("source", SOURCES)
def test_a_right_conversion_passes(source, to, tmp_path):
    check = tensorferry.convert(MODELS / source, tmp_path / "out", to=to).check
    assert check.status == "passed"
    assert (len(check.ops) > 3) == (source == "digits_int8.tflite")  # ten integers say little about the ops before them


@pytest.mark.parametrize("source", SOURCES)
def test_the_saved_op_shows_the_fault_by_itself(source, tmp_path):
    wrong, tensor = mutant(written(MODELS / source, "tosa"), "weights", 1)
    check = tensorferry.verify(MODELS / source, wrong, reproducer=tmp_path / "fault").check
    assert (check.status, check.fault.tensor) == ("failed", tensor)
    assert [op.tensor for op in check.ops if not op.gap.agrees] == [tensor]

    folder = Path(check.reproducer)
    (model,) = folder.glob("op.*")
    (result,) = tensorferry.run(model, folder / "inputs.npz").outputs.values()
    np.testing.assert_allclose(result, np.load(folder / "expected.npz")[tensor], atol=1e-5)
    kinds = tensorferry.convert(model, to="tosa").source_ops
    assert sum(count for kind, count in kinds.items() if "conv" in kind.lower()) == 1


def test_the_command_names_the_op_and_exits_1(tmp_path):
    source = MODELS / "digits_int8.tflite"
    (path := tmp_path / "wrong.mlir").write_bytes(mutant(written(source, "tosa"), "zero_point")[0])
    assert re.search(
        r"CONV_2D .* is the first op whose result is wrong", command("verify", source, path, code=1).stdout
    )
    assert json.loads(command("verify", source, path, "--json", code=1).stdout)["check"]["fault"]["op"] == "CONV_2D"


@pytest.mark.parametrize("source", ["digits", "digits_int8.tflite"])
def test_a_fault_is_located_in_onnx(source):
    model = onnx.load_from_string(written(MODELS / source, "onnx"))
    kernel = [each for each in model.graph.initializer if len(each.dims) == 4][1]
    kernel.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(kernel)[:, :, ::-1].copy(), kernel.name))
    check = tensorferry.verify(MODELS / source, model.SerializeToString()).check
    assert [op for op in check.ops if not op.gap.agrees] == [check.fault]
    assert "conv" in " ".join([check.fault.op, *check.fault.fused]).lower()


def test_a_zero_point_that_is_one_off_is_no_rounding():
    def dense(point):
        weights = quantized(const(noise(40, 16, dtype="int8", low=-99, high=99)), 0.01)
        row = case(quantized(noise(4, 16, dtype="int8", high=127), 0.02), weights, None)
        return lite_model("FULLY_CONNECTED", row, results=typed("int8", 0.11, point)).data

    assert tensorferry.verify(dense(0), written(dense(0), "onnx")).check.status == "passed"
    assert "off to one side" in tensorferry.verify(dense(0), written(dense(1), "onnx")).check.reason


def test_a_fault_is_located_in_a_graphdef():
    source = graph(lambda x: tf.exp(tf.nn.leaky_relu(tf.sin(x), 0.2, "leaky")))
    wrong = graph(lambda x: tf.exp(tf.nn.leaky_relu(tf.sin(x), 0.21, "leaky")))
    assert str(tensorferry.verify(source, wrong).check.fault) == "LeakyRelu 'leaky'"


def test_a_fault_that_a_saturated_output_hides_is_found():
    source, wrong = (graph(lambda x, f=f: tf.tanh(f(x, name="wave") + 50)) for f in (tf.sin, tf.cos))
    check = tensorferry.verify(source, wrong).check
    assert (check.status, check.fault.name, check.outputs[0].gap.error) == ("failed", "wave", 0)


def test_a_name_that_is_kept_for_a_scaled_tensor_is_no_fault(tmp_path):
    source = graph(lambda x: tf.reduce_sum(tf.multiply(tf.multiply(x, 2.0, "a"), 3.0, "b")))
    moved = graph(lambda x: tf.reduce_sum(tf.multiply(tf.multiply(x, 6.0, "a"), 1.0, "b")))
    check = tensorferry.verify(source, moved, report=tmp_path / "report.html").check
    assert check.status == "passed"
    assert (check.ops[0].name, check.ops[0].fused) == ("Sum", ["Mul 'a'", "Mul 'b'"])


def test_rounding_that_grows_passes_unless_a_tolerance_is_given():
    def amplified(product):
        return graph(lambda x: tf.sin(tf.identity(product(x), "product") * 1e6))

    source, reordered = amplified(lambda x: x * 0.3 * 0.7), amplified(lambda x: 0.21 * x)
    nodes(reordered)["mul"].name = nodes(reordered)["product"].input[0] = "other"
    nodes(reordered)["mul_1"].name = nodes(reordered)["Sin"].input[0] = "mul_2"
    check = tensorferry.verify(source, reordered).check
    assert check.status == "passed" and "rounding" in check.reason
    assert check.outputs[0].gap.error > 1e-3
    assert tensorferry.verify(source, reordered, rtol=1e-4).check.status == "failed"
    assert tensorferry.verify(source, reordered, atol=2).check.status == "passed"


def test_ties_are_among_the_inputs():
    assert tensorferry.verify(graph(tf.round), graph(lambda x: tf.floor(x + 0.5))).check.status == "failed"


def test_swapped_outputs_fail():
    def both(first, second):
        return graph_of(
            lambda: [f(x, name=name) for x in [v1.placeholder(tf.float32, [64], "x")] for f, name in (first, second)]
        )

    source = both((tf.sin, "a"), (tf.cos, "b"))
    assert tensorferry.verify(source, both((tf.cos, "b"), (tf.sin, "a"))).check.status == "passed"
    assert tensorferry.verify(source, both((tf.cos, "a"), (tf.sin, "b"))).check.status == "failed"


def test_a_batch_size_that_is_baked_in_fails():
    source, baked = (graph(lambda x, size=size: tf.reshape(x, [size, 2, 8]), (None, 16)) for size in (-1, 1))
    check = tensorferry.verify(source, baked).check
    assert check.status == "failed" and "at fault" in check.reason


def test_state_is_followed_over_several_calls():
    def counter(limit):
        def function(x):
            total = v1.Variable(np.float32(0), name="total", use_resource=True)
            return x + tf.minimum(total.assign_add(1.0), limit)

        return graph(function)

    check = tensorferry.convert(counter(99.0), to="tosa").check
    assert (check.status, check.samples) == ("passed", 8)
    assert tensorferry.verify(counter(99.0), written(counter(6.0), "onnx")).check.status == "failed"


def test_a_random_source_is_given_the_same_numbers():
    check = tensorferry.convert(graph(lambda x: x + tf.random.normal([4, 16])), to="graphdef").check
    assert check.status == "passed" and "1 random draw" in " ".join(check.notes)


def test_an_op_that_is_left_as_it_was_is_fed_from_the_source():
    def chain(graph, x):
        return graph.op("ABS", graph.op("SIN", graph.op("NEG", x), results=typed("float32", shape=(64,))))

    model = lite_graph(chain, case(noise(64))).data
    check = tensorferry.convert(model, to="tosa", disable=["TFLSin"]).check
    assert check.status == "passed" and "came from the source" in check.notes[0]


@pytest.mark.parametrize("source", ["digits.pb", "digits_float.tflite"])
def test_a_model_that_is_cut_is_checked_from_and_to_the_cuts(source, tmp_path):
    ops = tensorferry.convert(MODELS / source, to="tosa", report=tmp_path / "report.html").check.ops
    shape = tensorferry.run(MODELS / source, outputs=[ops[1].tensor]).outputs[ops[1].tensor].shape
    cut = {"inputs": {ops[1].tensor: shape}, "outputs": [ops[-3].tensor]}
    assert tensorferry.convert(MODELS / source, to="tosa", **cut).check.status == "passed"


def test_a_fixed_input_is_fed_to_whichever_model_still_has_it():
    source = graph(lambda x: x * v1.placeholder(tf.float32, [], "gain"))
    for converted in written(source, "onnx"), written(source, "onnx", fix={"gain": 3}):
        assert tensorferry.verify(source, converted, fix={"gain": 3}).check.status == "passed"
    assert tensorferry.verify(source, converted, fix={"gain": 4}).check.status == "failed"


def test_channels_first_is_followed_even_where_the_shape_does_not_show_it():
    source = graph(lambda x: tf.nn.conv2d(x, values(3, 3, 5, 5), 1, "SAME"), (1, 5, 5, 5))
    result = tensorferry.convert(source, to="onnx", channels_first=["x", "y"])
    assert result.check.status == "passed"
    assert tensorferry.verify(source, result.data, channels_first=["x", "y"]).check.status == "passed"
    assert tensorferry.verify(source, result.data).check.status == "failed"


def test_any_format_can_be_held_against_any_other():
    tosa, as_onnx = (written(MODELS / "digits", to) for to in ("tosa", "onnx"))
    lite = MODELS / "digits_float.tflite"
    for pair in (MODELS / "digits", lite), (lite, MODELS / "digits.pb"), (tosa, as_onnx), (as_onnx, MODELS / "digits"):
        assert tensorferry.verify(*pair).check.status == "passed"
    assert tensorferry.verify(as_onnx, mutant(tosa, "weights")[0]).check.status == "failed"


FOREIGN = """
#unrelated = loc("model.tflite":0:0)
#sum = loc("t0_2"(#unrelated))
"builtin.module"() ({
  "func.func"() <{function_type = (tensor<?x8xf32>, tensor<8xf32>) -> tensor<?x8xf32>, sym_name = "main"}> ({
  ^bb0(%a: tensor<?x8xf32>, %b: tensor<8xf32>):
    %s = "tosa.const_shape"() <{values = dense<[1, 8]> : tensor<2xindex>}> : () -> !tosa.shape<2> loc(#sum)
    %0 = "tosa.reshape"(%b, %s) : (tensor<8xf32>, !tosa.shape<2>) -> tensor<1x8xf32> loc(#sum)
    %1 = "tosa.add"(%a, %0) : (tensor<?x8xf32>, tensor<1x8xf32>) -> tensor<?x8xf32> loc(#sum)
    %2 = "tosa.exp"(%1) : (tensor<?x8xf32>) -> tensor<?x8xf32> loc("t0_3")
    "func.return"(%2) : (tensor<?x8xf32>) -> ()
  }) : () -> ()
}) : () -> ()"""


def test_another_converters_tosa_is_matched_by_type_and_located_by_its_last_op():
    source = lite_graph(lambda graph, b, a: graph.op("EXP", graph.op("ADD", a, b)), case(noise(8), noise(1, 8))).data
    check = tensorferry.verify(source, FOREIGN.encode()).check
    assert check.status == "passed" and "only fixed sizes" in check.notes[0]
    assert tensorferry.verify(source, FOREIGN.replace("tosa.add", "tosa.sub").encode()).check.fault.op == "ADD"


def test_another_converters_onnx_is_located_in_its_own_layout():
    source = graph(lambda x: tf.exp(tf.nn.relu(tf.sin(x, "first"), "second")), (1, 4, 4, 4))

    def foreign(op):
        text = f"""<ir_version: 8, opset_import: ["": 18]> g (float[1,4,4,4] "x:0") => (float[1,4,4,4] "y:0") {{
            turned = Transpose<perm=[0,3,1,2]>("x:0")  "first:0" = Sin(turned)  "second:0" = {op}("first:0")
            last = Exp("second:0")  "y:0" = Transpose<perm=[0,2,3,1]>(last) }}"""
        return onnx.parser.parse_model(text).SerializeToString()

    assert tensorferry.verify(source, foreign("Relu")).check.status == "passed"
    assert tensorferry.verify(source, foreign("Abs")).check.fault.name == "second"


def test_the_reference_model_can_be_chosen(tmp_path):
    source = MODELS / "digits_int8.tflite"
    assert "reference model" in command("convert", source, "-o", tmp_path / "out.mlir", "--runtime", "reference").stdout
    wrong, tensor = mutant((tmp_path / "out.mlir").read_bytes(), "weights")
    assert tensorferry.verify(source, wrong, runtime="reference").check.fault.tensor == tensor


@pytest.mark.slow
def test_iree_can_be_chosen(tmp_path):
    check = tensorferry.convert(MODELS / "digits_int8.tflite", tmp_path / "out.mlir", runtime="iree").check
    assert (check.status, check.runtimes[1]) == ("passed", "IREE")


def test_large_sums_that_cancel_and_are_clipped_may_round():
    weights = noise(8, 3, 3, 64, low=-300, high=300).array
    options = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 1}
    row = case(noise(1, 32, 32, 64), const(weights), const(noise(8)), fused_activation_function="RELU6", **options)
    check = tensorferry.convert(lite_model("CONV_2D", row).data, to="tosa").check
    assert check.status == "passed" and check.outputs[0].gap.error > 6e-4


def test_names_that_lack_the_outer_call_are_matched():
    source = graph(tf.function(lambda x: tf.exp(tf.sin(tf.abs(x, "first"), "second"), "third")))
    inlined = graph(lambda x: tf.exp(tf.cos(tf.abs(x, "first"), "second"), "third"))
    assert tensorferry.verify(source, inlined).check.fault.name == "PartitionedCall/second"


def test_state_that_is_lost_is_not_taken_for_rounding():
    def drifting(x):
        return x + v1.Variable(np.float32(0), name="total", use_resource=True).assign_add(0.002)

    assert tensorferry.verify(graph(drifting), graph(lambda x: x + 0.002)).check.status == "failed"


@pytest.mark.parametrize("last", [tf.identity, tf.reduce_sum])
def test_an_open_size_is_long_enough_for_the_windows(last):
    source = graph(lambda x: last(tf.nn.conv1d(x, values(13, 2, 40), 1, "VALID")), (1, None, 2))
    assert tensorferry.convert(source, to="onnx").check.status == "passed"


def test_a_fault_before_an_op_that_is_left_is_found():
    text = written(MODELS / "digits_float.tflite", "tosa", disable=["TFLSoftmax"])
    shifted = text.replace(b"pad = array<i64: 1, 1, 1, 1>", b"pad = array<i64: 2, 0, 1, 1>", 1)
    assert tensorferry.verify(MODELS / "digits_float.tflite", shifted).check.fault.op == "CONV_2D"


def test_ops_that_are_left_may_compute_constants():
    assert tensorferry.convert(MODELS / "digits.pb", to="tosa", disable=["TFMul"]).check.status == "passed"


def test_an_onnx_file_that_is_cut_short_is_bad_input():
    with pytest.raises(tensorferry.BadInput, match="cut short"):
        tensorferry.verify(MODELS / "digits_float.tflite", written(MODELS / "digits_float.tflite", "onnx")[:3000])


def test_data_may_use_the_keys_of_a_lite_signature():
    options = {"ranges": {"image": (0, 1)}, "to": "tosa"}
    assert tensorferry.convert(MODELS / "digits_float.tflite", **options).check.status == "passed"


@pytest.mark.parametrize(("activation", "status"), [("Relu", "passed"), ("Identity", "failed")])
def test_a_layers_name_may_stand_before_its_activation(activation, status, tmp_path):
    def chain(graph, x):
        return graph.op("EXP", graph.op("ADD", x, x, fused_activation_function="RELU"))

    source = lite_graph(chain, case(noise(64))).data
    name = tensorferry.convert(source, to="tosa", report=tmp_path / "a.html").check.ops[0].tensor
    text = f"""<ir_version: 8, opset_import: ["": 18]> g (float[64] x) => (float[64] y) {{
        "{name}" = Add(x, x)  after = {activation}("{name}")  y = Exp(after) }}"""
    check = tensorferry.verify(
        source, onnx.parser.parse_model(text).SerializeToString(), report=tmp_path / "a.html"
    ).check
    assert (check.status, check.ops[0].tensor, check.ops[0].gap.agrees) == (status, name, True)
