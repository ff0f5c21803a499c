import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

import tensorferry
from tensorferry import pipeline
from tensorferry_exporters.tensorflow.format import GRAPHDEF
from tests.support.command import MODELS
from tests.support.graphs import graph_of, nodes, v1

UNUSUAL = r"""
node { name: "last" op: "Vendor" input: "odd:1" input: "^x" device: "/job:a/device:GPU:3"
       attr { key: "empty" value { list {} } } attr { key: "bytes" value { s: "\377\000" } }
       attr { key: "floats" value { list { f: [0.1, 1] } } } attr { key: "ints" value { list { i: [0, 1] } } }
       attr { key: "bools" value { list { b: [false, true] } } } attr { key: "ref" value { type: DT_FLOAT_REF } }
       attr { key: "shapes" value { list { shape { unknown_rank: true } shape { dim { size: -1 } } shape {} } } }
       attr { key: "then" value { func { name: "template" attr { key: "T" value { type: DT_HALF } } } } }
       experimental_debug_info { original_node_names: "before" } }
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "odd" op: "Vendor" input: "x" attr { key: "_class" value { list { s: "loc:@x" } } } }
library {
  function { signature { name: "template" input_arg { name: "a" type_attr: "T" } output_arg { name: "b" type_attr: "T" }
                         attr { name: "T" type: "type" } }
             node_def { name: "n" op: "Vendor" input: "a" attr { key: "T" value { placeholder: "T" } } }
             ret { key: "b" value: "n:second:0" } }
  function { signature { name: "never_called" } }
  gradient { function_name: "template" gradient_func: "never_called" }
}
versions { producer: 12 min_consumer: 3 bad_consumers: 7 }
"""


def constants():
    for dtype in tf.float16, tf.bfloat16, tf.float64, tf.int8, tf.uint16, tf.uint64, tf.bool, tf.complex64:
        for array in np.arange(6).reshape(2, 3), np.array(3), np.zeros((0, 2)):
            tf.constant(array.astype(dtype.as_numpy_dtype))
    (
        tf.constant(np.array([1, 2], tf.quint8.as_numpy_dtype)),
        tf.constant([b"a", b"\xff"]),
        tf.constant(-0.0, shape=[100, 100]),
    )


def control_flow():
    @tf.function
    def steps(x):
        variable.assign_add(1.0)
        return tf.while_loop(
            lambda i, y: i < 3, lambda i, y: (i + 1, tf.cond(y > 0, lambda: -y, lambda: y * 2)), (0, x)
        )

    variable = v1.get_variable("v", (), use_resource=True)
    steps(v1.placeholder(tf.float32, ()))


GRAPHS = {
    "unusual": lambda: text_format.Parse(UNUSUAL, v1.GraphDef()),
    "constants": lambda: graph_of(constants),
    "functions": lambda: graph_of(control_flow),
    "sample": lambda: v1.GraphDef.FromString((MODELS / "digits.pb").read_bytes()),
}


def comparable(graph):
    """The same tensor can be written in several ways, and neither nodes nor functions have an order."""
    for holder in graph.node, *(function.node_def for function in graph.library.function):
        holder.sort(key=lambda node: node.name)
        for node in holder:
            if node.op == "Const":
                tensor = node.attr["value"].tensor
                array = tf.make_ndarray(tensor)
                node.attr["value"].s = repr((tensor.dtype, array.shape, array.tolist())).encode()
    graph.library.function.sort(key=lambda function: function.signature.name)
    return text_format.MessageToString(graph)


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
def test_with_no_passes_a_graph_comes_back_equal(name, suffix, tmp_path):
    graph, path = GRAPHS[name](), tmp_path / f"out{suffix}"
    tensorferry.opt(graph, output=path)
    data = path.read_bytes()
    written = v1.GraphDef.FromString(data) if suffix == ".pb" else text_format.Parse(data, v1.GraphDef())
    assert comparable(written) == comparable(graph)


def test_a_graph_past_2_gb_points_to_the_saved_model(tmp_path):
    row = np.arange(1 << 10, dtype=np.float32)
    module = pipeline.read(graph_of(lambda: tf.constant(row, name="w")))
    module.main.body.first.attrs["value"] = np.broadcast_to(row, (1 << 20, 1 << 10))
    with pytest.raises(tensorferry.CannotConvert, match="--to savedmodel"):
        GRAPHDEF.write(module, tmp_path / "large.pb")


def test_a_tflite_model_has_its_placeholders_first_and_its_identities_last():
    result = tensorferry.convert(MODELS / "digits_float.tflite", to="graphdef", verify=False)
    graph = v1.GraphDef.FromString(result.data)
    assert [(node.op, node.name) for node in (graph.node[0], graph.node[-1])] == [
        ("Placeholder", result.inputs[0].name.removesuffix(":0")),
        ("Identity", result.outputs[0].name.removesuffix(":0")),
    ]
    assert len(nodes(graph)) == len(graph.node)
