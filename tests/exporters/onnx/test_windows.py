"""Products, convolutions, pools and resizing."""

import itertools

import numpy as np
import pytest

from tensorferry import ops as core
from tensorferry.ir.types import i32, i48
from tensorferry.ops.blocks import depth_to_space, space_to_depth
from tensorferry.ops.einsum import einsum
from tensorferry.ops.signal import dft, real_dft
from tests.support.core_graphs import core_module, sample
from tests.support.onnx_graphs import assert_onnx_agrees, legalized, optimized

# The types of the two factors, and their zero points.
FACTORS = [
    ("float32", "float32", None),
    ("float64", "float64", None),
    ("int32", "int32", None),
    ("int8", "int8", (-7, 0)),
    ("uint8", "uint8", (200, 3)),
    ("uint8", "int8", (0, 5)),
    ("int16", "int8", (0, 0)),
]
factors = pytest.mark.parametrize(("first", "second", "zero_points"), FACTORS)


def bias_for(first, zero_points, count):
    element = None if zero_points is None else i48 if first == "int16" else i32
    return core.const(sample(count, dtype=element.dtype if element else first), element)


@factors
def test_products(first, second, zero_points):
    def function(x, y):
        weights, bias = core.const(sample(3, 40, dtype=second)), bias_for(first, zero_points, 3)
        rows = x, core.reshape(x, [6, 40]), core.reshape(x, [1, 6, 1, 40])
        return [
            core.matmul(x, y, zero_points=zero_points),
            *(core.dense(each, weights, bias, zero_points=zero_points) for each in rows),
        ]

    assert_onnx_agrees(function, sample(2, 3, 40, dtype=first), sample(1, 40, 5, dtype=second), atol=1e-5)


def test_byte_products_do_not_saturate():
    def function(x):
        return core.dense(x, core.const(np.full((2, 64), 127, np.int8)), zero_points=(0, 0))

    assert_onnx_agrees(function, np.full((1, 64), 255, np.uint8))


