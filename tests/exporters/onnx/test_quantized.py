"""Quantize and dequantize pairs: fused by ONNX Runtime, and only into kernels that are right on every processor."""

from collections import Counter

import numpy as np
import onnx
import pytest

from tensorferry import ops as core
from tensorferry.ir.types import i8, i16, i32, u8
from tensorferry.ops.quantization import dequantize, quantize
from tests.support.core_graphs import core_module, sample
from tests.support.onnx_graphs import assert_onnx_agrees, legalized, optimized

SAME = {"strides": (1, 1), "dilations": (1, 1), "padding": "same"}
STEP = 2.0**-4  # with powers of two, float sums are exact and every way to compute them gives the same steps
IMAGE = sample(1, 4, 4, 4, dtype="int8")


def steps_of(element):
    return (
        {"scales": (STEP / 256,), "zero_points": (0,)} if element is i16 else {"scales": (STEP,), "zero_points": (3,)}
    )


def real(x):
    return dequantize(x, **steps_of(x.element))


def stored(x, to=i8):
    return quantize(x, to=to, **steps_of(to))


def constants(x, *shape, reach=127):
    """The weights and the bias of a layer on `x`."""
    integers, count = np.random.default_rng(0).integers(-reach, reach + 1, shape), shape[0]
    options, (step,) = {"zero_points": (0,) * count, "axis": 0}, steps_of(x.element)["scales"]
    weights = dequantize(core.const(integers, i8), scales=(2.0**-9,) * count, **options)
    return weights, dequantize(core.const(np.arange(count), i32), scales=(step / 512,) * count, **options)


def conv(x, to=i8, groups=1, **options):
    return stored(core.conv(real(x), *constants(x, 4, 3, 3, 4 // groups, **options), groups=groups, **SAME), to)


def dense(x, to=i8):
    return stored(core.dense(real(x), *constants(x, 6, x.shape[-1])), to)


def network(x):
    image = conv(x, x.element)
    image = stored(core.add(real(image), real(core.reverse(image, axes=(1,)))), x.element)
    return dense(core.reshape(dense(image, x.element), [1, 96]), x.element)


def factor_types(function, x, **options):
    """For each integer product that ONNX Runtime makes, the types of its two factors."""
    graph = optimized(legalized(core_module(function, x), **options))
    types = {each.name: onnx.helper.tensor_dtype_to_np_dtype(each.data_type).name for each in graph.initializer}
    zero_points = {"QLinearConv": (2, 5), "QGemm": (2, 5), "QLinearMatMul": (2, 5), "MatMulIntegerToFloat": (4, 5)}
    return [
        tuple(types[node.input[at]] for at in zero_points[node.op_type])
        for node in graph.node
        if node.op_type in zero_points
    ]


@pytest.mark.parametrize("opset", [17, 21])
@pytest.mark.parametrize("element", [i8, u8, i16, i32], ids=repr)
def test_quantizing(element, opset):
    def function(x):
        x = core.transpose(x, order=(1, 0))
        whole, each = (
            {"scales": (0.01,), "zero_points": (3,)},
            {"scales": (0.5, 0.02), "zero_points": (0, 9), "axis": 1},
        )
        stored = [quantize(x, to=element, **options) for options in (whole, each)]
        moved = core.pad_axis(core.clamp(stored[0], low=2), 0, 1, 0, fill=7)
        return [*stored, core.add(moved, 1), dequantize(moved, **whole), dequantize(stored[1], **each)]

    assert_onnx_agrees(function, sample(2, 9), opset=opset)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_the_runtime_fuses_quantized_layers(dtype):
    kinds = Counter(node.op_type for node in optimized(legalized(core_module(network, IMAGE.astype(dtype)))).node)
    assert [kinds[kind] for kind in ("QLinearConv", "QLinearAdd", "QGemm", "DequantizeLinear")] == [1, 1, 2, 0]
    assert_onnx_agrees(network, IMAGE.astype(dtype))


@pytest.mark.parametrize("opset", [17, 21, 23])
def test_no_fused_kernel_multiplies_uint8_by_int8(opset):
    """On x86 without VNNI their sums saturate. The types show that on any processor."""

    def function(x):
        matrix = real(core.const(sample(4, 4, dtype="int8")))
        return [network(x), stored(core.matmul(real(x), real(x))), core.matmul(real(x), matrix)]

    assert factor_types(function, IMAGE, opset=opset) == [("uint8", "uint8")] * 5


def test_weights_stay_signed_where_they_cannot_saturate_or_if_that_is_asked_for():
    assert factor_types(lambda x: conv(conv(x, groups=4), reach=64), IMAGE) == [("uint8", "int8")] * 2
    assert factor_types(lambda x: conv(conv(x, groups=2), reach=65), IMAGE) == [("uint8", "uint8")] * 2
    assert factor_types(network, IMAGE, signed_weights=True) == [("uint8", "int8")] * 3


@pytest.mark.parametrize("opset", [17, 21])
def test_int16_among_int8(opset):
    def function(x):
        wide = conv(stored(real(conv(x)), i16), i16)
        narrow = conv(stored(real(wide)))
        return [wide, narrow, conv(narrow, i16), conv(wide), dense(wide, i16), dense(wide), dense(narrow, i16)]

    assert_onnx_agrees(function, IMAGE, opset=opset)


def test_an_int16_input_is_narrowed_by_way_of_int32():
    """OpenVINO cannot compile the plain pair."""
    kinds = assert_onnx_agrees(lambda x: real(stored(real(x))), sample(2, 9, dtype="int16"))
    assert kinds == ["Cast", "DequantizeLinear", "QuantizeLinear", "DequantizeLinear"]


def test_float_weights_between_quantized_tensors_are_not_rounded():
    def function(x):
        image = core.conv(real(x), core.const(sample(4, 3, 3, 4) / 8), groups=1, **SAME)
        rows = core.dense(core.reshape(real(x), [1, 64]), core.const(sample(40, 64) / 8))
        return [stored(image), stored(rows)]

    assert_onnx_agrees(function, IMAGE)


def test_a_loop_reads_what_is_only_turned_from_uint8_to_int8():
    """ONNX Runtime aborts on a pair that changes nothing, as an integer LSTM with uint8 ends would have."""

    def function(x, rounds):
        signed = quantize(real(x), scales=(STEP,), zero_points=(3 - 128,), to=i8)
        return core.while_loop(
            [core.const(0, i32), core.gather(signed, rounds, axis=1)],
            lambda count, row: core.less(count, rounds),
            lambda count, row: [core.add(count, 1), core.gather(signed, count, axis=1)],
        )

    assert "QuantizeLinear" not in assert_onnx_agrees(function, IMAGE.view(np.uint8), np.array(2, np.int32))


def test_nothing_counts_on_bytes_wrapping_around():
    """ONNX Runtime 1.18 has no arithmetic on 8 or 16 bits, and OpenVINO's casts to those may saturate."""

    def function(x, y):
        sums = core.matmul(x, y, zero_points=(1, 2))
        return [network(x), core.add(x, y), core.cast(x, to=u8), core.shift_right(x, 3), core.cast(sums, to=i16)]

    module = legalized(core_module(function, IMAGE, IMAGE))
    assert all(op.result.element is i32 for op in module.walk("onnx.Add", "onnx.Sub") if op.result.element.is_integer)
    for op in module.walk("onnx.Cast"):
        if op.result.element.bits < 32:  # what comes before keeps the value in range
            assert op.operands[0].op.kind in ("Add", "Sub", "BitwiseAnd", "Div")
    assert_onnx_agrees(function, IMAGE, IMAGE[:, ::-1].copy())
