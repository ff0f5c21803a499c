"""Where new ops go. Drivers set the place, so that rules and patterns never pass it around."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

from tensorferry.errors import Unsupported
from tensorferry.ir.graph import Block, Op, Origin, Value
from tensorferry.ir.types import TensorType
from tensorferry.limits import MAX_OPS_FOR_ONE


class Builder:
    """Inside `with Builder(block):`, `build` puts ops at the end of the block, or ahead of the op `before`.

    `known` remembers values that may be used again from this place on, such as small constants. A builder that is
    `nested` builds a region of the current one: it inherits the origin, and `recall` sees what that one knows.
    """

    __slots__ = ("block", "before", "origin", "known", "outer", "ops_left", "_token")

    def __init__(
        self, block: Block, before: Op | None = None, origin: Origin | None = None, *, nested: bool = False
    ) -> None:
        self.block = block
        self.before = before
        self.outer = current() if nested else None
        self.origin: Origin | None = origin or (self.outer.origin if self.outer else None)
        self.ops_left: float = self.outer.ops_left if self.outer else math.inf
        self.known: dict[Hashable, Any] = {}

    def __enter__(self) -> Builder:
        self._token = _current.set(self)
        return self

    def __exit__(self, *failure: object) -> None:
        _current.reset(self._token)

    def recall(self, key: Hashable) -> Any:
        builder: Builder | None = self
        while builder is not None:
            if (found := builder.known.get(key)) is not None:
                return found
            builder = builder.outer
        return None


_current: ContextVar[Builder] = ContextVar("builder")
current = _current.get


def build(
    name: str,
    operands: Iterable[Value] = (),
    types: Iterable[TensorType] = (),
    attrs: dict[str, Any] | None = None,
    regions: Sequence[Block] = (),
) -> Op:
    """Make an op with these result types at the current place."""
    builder = current()
    builder.ops_left -= 1
    if builder.ops_left < 0:
        builder.ops_left = math.inf  # so that the marker for this error can still be built
        raise Unsupported(f"it would take more ops than the limit of {MAX_OPS_FOR_ONE:,}")
    return builder.block.insert(Op(name, operands, types, attrs, regions, builder.origin), builder.before)
