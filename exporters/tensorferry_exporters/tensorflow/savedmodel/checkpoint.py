"""Writing a checkpoint of one shard."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping
from itertools import chain

from tensorferry.ir import Array, Variable
from tensorferry.ir.arrays import chunks
from tensorferry.schemas.checksums import TABLE_MAGIC, checksum
from tensorferry.schemas.tf_protos import message_class
from tensorferry.schemas.tf_values import data_type_of
from tensorferry_exporters.shared.wire import varint
from tensorferry_exporters.tensorflow.graphdef.values import shape_proto

_HANDLES_BYTES = 40  # in the footer of a table


def write_checkpoint(prefix: str, variables: Mapping[str, Variable]) -> None:
    index = {b"": message_class("BundleHeaderProto")(num_shards=1, version={"producer": 1}).SerializeToString()}
    with open(f"{prefix}.data-00000-of-00001", "wb") as file:
        for key, (type, array) in variables.items():
            assert array is not None
            start, (written, summed) = file.tell(), _contents(array)
            file.writelines(written)
            entry = message_class("BundleEntryProto")(
                dtype=data_type_of(type.element),
                shape=shape_proto(array.shape),
                offset=start,
                size=file.tell() - start,
                crc32c=checksum(summed),
            )
            index[key.encode()] = entry.SerializeToString()
    with open(f"{prefix}.index", "wb") as file:
        file.write(_table(sorted(index.items())))


def _contents(array: Array) -> tuple[Iterable[bytes | memoryview], Iterable[bytes | memoryview]]:
    """What is written of a tensor, and what its checksum is taken of."""
    if not array.dtype.hasobject:
        return (chunk.data for chunk in chunks(array)), (chunk.data for chunk in chunks(array))
    lengths = struct.pack(f"<{array.size}I", *map(len, array.flat))
    rest = [struct.pack("<I", checksum([lengths])), *array.flat]
    return chain(map(varint, map(len, array.flat)), rest), [lengths, *rest]


def _table(entries: list[tuple[bytes, bytes]]) -> bytes:
    """A LevelDB table with one block of data."""
    data, meta_index = _block(entries), _block([])
    index = _block([(entries[-1][0], _handle(0, data))])
    handles = _handle(len(data), meta_index) + _handle(len(data) + len(meta_index), index)
    return data + meta_index + index + handles.ljust(_HANDLES_BYTES, b"\0") + TABLE_MAGIC


def _block(entries: list[tuple[bytes, bytes]]) -> bytes:
    """No key shares a prefix, so a search can start at each. The block ends with its type, plain, and a checksum."""
    body, starts = bytearray(), []
    for key, value in entries:
        starts.append(len(body))
        body += b"\0" + varint(len(key)) + varint(len(value)) + key + value
    starts = starts or [0]
    block = bytes(body) + struct.pack(f"<{len(starts) + 1}IB", *starts, len(starts), 0)
    return block + struct.pack("<I", checksum([block]))


def _handle(start: int, block: bytes) -> bytes:
    return varint(start) + varint(len(block) - 5)  # without the type and the checksum
