"""Of LiteRT's kernels only XNNPACK's know these ops, and it needs the shape of each result."""

import struct

from ai_edge_litert.interpreter import OpResolverType

from tests.support.cases import Model, assert_same_results, case, const, each, noise
from tests.support.tflite import LiteGraph, run_lite, typed

SAME, VALID = 1, 2


def on_xnnpack(function, row):
    graph = LiteGraph().build(function, *row.operands, **row.attrs)
    data, calls = graph.data(), [[value.array for value in graph.fed.values()]]
    return Model(data, calls, run_lite(data, calls, OpResolverType.AUTO), kernels="AUTO")


def floats(*shape):
    return typed("float32", shape=shape)


def transposed(graph, *operands, padding, strides, sizes):
    options = struct.pack("<3i", padding, *reversed(strides))
    return graph.op("Convolution2DTransposeBias", *operands, custom_options=options, results=floats(1, *sizes, 3))


OPERANDS = noise(1, 3, 4, 2), const(noise(3, 3, 4, 2)), const(noise(3))


@each(
    {
        "same": case(*OPERANDS, padding=SAME, strides=(2, 3), sizes=(6, 12)),
        "same, to an odd size": case(*OPERANDS, padding=SAME, strides=(2, 2), sizes=(5, 7)),
        "valid": case(*OPERANDS, padding=VALID, strides=(2, 1), sizes=(7, 7)),
    }
)
def test_transposed_convolution(row, target):
    assert_same_results(on_xnnpack(transposed, row), target, atol=1e-5)


def there_and_back(graph, x, *, window):
    options = struct.pack("<10i", VALID, *reversed(window), *reversed(window), *[0] * 5)
    batch, height, width, channels = x.type.shape
    small = floats(batch, height // window[0], width // window[1], channels)
    pooled, cells = graph.op("MaxPoolingWithArgmax2D", x, custom_options=options, results=[small, small])
    return [pooled, graph.op("MaxUnpooling2D", pooled, cells, custom_options=options, results=x.type)]


@each({"square": case(noise(1, 4, 6, 2), window=(2, 2)), "oblong": case(noise(2, 4, 6, 3), window=(2, 3))})
def test_pooling_pair(row, target):
    assert_same_results(on_xnnpack(there_and_back, row), target)
