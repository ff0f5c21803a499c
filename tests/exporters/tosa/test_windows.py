"""Convolutions, matrix products, pools and resizes, over seeded random geometry."""

import random

import numpy as np
import pytest

from tensorferry import ops as core
from tensorferry.ir.types import i32, i48
from tensorferry.ops.fixed_point import rescale
from tests.support.core_graphs import assert_tosa_agrees, core_module, legalized, op_kinds, sample

# The types of the input, of the weights and of the bias, and the zero points.
FORMATS = {
    "float32": ("float32", "float32", None, None),
    "float16": ("float16", "float16", None, None),
    "int8": ("int8", "int8", i32, (-3, 5)),
    "uint8": ("uint8", "uint8", i32, (200, 120)),
    "int16x8": ("int16", "int8", i48, (0, 0)),
    "plain int8": ("int8", "int8", None, None),
    "plain int16": ("int16", "int16", None, None),
}


class Layers:
    def __init__(self, format):
        self.input, self.weights, self.sums, self.zero_points = FORMATS[format]
        self.tolerance = 2e-2 if format == "float16" else 1e-5

    def apply(self, op, x, shape, **attrs):
        weights = core.const(sample(*shape, dtype=self.weights))
        weights = core.div(weights, 64) if self.weights == "int16" else weights  # so that no sum passes 32 bits
        bias = core.const(sample(shape[0], dtype="int32" if self.sums else self.input), self.sums)
        return self.readable(op(x, weights, bias, zero_points=self.zero_points, **attrs))

    def readable(self, y):
        count = y.shape[-1]
        return rescale(y, multipliers=(1 << 14,) * count, shifts=(16,) * count, to=i32) if y.element is i48 else y

    def check(self, function, *shapes):
        arrays = [sample(*shape, dtype=self.input) for shape in shapes]
        assert_tosa_agrees(function, *arrays, rtol=self.tolerance, atol=self.tolerance)


@pytest.fixture(params=FORMATS)
def layers(request):
    return Layers(request.param)


def draw(rng, rank, low, high):
    return tuple(rng.randint(low, high) for _ in range(rank))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolutions(layers, rank):
    def function(x):
        rng = random.Random(rank)
        for groups in (1, 1, 2, 4):
            shape = (groups * rng.randint(1, 3), *draw(rng, rank, 1, 3), 4 // groups)
            ends = tuple(draw(rng, 2, 0, 2) for _ in range(rank))
            attrs = {"strides": draw(rng, rank, 1, 4), "dilations": draw(rng, rank, 1, 2), "groups": groups}
            yield layers.apply(core.conv, x, shape, padding=ends, **attrs)
            crops = tuple(draw(rng, 2, -2, 2) for _ in range(rank))
            attrs["strides"] = draw(rng, rank, 1, 2)
            yield layers.apply(core.conv_transpose, x, shape, crops=crops, **attrs)

    layers.check(function, (2, *(7, 6, 5)[:rank], 4))


def test_transposed_convolutions_that_tosa_has(layers):
    def function(x):
        for size, stride, crops in [(3, 2, (0, 1)), (4, 2, (1, 1)), (2, 3, (0, -1)), (3, 1, (2, -2)), (1, 2, (-1, 0))]:
            attrs = {"strides": (stride, 2), "dilations": (1, 1), "crops": (crops, (0, 0))}
            yield layers.apply(core.conv_transpose, x, (3, size, 2, 4), **attrs)

    layers.check(function, (1, 4, 3, 4))


def test_a_window_that_reads_only_padding(layers):
    attrs = {"strides": (5, 1), "dilations": (1, 1), "padding": ((2, 0), (0, 0))}
    layers.check(lambda x: layers.apply(core.conv, x, (2, 1, 1, 3), **attrs), (1, 2, 2, 3))


def test_matrix_products(layers):
    def function(a, b, c):
        b, c = (core.div(each, 64) if layers.input == "int16" else each for each in (b, c))
        products = [core.matmul(a, other, zero_points=layers.zero_points) for other in (b, c)]
        return [*map(layers.readable, products), layers.apply(core.dense, a, (6, 4))]

    layers.check(function, (2, 1, 3, 4), (3, 4, 5), (4, 2))


def test_a_dense_layer_is_one_op_between_reshapes():
    module = core_module(lambda x: Layers("int8").apply(core.dense, x, (6, 4)), sample(1, 4, dtype="int8"))
    assert op_kinds(legalized(module)) == ["reshape", "conv2d", "reshape"]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "float16", "float32"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pools(dtype, rank):
    def function(x):
        rng = random.Random(rank)
        for padding in ("same", "same", ((0, 0),) * rank):
            attrs = {"window": draw(rng, rank, 1, 4), "strides": draw(rng, rank, 1, 4), "padding": padding}
            yield from (core.max_pool(x, **attrs), core.average_pool(x, **attrs))
        yield core.max_pool(x, window=(2,) * rank, strides=(1,) * rank, padding=((2, 3),) * rank)

    tolerance = 2e-3 if dtype == "float16" else 1e-6
    assert_tosa_agrees(function, sample(2, *(7, 6, 5)[:rank], 3, dtype=dtype), rtol=tolerance, atol=tolerance)


RULES = [{"align_corners": a, "half_pixel": h} for a, h in [(False, False), (True, False), (False, True)]]


@pytest.mark.parametrize(
    ("mode", "dtype"),
    [("linear", "float32"), *(("nearest", dtype) for dtype in ("float32", "uint8", "int16", "int32"))],
)
def test_resizes(mode, dtype):
    def function(x, pixel):
        sizes = [(28, 52), (46, 22), (1, 1), (7, 13), (5, 40), (14, 2)]
        images = [core.resize(x, size, mode=mode, **rule) for size in sizes for rule in RULES]
        return [*images, *(core.resize(pixel, (3, 1), mode=mode, **rule) for rule in RULES)]

    assert_tosa_agrees(function, sample(1, 14, 26, 2, dtype=dtype), sample(2, 1, 1, 2, dtype=dtype), atol=2e-5)


@pytest.mark.parametrize("mode", ["linear", "nearest"])
@pytest.mark.parametrize("rule", RULES)
def test_doubling_is_one_resize(mode, rule):
    module = core_module(lambda x: core.resize(x, (32, 32), mode=mode, **rule), np.zeros((1, 16, 16, 1), "float32"))
    assert op_kinds(legalized(module)) == ["resize"]