@factors
@pytest.mark.parametrize("open", [(), (0, 1, 2)])
def test_convolutions(first, second, zero_points, open):
    def function(x):
        def conv(outputs, window, groups=1, strides=(1, 1), dilations=(1, 1), padding="same"):
            weights, bias = sample(outputs, *window, 4 // groups, dtype=second), bias_for(first, zero_points, outputs)
            options = {"strides": strides, "dilations": dilations, "padding": padding, "zero_points": zero_points}
            return core.conv(x, core.const(weights), bias, groups=groups, **options)

        return [
            conv(3, (3, 2), strides=(2, 2)),
            conv(4, (2, 2), groups=4, strides=(4, 1)),
            conv(6, (2, 3), groups=2, dilations=(2, 1), strides=(2, 1)),
            conv(8, (1, 2), groups=4, padding=((3, 0), (0, 1))),
        ]

    assert_onnx_agrees(function, sample(2, 8, 5, 4, dtype=first), open=open, atol=1e-5)


@factors
@pytest.mark.parametrize("open", [(), (0, 1)])
def test_transposed_convolutions(first, second, zero_points, open):
    def function(x):
        def conv(crops, groups=1, dilations=(1, 1)):
            weights, bias = sample(6, 3, 2, 4 // groups, dtype=second), bias_for(first, zero_points, 6)
            options = {"strides": (2, 3), "dilations": dilations, "crops": crops, "zero_points": zero_points}
            return core.conv_transpose(x, core.const(weights), bias, groups=groups, **options)

        return [conv(((0, 1), (0, -1))), conv(((2, 0), (1, 1)), 2, (2, 1)), conv(((-1, -3), (0, 0)))]

    assert_onnx_agrees(function, sample(1, 3, 4, 4, dtype=first), open=open, atol=1e-5)


def test_a_window_that_fits_nowhere():
    def function(x):
        valid = {"strides": (1, 1), "padding": ((0, 0), (0, 0))}
        return [
            core.conv(x, core.const(sample(2, 3, 3, 1)), dilations=(1, 1), **valid),
            core.max_pool(x, window=(3, 1), **valid),
        ]

    assert_onnx_agrees(function, sample(1, 2, 4, 1))


@pytest.mark.parametrize("spatial", [1, 3])
def test_other_ranks_with_weights_that_are_inputs(spatial):
    def function(x, weights):
        options = {"strides": (2,) * spatial, "dilations": (1,) * spatial, "groups": 2}
        pool = {"window": (2,) * spatial, "strides": (1,) * spatial, "padding": "same"}
        return [
            core.conv(x, weights, padding="same", **options),
            core.conv_transpose(x, weights, crops=((0, 1),) * spatial, **options),
            core.max_pool(x, **pool),
            core.average_pool(x, **pool),
        ]

    assert_onnx_agrees(function, sample(2, *[4] * spatial, 4), sample(6, *[3] * spatial, 2), atol=1e-5)


@pytest.mark.parametrize("open", [(), (0, 1, 2)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint8", "int16", "int32"])
def test_pools(dtype, open):
    def function(x):
        windows = [((2, 2), (1, 2), "same"), ((2, 3), (4, 2), "same"), ((8, 5), (1, 1), ((0, 0), (0, 0)))]
        pools = core.max_pool, core.average_pool
        return [pool(x, window=w, strides=s, padding=p) for pool in pools for w, s, p in windows]

    assert_onnx_agrees(function, sample(2, 8, 5, 3, dtype=dtype), open=open)


@pytest.mark.parametrize("pool", [core.max_pool, core.average_pool])
@pytest.mark.parametrize("padding", ["same", ((0, 0), (0, 0))])
def test_zeros_before_a_pool_stay_in_its_windows(pool, padding):
    def function(x):
        image = core.conv(
            x, core.const(-np.eye(2, dtype="f").reshape(2, 1, 1, 2)), strides=(1, 1), dilations=(1, 1), padding="same"
        )
        padded = core.pad(image, [0, 1, 1, 0], [0, 1, 1, 0], core.scalar(0, like=x))
        return pool(padded, window=(3, 3), strides=(2, 2), padding=padding)

    assert_onnx_agrees(function, np.abs(sample(1, 4, 4, 2)))


@pytest.mark.parametrize("open", [(), (0,), (1, 2)])
@pytest.mark.parametrize(("mode", "dtype"), [("nearest", "float32"), ("nearest", "int16"), ("linear", "float32")])
def test_resize(mode, dtype, open):
    def function(x):
        height, width = x.shape[1:3]
        sizes = [(height * 2, width * 4), (height * 3, width * 41), (9, 2), (1, 7)]
        return [
            core.resize(x, size, mode=mode, align_corners=corners, half_pixel=half)
            for size, (corners, half) in itertools.product(sizes, [(False, False), (True, False), (False, True)])
        ]

    assert "Resize" in assert_onnx_agrees(function, sample(2, 6, 3, 2, dtype=dtype), open=open, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64"])
def test_blocks(dtype):
    assert_onnx_agrees(
        lambda x: [op(x, block=2) for op in (space_to_depth, depth_to_space)], sample(2, 4, 6, 8, dtype=dtype), open=[0]
    )


@pytest.mark.parametrize("axis", [1, 2])
def test_layer_norm(axis):
    def function(x):
        return core.layer_norm(x, core.const(sample(4)), core.scalar(0.5, like=x), axis=axis, epsilon=1e-3)

    assert "LayerNormalization" in assert_onnx_agrees(function, sample(2, 3, 4), open=[0], opset=17)


def test_a_layer_norm_is_not_fused_with_the_sum_before_it():
    def function(x, y):
        return core.layer_norm(core.add(x, y), core.const(sample(4)), core.const(sample(4)), axis=2, epsilon=1e-3)

    graph = optimized(legalized(core_module(function, sample(2, 3, 4), sample(2, 3, 4))))
    assert [node.op_type for node in graph.node] == ["Sum", "LayerNormalization"]


@pytest.mark.parametrize(
    ("equation", "first", "second"),
    [
        ("bqhd,bkhd->bhqk", (2, 3, 4, 5), (2, 6, 4, 5)),
        ("...ij,...jk->...ik", (2, 1, 3, 4), (1, 5, 4, 2)),
        ("...ij,...jk->...ik", (2, 1, 3, 4), (5, 4, 2)),
        ("aB,Bb->ab", (2, 3), (3, 4)),
    ],
)
def test_einsum(equation, first, second):
    kinds = assert_onnx_agrees(lambda a, b: einsum(a, b, equation=equation), sample(*first), sample(*second))
    assert kinds.count("MatMul") == 1


@pytest.mark.parametrize("opset", [17, 21])
@pytest.mark.parametrize("shape", [(16,), (2, 3, 8), (2, 6)])
def test_fourier_transforms(shape, opset):
    def function(real, imag):
        return [*dft(real, imag, inverse=False), *dft(real, imag, inverse=True), *real_dft(real)]

    assert_onnx_agrees(function, sample(*shape), sample(*shape, seed=1), opset=opset, atol=1e-5)
