"""NodeDefs, decoded but not yet connected."""

from __future__ import annotations

from operator import itemgetter
from typing import Any, NamedTuple

from tensorferry.errors import BadInput, Invalid
from tensorferry.schemas.tf_values import LARGE, read_serialized_attribute
from tensorferry.schemas.wire import Bytes, fields, split

_NAME, _OP, _INPUT, _DEVICE, _ATTR = 1, 2, 3, 4, 5


class Node(NamedTuple):
    """`rest` is the fields that say nothing of what it computes, such as its debug info, as they are in the file."""

    name: str
    kind: str
    inputs: list[str]
    attrs: dict[str, Any]
    rest: bytes


class NodeReader:
    """Most attributes recur all over a graph, so each is decoded once."""

    __slots__ = ("_decoded",)

    def __init__(self) -> None:
        self._decoded: dict[bytes, tuple[str, Any]] = {}

    def node(self, data: Bytes) -> Node:
        if len(data) < LARGE:
            data = bytes(data)
        name = kind = ""
        inputs, entries, attrs, rest, start = [], [], {}, b"", 0
        for number, payload, end in fields(data):
            if number == _ATTR:
                entries.append(payload)
            elif number == _INPUT:
                inputs.append(str(payload, "utf-8"))
            elif number == _NAME:
                name = str(payload, "utf-8")
            elif number == _OP:
                kind = str(payload, "utf-8")
            elif number == _DEVICE:
                attrs["device"] = str(payload, "utf-8")
            else:
                rest += data[start:end]
            start = end
        if not name or not kind:
            raise BadInput(f"node {name!r} has no op" if name else "a node has no name", "the file is damaged")
        try:
            attrs.update(sorted(map(self._attribute, entries), key=itemgetter(0)))  # a writer may pick any order
        except Invalid as error:
            raise BadInput(f"the tensor of node {name!r} is damaged: {error.reason}") from None
        if "" in attrs:
            raise BadInput(f"node {name!r} has an attribute with no name", "the file is damaged")
        return Node(name, kind, inputs, attrs, rest)

    def _attribute(self, entry: Bytes) -> tuple[str, Any]:
        if len(entry) >= LARGE:
            return _map_entry(entry)
        found = self._decoded.get(entry := bytes(entry))
        if found is None:
            found = self._decoded[entry] = _map_entry(entry)
        return found


def _map_entry(entry: Bytes) -> tuple[str, Any]:
    keys, values, _ = split(entry, 1, 2)
    return str(keys[-1], "utf-8") if keys else "", read_serialized_attribute(values[-1] if values else b"")
