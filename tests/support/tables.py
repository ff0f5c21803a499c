"""Tables of cases for many ops at once. A key names ops of either source: TensorFlow's, or LiteRT's in capitals."""

import numpy as np
import pytest

from tests.support.cases import tf_model
from tests.support.tflite import lite_model

NO_FLOAT64 = {"tosa": "float64", "tflite": "float64"}
DATA_SIZED = {"tosa": "size"}
NOT_EMPTY = {"tosa": "empty"}


def each_op(table):
    """Parametrize `model`, a function that makes one, over `{"Abs ABS": {"name of the row": row}}`."""
    params = [
        pytest.param(_maker(op, ops.split()[0], row), id=f"{op}: {name}")
        for ops, rows in table.items()
        for op in ops.split()
        for name, row in rows.items()
    ]
    return pytest.mark.parametrize("model", params)


def _maker(op, first, row):
    def lite():
        """A .tflite states the types of its results. If the row is TensorFlow's too, they are taken from there."""
        if first.isupper():
            return lite_model(op, row)
        return lite_model(op, row, results=[np.asarray(each).dtype.name for each in tf_model(first, row).expected[0]])

    return lite if op.isupper() else lambda: tf_model(op, row)


def called(*operands, function, **attrs):
    """For `tf_graph`, on rows that each bring their own function."""
    return function(*operands, **attrs)
