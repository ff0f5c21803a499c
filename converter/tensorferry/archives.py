"""Unpacking an archive into a temporary folder, under limits. Only plain files are made, so nothing can lead out."""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from tensorferry.errors import BadInput
from tensorferry.foreign import FETCH_AGAIN, UNPACK
from tensorferry.limits import MAX_ARCHIVE_FILES, MAX_ARCHIVE_GROWTH, MAX_NESTING, MAX_UNPACKED_SLACK
from tensorferry.text import byte_size

_COMPRESSED = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY": bz2.open, rb"\xfd7": lzma.open}
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, ValueError, OverflowError)
_BUNDLE = ".task"  # MediaPipe's bundles hold other bundles
_CHUNK = 1 << 20
_MOST_AT_ONCE = 16 * _CHUNK


class _Entry(NamedTuple):
    name: str
    size: int  # as the archive states it
    content: IO[bytes] | None  # None for a folder, a link or a device


def unpack(archive: Path, folder: Path, label: str) -> None:
    """Unpack an archive into `folder`. A MediaPipe bundle inside it becomes a folder of the same name."""
    unpacker = _Unpacker(label, MAX_UNPACKED_SLACK + MAX_ARCHIVE_GROWTH * archive.stat().st_size)
    unpacker.unpack(archive, folder)
    for bundle in sorted(folder.rglob(f"*{_BUNDLE}")):
        if zipfile.is_zipfile(bundle):
            unpacker.unpack(bundle.rename(folder.with_name("bundle")), bundle)


class _Unpacker:
    def __init__(self, label: str, most_bytes: int) -> None:
        self.label, self.most_bytes = label, most_bytes
        self.entries = self.bytes = 0

    def unpack(self, archive: Path, folder: Path) -> None:
        folder.mkdir()
        try:
            for entry in self._entries(archive):
                self.entries += 1
                self._check_limits(entry.size)
                if entry.content is not None:
                    self._write(entry.content, folder.joinpath(*self._parts(entry.name)))
        except RuntimeError as error:
            reason = f"{self.label} is encrypted, damaged, or compressed in a way that is not read here: {error}"
            raise BadInput(reason, UNPACK) from None
        except (*_DAMAGE, OSError) as error:
            if isinstance(error, OSError) and error.errno:
                raise BadInput(f"{self.label} cannot be unpacked into {folder.parents[1]}: {error.strerror}") from None
            raise BadInput(f"{self.label} is cut short, or damaged: {error}", FETCH_AGAIN) from None

    def _entries(self, archive: Path) -> Iterator[_Entry]:
        with archive.open("rb") as file:
            start = file.read(8)
        if b"PK" in (start[:2], start[2:4]) and not tarfile.is_tarfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                self._check_limits(sum(info.file_size for info in zipped.infolist()))
                for info in zipped.infolist():
                    if info.compress_type > zipfile.ZIP_DEFLATED:  # `zipfile` expands those with no bound on memory
                        raise NotImplementedError(f"it uses method {info.compress_type}")
                    with zipped.open(info) as content:
                        yield _Entry(info.filename, info.file_size, None if info.filename.endswith("/") else content)
            return
        opener = next((each for magic, each in _COMPRESSED.items() if re.match(magic, start)), open)
        with opener(archive, "rb") as stream:  # type: ignore[operator]
            is_tar = stream.read(tarfile.BLOCKSIZE)[257:262] == b"ustar"
            stream.seek(0)
            if not is_tar:
                yield _Entry(Path(self.label).stem, 0, stream)
                return
            with tarfile.TarFile(fileobj=stream, tarinfo=_SmallHeader) as tar:
                for member in tar:
                    yield _Entry(member.name, member.size, tar.extractfile(member) if member.isfile() else None)
            while chunk := stream.read(_CHUNK):  # the checksum is at the very end
                self.bytes += len(chunk)
                self._check_limits(0)

    def _parts(self, name: str) -> list[str]:
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
        if ".." in parts or (os.name == "nt" and ":" in name) or not 0 < len(parts) <= MAX_NESTING:
            raise BadInput(f"{self.label} holds the path {name[:200]!r}, which leads out of it or is too deep")
        return parts

    def _write(self, content: IO[bytes], path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            while chunk := content.read(_CHUNK):
                self.bytes += len(chunk)
                self._check_limits(0)
                file.write(chunk)

    def _check_limits(self, coming: int) -> None:
        hint = "if you trust it, unpack it yourself"
        if self.entries > MAX_ARCHIVE_FILES:
            raise BadInput(f"{self.label} is past the limit of {MAX_ARCHIVE_FILES:,} files", hint)
        if self.bytes + coming > self.most_bytes:
            raise BadInput(
                f"unpacked, {self.label} is past the limit of {byte_size(self.most_bytes)} for its size", hint
            )


class _SmallHeader(tarfile.TarInfo):
    """`tarfile` reads a long name or an extended header into memory whole, whatever size the archive claims for it."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if self.size > _MOST_AT_ONCE and not self.isfile():
            raise tarfile.ReadError("a header in it is too large")
        member: tarfile.TarInfo = super()._proc_member(archive)  # type: ignore[misc]
        return member
