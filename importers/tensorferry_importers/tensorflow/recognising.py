"""Telling TensorFlow's three messages apart by their content, be it binary or text."""

from __future__ import annotations

import os
import re

from tensorferry.errors import Malformed
from tensorferry.foreign import HEAD, text_starts
from tensorferry.schemas.wire import first, varint

GRAPH_DEF, SAVED_MODEL, META_GRAPH = "GraphDef", "SavedModel", "MetaGraphDef"
SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_FIRST_FIELDS = {
    GRAPH_DEF: r"(?:node|library|versions|debug_info)\b|version\s*:",
    SAVED_MODEL: r"saved_model_schema_version|meta_graphs\b",
    META_GRAPH: r"meta_info_def\b|graph_def\b",
}


def holds(message: str, data: memoryview, path: str | None) -> bool:
    """Whether the file is this message. It may be cut short."""
    binary = SAVED_MODEL if is_saved_model(data, path) else _graph_message(bytes(data[:HEAD]))
    return binary == message if binary else is_text(message, data)


def is_text(message: str, data: memoryview) -> bool:
    return text_starts(data, _FIRST_FIELDS[message]) and not _graph_message(bytes(data[:HEAD]))


def is_saved_model(data: memoryview, path: str | None) -> bool:
    """In binary form it starts with its schema version. A few have none, and then only their name can tell."""
    if bytes(data[:3]) in (b"\x08\x01\x12", b"\x08\x01"):
        return True
    return bytes(data[:1]) == b"\x12" and os.path.basename(path or "") in SAVED_MODEL_FILES


def _graph_message(head: bytes) -> str | None:
    """A GraphDef starts with a node, whose field 2 is its op. A MetaGraphDef has a list of ops there, or nothing."""
    if head[:1] not in (b"\x0a", b"\x12", b"\x22"):
        return None
    try:
        length, at = varint(head, 1)
        inner = head[at : at + length]
        if head[0] != 0x0A:  # the library or the versions, which a writer is free to put first
            return GRAPH_DEF if inner[:1] in (b"", b"\x08", b"\x0a") and len(head) > 1 else None
        if inner[:1] == b"\x12" and inner[varint(inner, 1)[1] :].startswith(b"\x0a"):
            return META_GRAPH
        if re.fullmatch(rb"[\w.>/-]+", first(inner, 2)):
            return GRAPH_DEF
        return META_GRAPH if inner and head[at + length :].startswith(b"\x12") else None
    except Malformed:
        # Cut within the first node. Text has no control characters, but a short name's length is one.
        return (
            GRAPH_DEF
            if re.match(rb"\x0a[\x80-\xff]*.(?:\x0a[\x01-\x08\x0e-\x1f]|\x0a.[\w/.]+(?:\x12|\Z))", head, re.DOTALL)
            else None
        )
