"""Checkpoint indexes whose blocks are compressed, as early TensorFlow writes them."""

import struct

import cramjam
import pytest
import tensorflow as tf

from tensorferry.errors import Malformed
from tensorferry.schemas.checksums import TABLE_MAGIC, checksum
from tensorferry_exporters.shared.wire import varint
from tensorferry_importers.tensorflow.savedmodel.table import read_table

SNAPPY = 1


def snappy(block):
    return bytes(cramjam.snappy.compress_raw(block))


def table(entries, compress=snappy, kind=SNAPPY):
    """Each entry is in a block of its own."""
    data = bytearray()

    def append(entries):
        body = b"".join(b"\0" + varint(len(key)) + varint(len(value)) + key + value for key, value in entries)
        block, start = compress(body + struct.pack("<2I", 0, 1)) + bytes([kind]), len(data)
        data.extend(block + struct.pack("<I", checksum([block])))
        return varint(start) + varint(len(block) - 1)

    index = [(key, append([(key, value)])) for key, value in entries.items()]
    handles = append([]) + append(index)
    return bytes(data) + handles.ljust(40, b"\0") + TABLE_MAGIC


def test_snappy_blocks(tmp_path):
    prefix, index, name = str(tmp_path / "model"), tmp_path / "model.index", "layer/" * 20
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=["bias", name], shape_and_slices=["", ""], tensors=[1.0, [2, 3]])
    entries = read_table(index.read_bytes())
    index.write_bytes(table(entries))
    assert name.encode() not in index.read_bytes()
    assert tf.train.load_variable(prefix, name).tolist() == [2, 3]  # so the file is one that TensorFlow reads
    assert read_table(index.read_bytes()) == entries


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kind": 2}, "unknown way"),
        ({"compress": lambda block: varint(1 << 31) + block}, "unknown way"),
        ({"compress": lambda block: snappy(block)[:-1]}, "cannot be decompressed"),
    ],
    ids=["another method", "an impossible size", "cut short"],
)
def test_damaged_blocks(options, words):
    with pytest.raises(Malformed, match=words):
        read_table(table({b"key": b"value"}, **options))
