"""TensorFlow's message classes, from a pool of our own, so that TensorFlow may be loaded beside them or not at all."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from tensorferry.errors import Malformed
from tensorferry.schemas.wire import Bytes, fields


def packaged(name: str) -> bytes:
    """One of the generated files in this folder."""
    with open(os.path.join(os.path.dirname(__file__), name), "rb") as file:
        return file.read()


POOL = descriptor_pool.DescriptorPool()
for _, _file, _ in fields(packaged("tf_protos.binpb")):
    POOL.AddSerializedFile(bytes(_file))


@cache
def message_class(name: str) -> Any:
    """The class of a message, such as "GraphDef"."""
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"tensorflow.{name}"))


def parse(name: str, data: Bytes) -> Any:
    try:
        return message_class(name).FromString(data)
    except DecodeError:
        raise Malformed from None
