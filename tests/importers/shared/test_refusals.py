"""What cannot be converted is named, with the reason."""

import pytest
import tensorflow as tf

from tensorferry.errors import CannotConvert
from tests.support.cases import case, int32, noise, tf_graph, tf_model
from tests.support.targets import converted

REFUSED = {
    "Transpose": (case(noise(2, 3), int32([1, 0])), "its order of axes must be a constant"),
    "Cast": (case(noise(2), DstT="bfloat16", Truncate=True), "Truncate=True"),
    "Bitcast": (case(noise(2, dtype="float16"), type="int16"), "reads the bits of float16 as int16"),
    "Einsum": (case([noise(2)], equation="i->ii"), "a label stands twice"),
}


@pytest.mark.parametrize("op", REFUSED)
def test_refusal(op):
    row, words = REFUSED[op]
    model = tf_model(op, row)
    with pytest.raises(CannotConvert, match=f"{op} '{op}': .*{words}"):
        converted(model.data, "core", **model.options)


def test_a_cast_through_float8_is_refused():
    model = tf_graph(lambda x: tf.cast(tf.cast(x, tf.dtypes.experimental.float8_e4m3fn), x.dtype), case(noise(2)))
    with pytest.raises(CannotConvert, match="float8"):
        converted(model.data, "onnx", **model.options)


ON_LISTS = {
    "AddN": lambda items: tf.raw_ops.AddN(inputs=[items] * 2),
    "ZerosLike": lambda items: tf.raw_ops.ZerosLike(x=items),
    "Reshape": lambda items: tf.reshape(items, []),
    "SelectV2": lambda items: tf.where(True, items, items),
}


@pytest.mark.parametrize("op", ON_LISTS)
def test_an_ordinary_op_on_lists_is_refused(op):
    def graph(x):
        items = ON_LISTS[op](tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=[3]))
        return tf.raw_ops.TensorListStack(input_handle=items, element_shape=[3], element_dtype=x.dtype)

    model = tf_graph(graph, case(noise(2, 3)))
    with pytest.raises(CannotConvert, match=f"{op} '{op}': .*whole lists"):
        converted(model.data, "core", **model.options)
