"""Text protos. They are turned into the binary form, so that one reader serves both."""

from __future__ import annotations

from google.protobuf import text_format

from tensorferry.errors import CutShort, Malformed
from tensorferry.foreign import text_of
from tensorferry.schemas.tf_protos import message_class
from tensorferry.schemas.wire import Bytes


def binary_of(message: str, data: Bytes) -> memoryview:
    text = text_of(data).rstrip()
    try:
        return memoryview(text_format.Parse(text, message_class(message)()).SerializeToString())
    except text_format.ParseError as error:
        line, column = error.GetLine(), error.GetColumn()
        if line is None or (line > text.count("\n") and "}" not in text.rpartition("\n")[2][column:]):
            raise CutShort from None
        reason = str(error).partition(" : ")[2].rpartition("': ")[2]
        raise Malformed(f"line {line}, column {column}: {reason[:200]}") from None
    except RecursionError:
        raise Malformed("it is nested too deeply") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise Malformed(str(error)[:200]) from None
