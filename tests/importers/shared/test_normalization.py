import pytest
import tensorflow as tf

from tests.support.cases import assert_same_results, case, const, each, noise, tf_graph, tf_model

STATISTICS = [const(noise(3, seed=1)), const(noise(3, seed=2)), const(noise(3, seed=3)), const(noise(3, low=0.1))]


@each(
    {
        "channels last": case(noise(2, 2, 3), const(noise(3))),
        "channels first": case(noise(2, 3, 2, 4), noise(3), data_format="NCHW"),
        "channels first, rank 3": case(noise(2, 3, 4, open=[0]), const(noise(3)), data_format="NCHW"),
    }
)
def test_bias_add(row, target):
    assert_same_results(tf_model("BiasAdd", row), target)


def batch_norm(x, scale, offset, mean, variance, *, op, count=3, **attrs):
    return getattr(tf.raw_ops, op)(x=x, scale=scale, offset=offset, mean=mean, variance=variance, **attrs)[:count]


def norm(x, version="V3", is_training=False, **attrs):
    return case(x, *STATISTICS, op=f"FusedBatchNorm{version}", is_training=is_training, **attrs)


@each(
    {
        "first version": norm(noise(2, 2, 2, 3), "", epsilon=0.1, count=1),
        "channels first": norm(noise(2, 3, 2, 2), "V2", data_format="NCHW", count=1),
        "volumes": norm(noise(1, 2, 2, 2, 3), data_format="NDHWC", count=1),
        "statistics pass through": norm(noise(1, 2, 2, 3)),
        "training": norm(noise(2, 3, 2, 3, open=[0]), is_training=True),
        "training, moving averages": norm(noise(2, 3, 2, 3), is_training=True, exponential_avg_factor=0.25),
    }
)
def test_batch_norm(row, target):
    assert_same_results(tf_graph(batch_norm, row), target)


@each({"statistics in float32": norm(noise(1, 2, 2, 3, dtype="float16"), count=1)})
def test_batch_norm_of_float16(row, target):
    assert_same_results(tf_graph(batch_norm, row), target, rtol=1e-3, atol=1e-3)


def node(*operands, op, **attrs):
    """An op that has no Python function."""
    from tensorflow.python.framework.op_def_library import apply_op
    from tensorflow.python.framework.op_def_registry import get

    inputs = dict(zip((arg.name for arg in get(op).input_arg), operands))
    inferred = {name for arg in get(op).input_arg for name in (arg.type_attr, arg.number_attr)}
    defaults = {
        attr.name: None for attr in get(op).attr if attr.HasField("default_value") and attr.name not in inferred
    }
    return tf.nest.flatten(apply_op(op, "node", **inputs, **defaults | attrs))[0]


IMAGE, FILTER, SAME = noise(1, 4, 5, 2), const(noise(3, 2, 2, 3)), {"strides": [1, 2, 2, 1], "padding": "SAME"}
PADDINGS = const([[0, 0], [1, 2], [2, 0], [0, 0]])


@each(
    {
        "product": case(
            noise(4, 2),
            const(noise(3, 2)),
            STATISTICS[:1],
            op="_FusedMatMul",
            fused_ops=["BiasAdd", "Elu"],
            transpose_b=True,
        ),
        "swish": case(noise(3, 4), op="_MklSwish"),
        "layer norm": case(noise(2, 4, 3), *STATISTICS[:2], op="_MklLayerNorm", epsilon=0.1),
        "batch norm alone": case(
            noise(1, 2, 2, 4),
            *(const(noise(4, low=0.1, seed=seed)) for seed in range(4)),
            op="_FusedBatchNormEx",
            side_input=[],
            is_training=False,
            activation_mode="Relu",
        ),
        "mirrored": case(IMAGE, PADDINGS, FILTER, op="FusedPadConv2D", mode="REFLECT", **SAME),
        "resized": case(IMAGE, const([6, 7]), PADDINGS, FILTER, op="FusedResizeAndPadConv2D", mode="SYMMETRIC", **SAME),
        "bias and leaky relu": case(
            IMAGE,
            FILTER,
            STATISTICS[:1],
            op="_FusedConv2D",
            host_args=[],
            num_args=1,
            fused_ops=["BiasAdd", "LeakyRelu"],
            leakyrelu_alpha=0.3,
            **SAME,
        ),
        "batch norm and relu6": case(
            IMAGE,
            FILTER,
            STATISTICS,
            op="_FusedConv2D",
            host_args=[],
            num_args=4,
            fused_ops=["FusedBatchNorm", "Relu6"],
            epsilon=0.1,
            **SAME,
        ),
    }
)
def test_fused(row, target):
    assert_same_results(tf_graph(node, row), target, atol=1e-5)


def through_grappler(row):
    """The graph as TensorFlow's own fusions leave it, with the results of the original."""
    from tensorflow.python.grappler.tf_optimizer import OptimizeGraph

    def layers(x, filter, bias):
        depthwise = tf.nn.relu6(tf.nn.bias_add(tf.nn.depthwise_conv2d(x, filter, [1] * 4, "SAME"), tf.tile(bias, [2])))
        residual = tf.nn.bias_add(tf.nn.conv2d(x, filter, 1, "SAME"), bias) + depthwise[..., :3]
        volume = tf.nn.conv3d(x[tf.newaxis], filter[tf.newaxis], [1] * 5, "VALID")
        return tf.nn.relu(residual), tf.nn.elu(tf.nn.bias_add(volume, bias)), x * tf.tanh(tf.nn.softplus(x))

    model = tf_graph(layers, row)
    meta = tf.compat.v1.MetaGraphDef(graph_def=tf.compat.v1.GraphDef.FromString(model.data))
    meta.collection_def["train_op"].node_list.value.extend(model.options["outputs"])
    for each_node in meta.graph_def.node:
        each_node.device = "/device:CPU:0"
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers.extend(["constfold", "remap"])
    fused = OptimizeGraph(config, meta)
    assert any(each_node.op.startswith("_Fused") for each_node in fused.node)
    return model._replace(data=fused.SerializeToString())


@each({"layers": case(IMAGE, FILTER, STATISTICS[0])})
def test_what_grappler_fuses(row, target):
    assert_same_results(through_grappler(row), target, atol=1e-5)


@pytest.mark.parametrize("scaled", [True, False])
def test_batch_norm_with_global_normalization(scaled, target):
    """TensorFlow no longer builds this op. Its Python function, made of other ops, gives the expected values."""
    import tensorflow as tf

    def graph(x, scale, offset, mean, variance):
        return tf.nn.batch_norm_with_global_normalization(x, mean, variance, offset, scale, 0.1, scaled)

    model = tf_graph(graph, case(noise(1, 2, 2, 3), *STATISTICS))
    old = tf.compat.v1.GraphDef.FromString(model.data)
    old.versions.producer, output = 8, old.node[-1]
    output.op, output.input[:] = "BatchNormWithGlobalNormalization", ["x0", "Const_2", "Const_3", "Const_1", "Const"]
    output.attr["variance_epsilon"].f, output.attr["scale_after_normalization"].b = 0.1, scaled
    assert_same_results(model._replace(data=old.SerializeToString()), target)
