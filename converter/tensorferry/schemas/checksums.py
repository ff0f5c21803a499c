"""How a checkpoint's files are marked and summed."""

from __future__ import annotations

from collections.abc import Iterable

from tensorferry.schemas.wire import Bytes

TABLE_MAGIC = bytes.fromhex("57fb808b247547db")  # ends the index


def checksum(parts: Iterable[Bytes]) -> int:
    """CRC32C, masked as LevelDB and TensorFlow store it."""
    import google_crc32c

    crc: int = 0
    for part in parts:
        crc = google_crc32c.extend(crc, part)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
