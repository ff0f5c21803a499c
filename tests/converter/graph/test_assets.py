import pytest
import tensorflow as tf

from tensorferry.graph.assets import table_column
from tensorferry.ir.types import f32, i32, i64


@pytest.mark.parametrize("element", [i32, i64, f32], ids=str)
def test_a_column_gets_the_offset_that_tensorflow_gives_it(element, tmp_path):
    (path := tmp_path / "table.txt").write_bytes(b"a\t10\nb\t20\n")
    layout = {"vocab_size": -1, "delimiter": "\t", "offset": 5}
    table = tf.raw_ops.HashTableV2(key_dtype=tf.string, value_dtype=element.label, shared_name=str(path))
    tf.raw_ops.InitializeTableFromTextFileV2(
        table_handle=table, filename=str(path), key_index=0, value_index=1, **layout
    )
    found = tf.raw_ops.LookupTableFindV2(table_handle=table, keys=["a", "b"], default_value=tf.zeros((), element.label))
    assert table_column(path.read_bytes(), 1, element, **layout).tolist() == found.numpy().tolist()
