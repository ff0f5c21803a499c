"""The options of custom ops, which are bytes of the op's own choosing: mostly a flexbuffer."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from tensorferry.errors import Invalid, Malformed
from tensorferry.limits import MAX_NESTING
from tensorferry.schemas.flatbuffer import Flatbuffer


def custom_options(file: Flatbuffer, content: memoryview) -> dict[str, Any]:
    """The entries of a flexbuffer map. Anything else is kept as bytes, in `custom_options`."""
    options = _decoded(file, content)
    if isinstance(options, dict):
        return options
    return {"custom_options": np.frombuffer(content, np.uint8)} if content else {}


def flex_attributes(file: Flatbuffer, content: memoryview) -> dict[str, Any]:
    """A Flex op holds the name and the NodeDef of the TensorFlow op that it runs."""
    from tensorferry.schemas.tf_protos import parse
    from tensorferry.schemas.tf_values import read_attribute

    match _decoded(file, content):
        case (str(), str(serialized)):
            try:
                attrs = parse("NodeDef", serialized.encode(errors="surrogateescape")).attr
            except Malformed:
                raise Invalid("its TensorFlow node cannot be read") from None
            return {name: read_attribute(attrs[name]) for name in sorted(attrs)}
    raise Invalid("it does not hold a TensorFlow node")


def _decoded(file: Flatbuffer, content: memoryview) -> Any:
    """The flexbuffer as plain values, or None if it is not one."""

    def plain(value: Any, depth: int) -> Any:
        file.spend(4)
        if depth > MAX_NESTING:
            raise ValueError("it contains itself")
        if value.IsMap:
            pairs = zip(_each(value.AsMap.Keys), _each(value.AsMap.Values))
            return {plain(key, depth): plain(entry, depth + 1) for key, entry in pairs}
        if value.IsString or value.IsKey or value.IsBlob:
            text = value.AsKeyBytes if value.IsKey else value.AsBlob if value.IsBlob else value.AsStringBytes
            file.spend(len(text))
            return str(text, errors="surrogateescape")
        for form in "Vector", "TypedVector", "FixedTypedVector":
            if getattr(value, f"Is{form}"):
                return tuple(plain(entry, depth + 1) for entry in _each(getattr(value, f"As{form}")))
        return () if value.IsNull else value.Value

    file.spend(len(content))
    try:
        return plain(flexbuffers.GetRoot(bytes(content)), 0)
    except (ArithmeticError, LookupError, TypeError, ValueError, struct.error):
        return None


def _each(vector: Any) -> Any:
    return map(vector.__getitem__, range(len(vector)))
