"""--for: the forms for an NPU are exact, Vela compiles them, and all else is refused."""

import numpy as np
import pytest

import tensorferry
from tensorferry import ops as core
from tensorferry.errors import CannotConvert
from tensorferry.ir.types import i8, i16
from tensorferry.npus import NPUS, ForNpu
from tensorferry.runtimes.tosa import TosaProgram
from tensorferry_importers.tflite.quantized import curves
from tensorferry_importers.tflite.quantized.lookup import all_values, tabulated
from tests.support.cases import assert_same_results, case, const, int32, noise
from tests.support.command import MODELS, command
from tests.support.core_graphs import core_module, corners, legalized, op_kinds
from tests.support.core_runtime import CoreProgram
from tests.support.draws import Draw, every, like
from tests.support.npu_ops import NO_KERNEL, ROWS, layer, model_of, moving, with_shapes
from tests.support.targets import converted
from tests.support.tflite import LiteGraph, quantized, typed
from tests.support.vela import compiled

U55, U85 = "ethos-u55", "ethos-u85"
SHAPES = (1, 9, 7, 3), (2, 4, 6, 17), (1, 70, 3, 8), (1, 3, 3, 100)
each_npu = pytest.mark.parametrize("npu", [U55, U85])
each_type = pytest.mark.parametrize("dtype", NO_KERNEL)


def for_npu(data, npu):
    return tensorferry.convert(data, to="tosa-binary", npu=npu, verify=False).data


def every_op(dtype, npu, shape, seed):
    draw, lacking = Draw(seed), ["BATCH_MATMUL"] * ((dtype, npu) == ("int16", U55))
    return model_of(
        *(row(draw, dtype, shape) for name, row in ROWS.items() if name not in (*NO_KERNEL[dtype], *lacking))
    )


@each_npu
@each_type
def test_every_op_is_exact_and_compiles(dtype, npu):
    model = every_op(dtype, npu, (1, 5, 4, 32), 0)
    assert_same_results(model, "tosa", npu=npu)
    assert compiled(for_npu(model.data, npu), npu).cpu_ops == 0


@pytest.mark.slow
@pytest.mark.parametrize("npu", NPUS)
@each_type
@pytest.mark.parametrize(("seed", "shape"), list(enumerate(SHAPES, 1)))
def test_every_op_widely(dtype, npu, seed, shape):
    model = every_op(dtype, U85 if npu == U85 else U55, shape, seed)
    assert_same_results(model, "tosa", npu=npu)
    assert compiled(for_npu(model.data, npu), npu).cpu_ops == 0


@each_npu
def test_the_sample_costs_about_what_it_does_directly(npu):
    data = (MODELS / "digits_int8.tflite").read_bytes()
    assert compiled(for_npu(data, npu), npu).cycles < 1.1 * compiled(data, npu).cycles


def test_the_default_forms_compile_too():
    draw, names = Draw(0), ("ADD", "MUL by a constant", "MAXIMUM", "MEAN", "SOFTMAX", "PRELU")
    model = model_of(*(ROWS[name](draw, "int8", (1, 8, 8, 16)) for name in names))
    ours = tensorferry.convert(model.data, to="tosa-binary", verify=False).data
    assert compiled(ours, U55).cycles < 1.5 * compiled(model.data, U55).cycles


@pytest.mark.parametrize(
    ("depth", "window", "stride", "width"), [(1, 3, 1, 8), (1, 4, 2, 10), (2, 5, 2, 12), (1, 8, 2, 40)]
)
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_first_layer_reads_several_pixels_as_one(dtype, depth, window, stride, width):
    model = model_of(layer("CONV_2D", window, stride)(Draw(0), dtype, (1, 6, width, depth)))
    assert next(converted(model.data, "tosa", npu=U55).walk("tosa.conv2d")).operands[0].shape[3] > depth
    assert_same_results(model, "tosa", npu=U55)


@pytest.mark.parametrize(("window", "stride"), [(1, 2), (2, 2), (2, 3), (4, 2), (5, 3)])
def test_a_transposed_convolution_is_ordinary_ones(window, stride):
    model = model_of(layer("TRANSPOSE_CONV", window, stride)(Draw(0), "int8", (2, 3, 1, 4)))
    assert op_kinds(converted(model.data, "tosa", npu=U55)).count("conv2d") == stride
    assert_same_results(model, "tosa", npu=U55)


def test_a_swish_is_one_table():
    graph = LiteGraph()
    x = graph.tensor(quantized(every("int8"), 0.05, 3))
    gate = graph.op("LOGISTIC", x, results=typed("int8", 1 / 256, -128))
    graph.subgraph.outputs = [graph.op("MUL", x, gate, results=typed("int8", 0.03, -100)).index]
    model = with_shapes(graph)
    assert op_kinds(converted(model.data, "tosa", npu=U55)) == ["table"]
    assert_same_results(model, "tosa", npu=U55)


@each_npu
@pytest.mark.parametrize(("is_tanh", "bits"), [(False, 3), *((True, bits) for bits in range(7))])
def test_the_curves_of_an_lstm_need_no_large_table(is_tanh, bits, npu):
    computed = tabulated(lambda x: curves.computed(x, is_tanh, bits, NPUS[npu]), all_values(i16))
    np.testing.assert_array_equal(computed, curves.table_of(is_tanh, bits))


