"""Ops as NodeDefs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from tensorferry.errors import BadInput
from tensorferry.ir import Element, Op, Value
from tensorferry.ir.attributes import attribute_key
from tensorferry_exporters.shared.wire import Field, Part, field, joined
from tensorferry_exporters.tensorflow.graphdef.values import attribute_parts, stored_name

_NAME, _OP, _INPUT, _DEVICE, _ATTR = 1, 2, 3, 4, 5
_OURS = ("tensorferry.", "_tensorferry.")


def _text(number: int, text: str) -> bytes:
    return joined(field(number, text.encode()))


class NodeWriter:
    """Most attributes recur all over a graph, so each is encoded once."""

    def __init__(self, other_fields: Mapping[tuple[str, str, str], bytes]) -> None:
        self.other_fields = other_fields
        self.encoded: dict[Hashable, bytes] = {}

    def op(self, op: Op, function: str, names: Mapping[Op | Value, str], tensor: Callable[[Value], str]) -> list[Part]:
        if op.dialect != "tf":
            raise BadInput(f"a GraphDef cannot hold the op {op.name}", "add the pass that removes it")
        kind, attrs = op.kind, op.attrs
        if kind == "LegacyCall":
            attrs = dict(attrs)
            kind = stored_name(attrs.pop("f").name)
        inputs = [*map(tensor, op.operands), *(f"^{names[awaited]}" for awaited in op.awaits)]
        element = op.result.element if kind == "Const" else None
        rest = self.other_fields.get((function, names[op], kind), b"")
        return [*self.node(names[op], kind, inputs, attrs, element), rest]

    def node(
        self, name: str, kind: str, inputs: list[str], attrs: Mapping[str, Any], element: Element | None = None
    ) -> list[Part]:
        small = [_text(_NAME, name), _text(_OP, kind), *(_text(_INPUT, each) for each in inputs)]
        arrays: list[Field] = []
        for key, value in attrs.items():
            if key == "device":
                small.append(_text(_DEVICE, value))
            elif isinstance(value, np.ndarray):
                arrays.append(_entry(key, value, element))
            elif not key.startswith(_OURS):
                known = (key, type(value).__name__, repr(value) if isinstance(value, tuple) else attribute_key(value))
                small.append(self.encoded.get(known) or self.encoded.setdefault(known, joined(_entry(key, value))))
        return [b"".join(small), *arrays]


def _entry(key: str, value: Any, element: Element | None = None) -> Field:
    return field(_ATTR, _text(1, key), field(2, *attribute_parts(value, element)))


def drop_lost_colocations(ops: list[Op], names: set[str]) -> None:
    """Drop the `_class` entries that name removed nodes. TensorFlow refuses a graph that has such an entry."""
    for op in ops:
        if groups := op.attrs.get("_class"):
            op.attrs["_class"] = tuple(group for group in groups if group.removeprefix("loc:@") in names)
            if not op.attrs["_class"]:
                del op.attrs["_class"]
