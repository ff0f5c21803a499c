"""Files that people take for models, and what to tell them about each."""

from __future__ import annotations

import re

FETCH_AGAIN = "download or copy it again"
HEAD = 1 << 16  # bytes that are enough to see past a licence in comments

UNPACK = "unpack it, and name the model in it"
_CHECKPOINT = "belongs to a checkpoint, which holds weights but no graph", "name its .meta file or its SavedModel"
_TABLE_END = bytes.fromhex("57fb808b247547db")  # of the index of a checkpoint
# Those that are unpacked: zip, which in a MediaPipe bundle comes after two zeros, gzip, bzip2, xz and tar.
ARCHIVE = rb"(?:\0\0)?PK\x03\x04|\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|.{257}ustar"
LFS_START = "version https://git-lfs"
LFS = "is a Git LFS pointer, not the file itself", "fetch the file with `git lfs pull`"

# Each is matched at the start of the file. With no hint of its own, the user is told which formats we read.
_BINARY = {
    ARCHIVE: ("is an archive in a place where none is unpacked", UNPACK),
    rb"7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd": ("is an archive of a kind that is not read here", UNPACK),
    rb"\xff\xfe|\xfe\xff": ("is text in UTF-16", "save it as UTF-8"),
    rb"ML\xefR": ("is MLIR bytecode", "print it as text, with --mlir-print-op-generic"),
    rb"GGUF|\x93NUMPY|\x80[\x02-\x05]|...\0\0\0\0\0\{\"": (
        "is a pickle or a file of arrays, not a TensorFlow model",
        "",
    ),
}
# Each is matched after white space and comments.
_TEXT = {
    r"model_checkpoint_path\b": _CHECKPOINT,
    LFS_START: LFS,
    r"(?i:<(?:!doctype|!--|html|head|body|script|meta|\?xml))": (
        "is a web page (HTML), not a model",
        "download the raw file: the link may lead to a viewer or a login",
    ),
    r"\{\s*\"": ("is JSON, such as TensorFlow.js and Keras write, not a TensorFlow graph", ""),
    r"\Z": ("is empty", FETCH_AGAIN),
}


def text_of(data: bytes | memoryview) -> str:
    """The text of a file, without its byte order mark."""
    return str(data, "utf-8-sig", "replace")


def text_starts(data: memoryview, pattern: str) -> bool:
    """Whether the pattern matches the file as text, after any white space and `#` comments."""
    return bool(re.match(rf"(?:\s|#.*)*+(?:{pattern})", text_of(data[:HEAD])))


def foreign_kind(data: memoryview) -> tuple[str, str]:
    """What a file is that no format recognises, as the end of a sentence, and what to do about it."""
    if data[-8:] == _TABLE_END:
        return _CHECKPOINT
    found = [words for pattern, words in _BINARY.items() if re.match(pattern, data[:HEAD], re.DOTALL)]
    found += [words for pattern, words in _TEXT.items() if text_starts(data, pattern)]
    return found[0] if found else ("is not a model in any format that is known here, or it is damaged", "")
