from tests.support.cases import assert_same_results, case, const, each, int32, noise, tf_graph, tf_model
from tests.support.op_tables import each_op
from tests.support.tables import NO_FLOAT64
from tests.support.tflite import lite_model

SUMS = {"rtol": 1e-5, "atol": 1e-5}  # of a few dozen products of numbers up to 2, in any order


def steps(*spatial):
    return [1, *spatial, 1]


def conv(x, filter, strides=(1, 1), padding="SAME", **attrs):
    return case(x, filter, strides=steps(*strides), padding=padding, **attrs)


CONV_2D = {
    "same, with the odd cell after": conv(noise(2, 6, 7, 3), const(noise(3, 2, 3, 4)), (2, 3)),
    "valid, with a remainder": conv(noise(1, 8, 7, 2), const(noise(3, 2, 2, 3)), (2, 3), "VALID"),
    "dilated": conv(noise(1, 7, 8, 2), const(noise(2, 3, 2, 3)), dilations=steps(3, 2)),
    "explicit padding": conv(
        noise(1, 5, 5, 2), const(noise(2, 2, 2, 1)), (2, 1), "EXPLICIT", explicit_paddings=[0, 0, 3, 0, 1, 2, 0, 0]
    ),
    "groups": conv(noise(1, 4, 4, 6), const(noise(3, 3, 2, 9))),
    "filter is an input": conv(noise(1, 4, 4, 2), noise(3, 3, 2, 2)),
    "window larger than the image": conv(noise(1, 2, 1, 2), const(noise(5, 4, 2, 2)), (2, 2)),
    "open sizes": conv(noise(2, 7, 6, 2, open=[0, 1, 2]), const(noise(3, 3, 2, 2)), (2, 2)),
    "open sizes, dilated": conv(noise(1, 7, 6, 2, open=[1, 2]), const(noise(2, 3, 2, 2)), dilations=steps(3, 2)),
    "float64": conv(noise(1, 4, 4, 2, dtype="float64"), noise(2, 2, 2, 2, dtype="float64"), refused_by=NO_FLOAT64),
    "channels first": case(
        noise(1, 2, 5, 6),
        const(noise(2, 3, 2, 3)),
        strides=[1, 1, 2, 1],
        padding="EXPLICIT",
        explicit_paddings=[0, 0, 0, 0, 1, 0, 2, 1],
        data_format="NCHW",
    ),
}


@each(CONV_2D)
def test_conv_2d(row, target):
    assert_same_results(tf_model("Conv2D", row), target, **SUMS)


@each({"halves": conv(noise(1, 4, 4, 2, dtype="float16"), const(noise(2, 2, 2, 2, dtype="float16")))})
def test_conv_2d_in_float16(row, target):
    assert_same_results(tf_model("Conv2D", row), target, rtol=4e-3, atol=8e-3)


@each(
    {
        "same": conv(noise(1, 4, 5, 6, 2), const(noise(2, 3, 2, 2, 3)), (2, 1, 3)),
        "channels first": case(
            noise(1, 2, 3, 4, 5),
            const(noise(2, 3, 2, 2, 3)),
            strides=[1, 1, 2, 1, 3],
            padding="SAME",
            data_format="NCDHW",
        ),
        "valid and open": conv(noise(2, 4, 5, 6, 2, open=[0, 1]), const(noise(2, 3, 2, 2, 3)), (1, 2, 1), "VALID"),
    }
)
def test_conv_3d(row, target):
    assert_same_results(tf_model("Conv3D", row), target, **SUMS)


@each(
    {
        "one batch axis": conv(noise(2, 5, 4, 2), const(noise(2, 3, 2, 3)), (2, 1)),
        "two batch axes": conv(noise(2, 3, 5, 4, 2), const(noise(2, 3, 2, 3)), (2, 1), batch_dims=2),
    }
)
def test_conv(row, target):
    assert_same_results(tf_model("Conv", row), target, **SUMS)


@each(
    {
        "multiplier": conv(noise(1, 6, 5, 3), const(noise(3, 2, 3, 2)), (2, 2)),
        "one channel": conv(noise(1, 4, 4, 1), const(noise(2, 2, 1, 3)), padding="VALID"),
        "filter is an input": conv(noise(2, 4, 4, 2, open=[0]), noise(3, 3, 2, 2)),
    }
)
def test_depthwise_conv(row, target):
    assert_same_results(tf_model("DepthwiseConv2dNative", row), target, **SUMS)


def gradient(shape, filter, x, strides, padding="SAME", **attrs):
    return case(const(int32(shape)), const(filter), x, strides=steps(*strides), padding=padding, **attrs)


CONV_2D_GRADIENT = {
    "same, even and odd": gradient([1, 6, 7, 3], noise(3, 4, 3, 2), noise(1, 3, 4, 2), (2, 2)),
    "valid, with cells that nothing reaches": gradient(
        [2, 8, 6, 1], noise(3, 2, 1, 2), noise(2, 3, 2, 2), (2, 3), "VALID"
    ),
    "stride larger than the window": gradient([1, 6, 5, 2], noise(1, 2, 2, 2), noise(1, 2, 2, 2), (3, 3)),
    "groups": gradient([1, 4, 4, 6], noise(2, 3, 3, 4), noise(1, 2, 2, 4), (2, 2)),
    "only the spatial sizes": gradient([4, 4], noise(2, 2, 3, 2), noise(1, 2, 2, 2), (2, 2)),
    "explicit padding": gradient(
        [1, 4, 4, 1],
        noise(3, 3, 1, 2),
        noise(1, 2, 3, 2),
        (2, 2),
        "EXPLICIT",
        explicit_paddings=[0, 0, 0, 1, 2, 1, 0, 0],
    ),
    "dilated": gradient([1, 5, 6, 2], noise(2, 3, 2, 2), noise(1, 5, 6, 2), (1, 1), dilations=steps(3, 2)),
}