def test_shifts_masks_and_casts_are_built_from_shifts_that_round():
    def function(x):
        near = core.clamp(x, low=-1000, high=1000)
        shifted = [core.shift_right(each, count) for each in (x, near) for count in (1, 2, 10, 31)]
        return [
            *shifted,
            core.bitwise_and(x, 1),
            core.bitwise_and(x, 0xFFFF),
            core.cast(x, to=i8),
            core.cast(near, to=i16),
        ]

    source = core_module(function, values := corners("int32"))
    source.attach(ForNpu(NPUS[U55]))
    module = legalized(source)
    assert set(op_kinds(module)) <= NPUS[U55].tosa_ops - {"cast"}
    assert all(op.attrs["round"] for op in module.walk("tosa.arithmetic_right_shift"))
    for got, wanted in zip(TosaProgram(module).run([values]), CoreProgram(source).run([values]), strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_all_blockers_are_listed_with_the_flag_that_helps(tmp_path):
    graph = LiteGraph()
    x, ids = map(graph.tensor, case(noise(2, 200), int32([1, 0])).operands)
    steps = graph.op("QUANTIZE", x, results=typed("int8", 0.1))
    classes = graph.op("ARG_MAX", steps, const(int32(1)), results="int32", output_type="int32")
    graph.subgraph.outputs = [classes.index, graph.op("GATHER", steps, ids).index]
    (path := tmp_path / "model.tflite").write_bytes(with_shapes(graph).data)
    for printed in (
        command("convert", path, "-o", tmp_path / "model.tosa", "--for", U55, code=3).output,
        command("inspect", path, "--for", U55).output,
    ):
        for words in (
            "has no floats",
            "add --integer-io",
            "at most 127 values",
            "lacks TOSA's GATHER",
            f"use --for {U85}",
        ):
            assert words in printed
    command("convert", path, "-o", written := tmp_path / "model.tosa", "--for", U85, "--integer-io")
    assert compiled(written.read_bytes(), U85).cpu_ops == 0


def test_a_tflite_file_for_an_npu_leaves_nothing_to_the_cpu():
    data = model_of(moving("DEPTH_TO_SPACE", block_size=2)(Draw(0), "int8", (1, 2, 2, 8))).data
    with pytest.raises(CannotConvert, match=r"write \.tosa"):
        tensorferry.convert(data, to="tflite", npu=U55)
    assert compiled(data, U55).cpu_ops == 1
    assert compiled(for_npu(data, U55), U55).cpu_ops == 0


WINDOW = {"filter_height": 9, "filter_width": 9, "padding": "SAME"}
TOO_LARGE = {
    "a stride above 3": (layer("DEPTHWISE_CONV_2D", 4, 4, depth_multiplier=1), (1, 8, 8, 2)),
    "pads an average pool only": (moving("AVERAGE_POOL_2D", stride_h=1, stride_w=1, **WINDOW), (1, 12, 12, 2)),
    "cannot transpose": (ROWS["TRANSPOSE"], (1, 1, 70000, 2)),
}


@pytest.mark.parametrize("words", TOO_LARGE)
def test_what_is_too_large_for_the_smaller_npus_runs_on_the_largest(words):
    row, shape = TOO_LARGE[words]
    data = model_of(row(Draw(0), "int8", shape)).data
    with pytest.raises(CannotConvert, match=words):
        for_npu(data, "ethos-u65")
    assert compiled(for_npu(data, U85), U85).cpu_ops == 0


def test_the_smaller_npus_get_a_batch_as_one_image():
    draw = Draw(0)
    model = model_of(*(ROWS[name](draw, "int8", (2, 3, 4, 5)) for name in ("ARG_MAX", "RESIZE_BILINEAR")))
    assert_same_results(model, "tosa", npu=U55)
    assert compiled(for_npu(model.data, U55), U55).cpu_ops == 0


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_each_group_of_a_convolution_has_its_own_rescale(dtype):
    kind, (x, *constants), options = layer("CONV_2D")(Draw(0), dtype, (1, 5, 5, 4))
    model = model_of((kind, [like(x, np.concatenate([x.array, ~x.array], axis=3)), *constants], options))
    assert_same_results(model, "tosa", npu=U55)
    assert compiled(for_npu(model.data, U55), U55).cycles < 1.25 * compiled(model.data, U55).cycles


def test_a_constant_float_output_is_refused():
    data = model_of(("DEQUANTIZE", [Draw(0).weights((3,))], {"results": "float32"})).data
    with pytest.raises(CannotConvert, match="has no floats"):
        for_npu(data, U85)


@pytest.mark.parametrize(
    ("scales", "is_fused"), [((0.05, 0.05, 0.3), True), ((0.031, 0.0173, 0.0417), True), ((0.02, 0.03, 0.1), False)]
)
def test_a_sum_is_fused_only_where_all_pairs_agree(scales, is_fused):
    operands = quantized(every("int8")[:, None], scales[0], 3), quantized(every("int8"), scales[1], -20)
    model = model_of(("ADD", operands, {"results": typed("int8", scales[2], 5)}))
    assert_same_results(model, "tosa")
    assert (op_kinds(converted(model.data, "tosa")).count("rescale") == 3) == is_fused
