"""Following the axes of the scores through the reshapes and transposes that a framework puts between its ops."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Op, Shape, Value
from tensorferry.ir.sizes import product

VIEWS = ("reshape", "squeeze", "transpose", "unsqueeze")


class NotAttention(Exception):
    """The ops are not the attention that they were taken for."""


def _long(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != 1]


class Frame:
    """`shape` is that of the product of queries and keys, as it was last reshaped before anything else was done to it.

    `order` lists its axes that are longer than 1, as they lie now. `axes` says for each present axis which of those it
    is, or None for one of size 1. After a reshape that merges or splits axes there is no such list.
    """

    def __init__(self, shape: Shape) -> None:
        self.is_settled = False
        self._start(shape)

    def _start(self, shape: Shape) -> None:
        self.shape, self.order = shape, _long(shape)
        self.axes: list[int | None] | None = [None if size == 1 else axis for axis, size in enumerate(shape)]

    @property
    def keys(self) -> int:
        return len(self.shape) - 1

    def follow_view(self, op: Op) -> None:
        before, after = op.operands[0].shape, op.result.shape
        if op.name == core.transpose.name:
            self.axes = [self.aligned()[axis] for axis in op.attrs["order"]]
            self.order, self.is_settled = [axis for axis in self.axes if axis is not None], True
        elif not self.is_settled and before[-1:] == after[-1:]:
            self._start(after)
        elif self.axes and [size for size in before if size != 1] == [size for size in after if size != 1]:
            rest = iter(self.order)
            self.axes, self.is_settled = [None if size == 1 else next(rest) for size in after], True
        else:
            self.axes, self.is_settled = None, True

    def follow_broadcast(self, before: Shape, after: Shape) -> None:
        """The other operands of an op on single entries may add axes of size 1, but must not spread the scores."""
        added = len(after) - len(before)
        if _long((1,) * added + before) != _long(after):
            raise NotAttention
        if not self.is_settled:
            self._start((1,) * added + self.shape)
        elif self.axes:
            self.axes = [*[None] * added, *self.axes]

    def aligned(self) -> list[int | None]:
        if self.axes is None:
            raise NotAttention
        return self.axes

    def brought_back(self, x: Value) -> Value:
        """A tensor that broadcasts to the present scores, as one that broadcasts to `shape`."""
        axes, self.is_settled = self.aligned(), True
        x = core.unsqueeze(x, axes=tuple(range(len(axes) - x.rank)))
        if len(axes) == len(self.shape) and all(axis in (at, None) for at, axis in enumerate(axes)):
            return x
        x = core.squeeze(x, axes=tuple(at for at, axis in enumerate(axes) if axis is None))
        x = core.transpose(x, order=tuple(map(self.order.index, sorted(self.order))))
        return core.unsqueeze(x, axes=tuple(axis for axis in range(len(self.shape)) if axis not in self.order))

    def has_keys_on(self, x: Value, axis: int) -> bool:
        if self.axes is not None:
            return self.axes[axis] == self.keys
        place = self.order.index(self.keys) if self.keys in self.order else None
        earlier = product(self.shape[each] for each in self.order[:place])
        return place is not None and (product(x.shape[:axis]), x.shape[axis]) == (earlier, self.shape[-1])
