"""What a file is, by its content."""

from __future__ import annotations

import os
import re

from tensorferry.schemas.checksums import TABLE_MAGIC
from tensorferry.schemas.wire import Bytes, Malformed, first, varint
from tensorferry_importers.files import locate, mapped

_HEAD = 1 << 16  # enough to see past a licence in comments

# Each is matched at the start of the file.
_BINARY = {
    "tosa flatbuffer": rb"....TOSA",
    "hdf5": rb"\x89HDF",
    "zip": rb"PK\x03\x04",
    "archive": rb"\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|.{257}ustar",
    "utf-16": rb"\xff\xfe|\xfe\xff",
    "mlir bytecode": rb"ML\xefR",
    "weights": rb"GGUF|\x93NUMPY|\x80[\x02-\x05]|...\0\0\0\0\0\{\"",
    "savedmodel": rb"\x08\x01(?:\x12|\Z)",
    "onnx": rb"\x08[\x02-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]",
}
# Each is matched after white space and `#` comments.
_TEXT = {
    "graphdef text": r"(?:node|library|versions|debug_info)\b|version\s*:",
    "savedmodel text": r"saved_model_schema_version|meta_graphs\b",
    "metagraph text": r"meta_info_def\b|graph_def\b",
    "checkpoint": r"model_checkpoint_path\b",
    "lfs": r"version https://git-lfs",
    "html": r"(?i:<(?:!doctype|!--|html|head|body|script|meta|\?xml))",
    "mlir": r"//|module\b|func\.func\b|\"(?:builtin|func)\.|%\w",
    "json": r"\{\s*\"",
    "empty": r"\Z",
}


def text_of(data: Bytes) -> str:
    """The text of a file, without its byte order mark."""
    return str(data, "utf-8-sig", "replace")


def sniff(data: Bytes) -> str:
    """A key of the tables above, "tflite", "graphdef", "metagraph", "keras" or "unknown". The file may be cut short."""
    head = bytes(data[:_HEAD])
    if head[4:8] == b"TFL3":
        return "tflite"
    if found := _graph_message(head):
        return found
    if data[-8:] == TABLE_MAGIC:
        return "checkpoint"
    for name, pattern in _BINARY.items():
        if re.match(pattern, head, re.DOTALL):
            return "keras" if name == "zip" and head[30:].startswith((b"metadata.json", b"config.json")) else name
    start = re.sub(r"\A(?:\s|#.*)*+", "", text_of(head))
    return next((name for name, text in _TEXT.items() if re.match(text, start)), "unknown")


def _graph_message(head: bytes) -> str | None:
    """A GraphDef starts with a node, whose field 2 is its op. A MetaGraphDef has a list of ops there, or nothing."""
    if head[:1] not in (b"\x0a", b"\x12", b"\x22"):
        return None
    try:
        length, at = varint(head, 1)
        inner = head[at : at + length]
        if head[0] != 0x0A:  # the library or the versions, which a writer is free to put first
            return "graphdef" if inner[:1] in (b"", b"\x08", b"\x0a") and len(head) > 1 else None
        if inner[:1] == b"\x12" and inner[varint(inner, 1)[1] :].startswith(b"\x0a"):
            return "metagraph"
        if re.fullmatch(rb"[\w.>/-]+", first(inner, 2)):
            return "graphdef"
        return "metagraph" if inner and head[at + length :].startswith(b"\x12") else None
    except Malformed:
        # Cut within the first node. Text has no control characters, but a short name's length is one.
        return (
            "graphdef"
            if re.match(rb"\x0a[\x80-\xff]*.(?:\x0a[\x01-\x08\x0e-\x1f]|\x0a.[\w/.]+(?:\x12|\Z))", head, re.DOTALL)
            else None
        )


def detect(path: str | os.PathLike[str]) -> str:
    """The format of a file or a folder, be it text or binary: "graphdef", "savedmodel", "onnx" and so on."""
    name = sniff(mapped(locate(os.fspath(path)))).removesuffix(" text")
    return "savedmodel" if name == "metagraph" else name