@each(CONV_2D_GRADIENT)
def test_conv_2d_gradient(row, target):
    assert_same_results(tf_model("Conv2DBackpropInput", row), target, **SUMS)


def upsampled(x, filter, *, less, padding):
    import tensorflow as tf

    shape = tf.shape(x)
    size = [shape[0], shape[1] * 2 - less, shape[2] * 2 - less, filter.shape[2]]
    return tf.nn.conv2d_transpose(x, filter, tf.stack(size), 2, padding)


OPEN_IMAGE = noise(2, 3, 4, 2, open=[0, 1, 2])


@each(
    {
        "doubled": case(OPEN_IMAGE, const(noise(3, 4, 3, 2)), less=0, padding="SAME"),
        "one less": case(OPEN_IMAGE, const(noise(3, 4, 3, 2)), less=1, padding="SAME"),
        "valid": case(OPEN_IMAGE, const(noise(3, 3, 3, 2)), less=-2, padding="VALID"),
    }
)
def test_conv_2d_gradient_to_open_sizes(row, target):
    assert_same_results(tf_graph(upsampled, row), target, **SUMS)


def upsampled_like(x, other, filter):
    import tensorflow as tf

    return tf.nn.conv2d_transpose(x, filter, tf.shape(other), 2, "SAME")


@each({"odd and even": case(OPEN_IMAGE, noise(2, 5, 8, 3, open=[0, 1, 2]), const(noise(3, 3, 3, 2)))})
def test_conv_2d_gradient_to_unrelated_sizes(row, target):
    assert_same_results(tf_graph(upsampled_like, row), target, **SUMS)


@each({"same": gradient([1, 4, 3, 5, 2], noise(3, 2, 3, 2, 3), noise(1, 2, 3, 3, 3), (2, 1, 2))})
def test_conv_3d_gradient(row, target):
    assert_same_results(tf_model("Conv3DBackpropInputV2", row), target, **SUMS)


@each({"multiplier": gradient([1, 6, 5, 3], noise(3, 3, 3, 2), noise(1, 3, 3, 6), (2, 2))})
def test_depthwise_conv_gradient(row, target):
    assert_same_results(tf_model("DepthwiseConv2dNativeBackpropInput", row), target, **SUMS)


def lite(*operands, strides=(1, 1), **options):
    return case(*operands, **dict(zip(("stride_w", "stride_h", "stride_d"), reversed(strides))), **options)


BIAS = const(noise(4))
LITE = {
    "CONV_2D": {
        "strided, with an activation": lite(
            noise(2, 6, 7, 3), const(noise(4, 3, 2, 3)), BIAS, strides=(2, 3), fused_activation_function="RELU6"
        ),
        "dilated": lite(noise(1, 7, 6, 2), const(noise(4, 2, 3, 2)), BIAS, dilation_h_factor=3, padding="VALID"),
        "groups": lite(noise(1, 4, 4, 6), const(noise(4, 3, 3, 3)), BIAS, fused_activation_function="RELU_N1_TO_1"),
        "all are inputs": lite(noise(1, 4, 5, 2, open=[0, 1, 2]), noise(4, 3, 3, 2), noise(4), strides=(2, 2)),
    },
    "DEPTHWISE_CONV_2D": {
        "multiplier": lite(noise(1, 6, 5, 2), const(noise(1, 3, 2, 4)), BIAS, strides=(2, 1), depth_multiplier=2),
        "a wrong multiplier": lite(noise(1, 6, 5, 2), const(noise(1, 3, 2, 4)), BIAS, depth_multiplier=1),
        "dilated, no bias": lite(noise(1, 6, 7, 4), const(noise(1, 2, 3, 4)), dilation_w_factor=2, strides=(1, 2)),
    },
    "TRANSPOSE_CONV": {
        "same": lite(const([1, 6, 7, 4]), const(noise(4, 3, 4, 2)), noise(1, 3, 4, 2), strides=(2, 2)),
        "valid, with a bias where nothing reaches": lite(
            const([1, 8, 6, 4]),
            const(noise(4, 3, 2, 2)),
            noise(1, 3, 2, 2),
            BIAS,
            strides=(2, 3),
            padding="VALID",
            fused_activation_function="RELU",
        ),
    },
    "CONV_3D": {
        "strided and dilated": lite(
            noise(1, 5, 4, 6, 2), const(noise(2, 3, 2, 2, 4)), BIAS, strides=(1, 2, 3), dilation_d_factor=2
        ),
    },
    "CONV_3D_TRANSPOSE": {
        "same": lite(
            const([1, 4, 3, 5, 4]), const(noise(3, 2, 3, 4, 2)), noise(1, 2, 3, 3, 2), BIAS, strides=(2, 1, 2)
        ),
    },
    "FULLY_CONNECTED": {
        "flattens": case(noise(2, 3, 2), const(noise(4, 4)), BIAS, fused_activation_function="RELU"),
        "keeps its axes": case(noise(2, 3, 5, open=[0, 1]), const(noise(4, 5)), None, keep_num_dims=True),
        "a vector": case(noise(5), const(noise(4, 5)), BIAS, keep_num_dims=True),
        "all are inputs": case(noise(2, 3, 2, open=[0]), noise(4, 6), noise(4)),
    },
}


@each_op(LITE)
def test_lite(op, row, target):
    assert_same_results(lite_model(op, row), target, **SUMS)
