import pytest
import tensorflow as tf

from tensorferry.errors import BadInput, CannotConvert
from tensorferry.ir.parser import parse_module
from tensorferry.lowering.walk import lower
from tensorferry.rewrite.blockers import find_blockers
from tests.support.cases import Model, assert_same_results, case, each, float32, noise, tf_graph
from tests.support.reading import graph_def, node, placeholder
from tests.support.targets import converted


@tf.function(input_signature=[tf.TensorSpec(None)], autograph=False)
def halved(x):
    return tf.multiply(x, 0.5, name="half")


@tf.function(autograph=False)
def twice_halved(x):
    return halved(halved(x) + 1)


def marked(x):
    tf.print(x, output_stream="file:///dev/null")
    x = tf.debugging.check_numerics(tf.stop_gradient(tf.raw_ops.Snapshot(input=x)), "")
    x = tf.raw_ops.PreventGradient(input=tf.guarantee_const(tf.identity_n([x, x])[1]))
    return tf.compat.v1.placeholder_with_default(tf.ensure_shape(x, [2, 3]), None) + 1


CALLS = {
    "two shapes": (lambda x, y: [halved(x), halved(y)], case(noise(2, 3), noise(4))),
    "nested": (twice_halved, case(noise(2, 3, open=[0]))),
    "markers": (marked, case(noise(2, 3, open=[0, 1]))),
}


@each(CALLS)
def test_calls(row, target):
    assert_same_results(tf_graph(*row), target)


def test_each_inlined_tensor_has_a_name_of_its_own():
    model = tf_graph(*CALLS["nested"])
    names = [op.result.source.name for op in converted(model.data, "core", **model.options).walk("core.mul")]
    assert names == ["PartitionedCall/PartitionedCall/half", "PartitionedCall/PartitionedCall_1/half"]


def test_a_function_takes_attributes_from_its_caller(target):
    scaled = {
        "signature": {
            "name": "Leaky",
            "input_arg": [{"name": "x", "type_attr": "T"}],
            "output_arg": [{"name": "y", "type_attr": "T"}],
            "attr": [{"name": "T", "type": "type"}, {"name": "slope", "type": "float"}],
        },
        "node_def": [node("relu", "LeakyRelu", "x", T={"placeholder": "T"}, alpha={"placeholder": "slope"})],
        "ret": {"y": "relu:activations:0"},
    }
    call = node("y", "Leaky", "x", T={"type": "DT_FLOAT"}, slope={"f": 0.25})
    graph = graph_def(placeholder("x"), call, library={"function": [scaled]})
    x = float32([-4, 4])
    expected = [tf.nn.leaky_relu(x, 0.25)]  # TensorFlow's Python side does not import such a function
    assert_same_results(Model(graph, [[x]], [expected]), target)


def test_recursion_is_refused_by_name():
    module = parse_module("""
        func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %y = "tf.PartitionedCall"(%x) {f = @again} : (tensor<f32>) -> tensor<f32>
          return %y : tensor<f32>
        }
        func.func @again(%x: tensor<f32>) -> tensor<f32> {
          %y = "tf.PartitionedCall"(%x) {f = @again} : (tensor<f32>) -> tensor<f32>
          return %y : tensor<f32>
        }""")
    lower(module)
    assert "'again' calls itself" in find_blockers(module)[0].reason


def chain(depth, body):
    """Functions of which each is `body`, with NEXT for the one after it."""
    header = "(%x: tensor<f32>, %p: tensor<i1>) -> tensor<f32>"
    typed = body.replace("TYPE", ": (tensor<f32>, tensor<i1>) -> tensor<f32>")
    bodies = [typed.replace("NEXT", f"@f{at + 1}") for at in range(depth)] + [
        '%y = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>'
    ]
    names = ["main", *(f"f{at + 1}" for at in range(depth))]
    return parse_module(
        "".join(f"func.func @{name}{header} {{ {text} return %y : tensor<f32> }}" for name, text in zip(names, bodies))
    )


def test_calls_that_double_at_each_level_are_refused_before_they_are_inlined():
    twice = '%z = "tf.LegacyCall"(%x, %p) {f = NEXT} TYPE %y = "tf.LegacyCall"(%z, %p) {f = NEXT} TYPE'
    with pytest.raises(BadInput, match="past the limit of 2,000,000 ops"):
        lower(chain(40, twice))


def test_nesting_works_up_to_its_limit():
    nested = """%y = "tf.IfRegion"(%p) ({
        %z = "tf.LegacyCall"(%x, %p) {f = NEXT} TYPE "tf.Yield"(%z) : (tensor<f32>) -> ()
        }, { "tf.Yield"(%x) : (tensor<f32>) -> () }) : (tensor<i1>) -> tensor<f32>"""
    lower(module := chain(32, nested))
    assert len(list(module.walk("core.if"))) == 32
    with pytest.raises(BadInput, match="nested past the limit"):
        lower(chain(33, nested))


def test_a_cluster_is_lowered_in_its_place():
    cluster = """%y = "tf_device.cluster"() ({
        %z = "tf.LegacyCall"(%x, %p) {f = NEXT} TYPE "tf_device.return"(%z) : (tensor<f32>) -> ()
        }) {device = "CPU:0"} : () -> tensor<f32>"""
    lower(module := chain(1, cluster))
    assert [op.name for op in module.walk()] == ["core.neg", "func.return"]


def test_a_list_is_no_output():
    def build(x):
        return tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=[2], name="list"), x

    model = tf_graph(lambda x: build(x)[1], case(noise(3, 2)))
    with pytest.raises(CannotConvert, match=r"'list'.*not a tensor"):
        converted(model.data, "core", outputs=["list"])
