"""Of LiteRT's kernels only XNNPACK's know the first of these ops, and it needs the shape of each result.

None knows the landmark ops, which are held against their geometry, and against TensorFlow's own warping.
"""

import struct

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import OpResolverType

from tests.support.cases import Model, assert_same_results, case, const, each, noise, operand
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


# A .tflite target keeps these custom ops, and LiteRT has no kernel for them.
lowered = pytest.mark.parametrize("target", ["core", "tosa", "onnx", "graphdef"])


def without_kernel(kind, *arrays, expected, **options):
    def build(graph, *operands):
        return graph.op(kind, *operands, results=floats(*expected.shape), version=2, **options)

    return Model(LiteGraph().build(build, *map(operand, arrays)).data(), [list(arrays)], [[np.float32(expected)]])


BOX = np.float32([[[0.9, -0.4, 0, 1.7], [0.5, 1.1, 0, -0.83], [0, 0, 1, 0], [0, 0, 0, 1]]])


@each({"in a plane": noise(1, 5, 2).array, "with depth": noise(1, 5, 3).array})
@lowered
def test_landmarks_are_mapped(row, target):
    moved = np.concatenate([row[..., :2] @ BOX[0, :2, :2].T + BOX[0, :2, 3], row[..., 2:]], 2)
    assert_same_results(without_kernel("TransformLandmarks", row, BOX, expected=moved), target)


@lowered
def test_the_box_is_found_that_the_landmarks_were_put_in(target):
    """In a crop of 8 by 4, the subset spans the middle half of the width and all of the height."""
    angle, crop = 0.7, np.array([[0, 0], [3, 3], [2, 1], [6, 2], [3, 0], [5, 4], [40, 40]])
    box = np.eye(4)
    box[:2, :2], box[:2, 3] = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * 1.5, (3, -2)
    landmarks = np.float32([np.pad(crop @ box[:2, :2].T + box[:2, 3], ((0, 0), (0, 1)), constant_values=9)])
    options = {"left_rotation_idx": 0, "right_rotation_idx": 1, "target_rotation_radians": np.pi / 4}
    options |= {"subset_idxs": [2, 3, 4, 5, 2], "output_width": 8, "output_height": 4, "scale_x": 2.0, "scale_y": 1.0}
    model = without_kernel("Landmarks2TransformMatrix", landmarks, expected=box[None], **options)
    assert_same_results(model, target, atol=1e-5)


@lowered
def test_the_box_is_cropped(target):
    image, matrix = noise(1, 6, 7, 2).array, BOX[0, :2][:, [0, 1, 3]]
    matrix[:, 2] += matrix[:, :2].sum(1) / 2 - 0.5
    warp = {"transforms": [[*matrix.flat, 0, 0]], "output_shape": [4, 5], "interpolation": "BILINEAR"}
    crop, cover = (tf.raw_ops.ImageProjectiveTransformV2(images=x, **warp).numpy() for x in (image, 0 * image + 1))
    is_inside = cover > 0.999
    assert 0 < is_inside.mean() < 1
    size = {"output_height": 4, "output_width": 5}
    model = without_kernel("TransformTensorBilinear", image, BOX, expected=crop * is_inside, **size)
    assert_same_results(model, target, atol=1e-5)
