"""The LevelDB table that a checkpoint's index is."""

from __future__ import annotations

from collections.abc import Iterator

from tensorferry.errors import CutShort, Malformed
from tensorferry.schemas.checksums import TABLE_MAGIC, checksum
from tensorferry.schemas.wire import Bytes, varint

_FOOTER = 48
_PLAIN, _SNAPPY = 0, 1
_MOST_GROWTH = 32  # Snappy cannot reach this ratio, and nor do keys that share a prefix


def read_table(data: Bytes) -> dict[bytes, bytes]:
    if len(data) < _FOOTER or data[-8:] != TABLE_MAGIC:
        raise CutShort
    footer = data[-_FOOTER:]
    index_handle = footer[varint(footer, varint(footer, 0)[1])[1] :]  # it follows that of the meta index
    table: dict[bytes, bytes] = {}
    end = 0
    for _, handle in _entries(_block(data, index_handle)):
        start, at = varint(handle, 0)
        if start < end:
            raise Malformed("its blocks overlap")
        end = start + varint(handle, at)[0]
        table.update(_entries(_block(data, handle)))
    return table


def _block(data: Bytes, handle: Bytes) -> bytes:
    start, at = varint(handle, 0)
    end = start + varint(handle, at)[0]
    if end + 5 > len(data):
        raise Malformed("a block lies outside the file")
    if checksum([data[start : end + 1]]) != int.from_bytes(data[end + 1 : end + 5], "little"):
        raise Malformed("a block does not match its checksum")
    block = bytes(data[start:end])
    if data[end] == _PLAIN:
        return block
    import cramjam

    if data[end] != _SNAPPY or varint(block, 0)[0] > _MOST_GROWTH * len(block):
        raise Malformed("a block is compressed in an unknown way")
    try:
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError:
        raise Malformed("a block cannot be decompressed") from None


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each key is stored as the length of the prefix that it shares with the one before, and the rest."""
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)  # the restart points are only for seeking
    key, at, budget = b"", 0, _MOST_GROWTH * len(block)
    while at < end:
        shared, at = varint(block, at)
        fresh, at = varint(block, at)
        size, at = varint(block, at)
        if shared > len(key) or at + fresh + size > end or (budget := budget - shared) < 0:
            raise Malformed("an entry does not fit its block")
        key = key[:shared] + block[at : at + fresh]
        at += fresh + size
        yield key, block[at - size : at]
