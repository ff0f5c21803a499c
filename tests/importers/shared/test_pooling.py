import numpy as np
import pytest
import tensorflow as tf

from tests.support.cases import assert_same_results, case, const, each, float32, noise, tf_graph, tf_model
from tests.support.op_tables import each_op
from tests.support.tflite import lite_model


def pool(x, window, strides, padding="SAME", **attrs):
    return case(x, ksize=[1, *window, 1], strides=[1, *strides, 1], padding=padding, **attrs)


def patches(x, window, strides, padding="SAME", **attrs):
    return case(x, ksizes=[1, *window, 1], strides=[1, *strides, 1], padding=padding, **attrs)


IMAGE, OPEN_IMAGE, VOLUME = noise(2, 7, 6, 2), noise(2, 7, 6, 2, open=[0, 1, 2]), noise(1, 4, 5, 6, 2)
EITHER = {
    "same, where padding does not count": pool(noise(1, 5, 6, 2, low=-3, high=-1), (3, 4), (2, 3)),
    "valid, with a remainder": pool(IMAGE, (2, 3), (3, 2), "VALID"),
    "window larger than the image": pool(noise(1, 2, 3, 1), (7, 8), (1, 2)),
    "open sizes": pool(OPEN_IMAGE, (3, 3), (2, 2)),
    "channels first": case(IMAGE, ksize=[1, 1, 3, 2], strides=[1, 1, 2, 1], padding="SAME", data_format="NCHW"),
}
VOLUMES = {"same": pool(VOLUME, (3, 2, 3), (2, 1, 2)), "valid": pool(VOLUME, (2, 2, 2), (1, 2, 3), "VALID")}
TENSORFLOW = {
    "MaxPool": EITHER
    | {
        "explicit padding": pool(IMAGE, (3, 3), (2, 2), "EXPLICIT", explicit_paddings=[0, 0, 2, 0, 1, 2, 0, 0]),
        "over channels": case(noise(1, 2, 2, 6), ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID"),
        "int32": pool(noise(1, 3, 3, 2, dtype="int32", high=-1), (2, 2), (2, 2)),
        "uint8": pool(noise(1, 3, 3, 2, dtype="uint8"), (2, 2), (2, 2)),
    },
    "AvgPool": EITHER,
    "MaxPool3D": VOLUMES,
    "AvgPool3D": VOLUMES,
    "MaxPoolV2": {"operands": case(IMAGE, const([1, 2, 3, 1]), const([1, 2, 1, 1]), padding="SAME")},
    "MaxPoolWithArgmax": {
        "overlapping": pool(IMAGE, (3, 2), (2, 1)),
        "with the batch": pool(OPEN_IMAGE, (2, 2), (2, 2), "VALID", include_batch_in_index=True),
        "ties": pool(float32(np.zeros((1, 3, 4, 2))), (3, 3), (1, 2)),
    },
    "Dilation2D": {
        "rates": case(IMAGE, const(noise(2, 3, 2)), strides=[1, 2, 1, 1], rates=[1, 1, 2, 1], padding="SAME"),
        "valid": case(OPEN_IMAGE, noise(2, 2, 2), strides=[1, 2, 2, 1], rates=[1, 1, 1, 1], padding="VALID"),
        "every cell misses": case(
            noise(1, 1, 1, 1), noise(2, 2, 1), strides=[1, 1, 1, 1], rates=[1, 2, 2, 1], padding="SAME"
        ),
    },
    "ExtractImagePatches": {
        "tiles": patches(IMAGE, (3, 2), (3, 2), "VALID", rates=[1, 1, 1, 1]),
        "overlapping and dilated": patches(IMAGE, (2, 3), (2, 1), rates=[1, 3, 2, 1]),
        "open sizes": patches(OPEN_IMAGE, (3, 2), (2, 2), rates=[1, 1, 1, 1]),
    },
    "ExtractVolumePatches": {"same": patches(VOLUME, (2, 3, 2), (2, 2, 1))},
}


@each_op(TENSORFLOW)
def test_tensorflow(op, row, target):
    assert_same_results(tf_model(op, row), target)


@pytest.mark.parametrize("target", ["core", "tosa", "graphdef"])
def test_max_pool_passes_over_nan(target):
    image = float32([[1, np.nan], [np.nan, 1], [np.nan, np.nan], [-np.inf, -np.inf]]).reshape(1, 4, 2, 1)
    assert_same_results(tf_model("MaxPool", pool(image, (1, 2), (1, 1), "VALID")), target)


LITE = {
    "same": case(IMAGE, filter_height=3, filter_width=4, stride_h=2, stride_w=3),
    "a vast window": case(noise(1, 3, 2, 1), filter_height=10_000, filter_width=5, stride_h=2, stride_w=1),
    "valid, with an activation": case(
        OPEN_IMAGE,
        filter_height=2,
        filter_width=3,
        stride_h=3,
        stride_w=1,
        padding="VALID",
        fused_activation_function="RELU_N1_TO_1",
    ),
}


@each_op(dict.fromkeys(["MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"], LITE))
def test_lite(op, row, target):
    assert_same_results(lite_model(op, row), target)


def unpooled(x, *, window, strides):
    options = {"ksize": [1, *window, 1], "strides": [1, *strides, 1], "padding": "SAME"}
    pooled = tf.raw_ops.MaxPool(input=x, **options)
    gradients = tf.raw_ops.MaxPoolGrad, tf.raw_ops.MaxPoolGradV2
    return [gradient(orig_input=x, orig_output=pooled, grad=pooled + 1, **options) for gradient in gradients]


@each(
    {
        "ties": case(noise(2, 5, 4, 2).array.round(), window=(2, 2), strides=(2, 2)),
        "overlapping, open sizes": case(OPEN_IMAGE, window=(3, 2), strides=(2, 1)),
    }
)
def test_unpooling(row, target):
    assert_same_results(tf_graph(unpooled, row), target)
