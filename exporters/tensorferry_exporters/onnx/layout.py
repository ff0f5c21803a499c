"""Tensors whose axes are not yet where the core ops have them.

A transpose, or a reshape that only adds or drops axes of size 1, emits nothing: it relabels the axes of a `View`. Most
ops work on the stored value as it is. Only one that needs a certain layout asks for it, and pays for a node. So
convolutions stay channels-first from the first to the last.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from tensorferry.errors import NotKnown
from tensorferry.ir import Array, Element, Shape, Symbol, Value, build
from tensorferry.ir.builder import current
from tensorferry.ir.sizes import OPEN_SIZE_HINT
from tensorferry_exporters.onnx.nodes import constant, node

Axes: TypeAlias = tuple[int | None, ...]


def channels_first(rank: int) -> tuple[int, ...]:
    return (0, rank - 1, *range(1, rank - 1))


class View:
    """A tensor of `known_shape`, stored in `value`.

    `axes` says for each stored axis which of the tensor's it is, or None for an extra one of size 1. An axis of the
    tensor that is not stored has size 1 too. A tensor of unknown rank is stored as it is.
    """

    __slots__ = ("value", "axes", "known_shape")

    def __init__(self, value: Value, axes: Iterable[int | None], known_shape: Shape | None = None) -> None:
        self.value = value
        self.axes: Axes = tuple(axes)
        self.known_shape = known_shape  # a rule may leave it to the walk

    @staticmethod
    def of(value: Value, shape: Shape | None) -> View:
        return View(value, range(len(shape or ())), shape)

    @property
    def element(self) -> Element:
        return self.value.element

    @property
    def shape(self) -> Shape:
        if self.known_shape is None:
            raise NotKnown("the rank of its input is not known", OPEN_SIZE_HINT)
        return self.known_shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def constant(self) -> Array | None:
        return None if self.value.constant is None else self.plain().constant

    @property
    def is_in_order(self) -> bool:
        """Whether the stored entries are the tensor's in row-major order."""
        return self.known_shape is None or (long := self.long(self.axes)) == sorted(long)

    def sizes(self, axes: Axes) -> Shape:
        return tuple([1 if axis is None else self.shape[axis] for axis in axes])

    def long(self, axes: Iterable[int | None]) -> list[int]:
        """The given axes whose size may be other than 1. Only these decide the order in which entries are stored."""
        shape = self.shape
        return [axis for axis in axes if axis is not None and shape[axis] != 1]

    def holding(self, value: Value) -> View:
        """Another tensor in the same layout."""
        return View(value, self.axes, self.known_shape)

    def relabeled(self, label: Callable[[int], int | None], shape: Shape | None = None) -> View:
        return View(self.value, [None if axis is None else label(axis) for axis in self.axes], shape)

    def without(self, dropped: Sequence[int], value: Value) -> View:
        """A view of `value`, which has this layout less the `dropped` axes."""
        kept = View(value, [axis for axis in self.axes if axis not in dropped])
        return kept.relabeled(lambda axis: axis - sum(gone < axis for gone in dropped))

    def layout_with(self, needed: Iterable[int]) -> Axes:
        """A layout that stores all the `needed` axes, and that can be had without moving any entry."""
        if set(needed).issubset(self.axes):
            return self.axes
        if self.is_in_order:
            return tuple(range(self.rank))
        axes = [axis for axis in self.axes if axis is not None]
        for axis in range(self.rank):
            if axis not in axes:
                axes.insert(1 if axis == self.rank - 1 else axis, axis)  # a new last axis is likely to be channels
        return tuple(axes)

    def storing(self, needed: Iterable[int]) -> View:
        """The same tensor, with each of the `needed` axes stored even if its size is 1."""
        axes = self.layout_with(needed)
        return View(self.laid(axes), axes, self.shape)

    def plain(self) -> Value:
        """The tensor in the layout of the core ops."""
        return self.value if self.known_shape is None else self.laid(tuple(range(self.rank)))

    def is_at_hand(self, axes: Axes) -> bool:
        """Whether this layout can be had without moving entries when the model runs."""
        return (
            self.value.constant is not None
            or self.long(axes) == self.long(self.axes)
            or current().recall(self._key(axes)) is not None
        )

    def laid(self, axes: Axes) -> Value:
        """The tensor, stored with these axes."""
        if axes == self.axes:
            return self.value
        key = self._key(axes)
        if key[1] == self._key(self.axes)[1]:
            return self.value
        value: Value | None = current().recall(key)
        if value is None:
            value = current().known[key] = self._moved(axes)
            value.type = value.type.with_shape(self.sizes(axes))
        return value

    def _key(self, axes: Axes) -> tuple[Value, Axes]:
        """The stored axis that each of these comes from, or None for one of size 1."""
        return self.value, tuple([self.axes.index(axis) if self.long([axis]) else None for axis in axes])

    def _moved(self, axes: Axes) -> Value:
        x, sources = self._key(axes)
        moved = [source for source in sources if source is not None]
        units = [at for at in range(len(self.axes)) if at not in moved]
        if x.constant is not None:
            return constant(x.constant.transpose(*moved, *units).reshape(tuple(map(int, self.sizes(axes)))))
        if (op := x.defined_by("onnx.DequantizeLinear")) and op.attrs.get("axis") in (None, *moved):
            # A runtime finds an integer kernel only if nothing stands between this op and its user.
            attrs = {"axis": sources.index(op.attrs["axis"])} if op.attrs else {}
            return build(op.name, (self.holding(op.operands[0]).laid(axes), *op.operands[1:]), [x.type], attrs).result
        if moved == sorted(moved):
            return _with_units(x, self.sizes(self.axes), self.sizes(axes))
        if len(axes) == len(self.axes):
            spare = iter(units)
            return node("Transpose", x, perm=tuple(next(spare) if source is None else source for source in sources))
        unmoved = iter(self.long(self.axes))
        between = tuple(None if source is None else next(unmoved) for source in sources)
        return View(self.laid(between), between, self.shape).laid(axes)


def _with_units(x: Value, old: Shape, new: Shape) -> Value:
    """Add and drop axes of size 1."""
    # ONNX Runtime's symbolic shape inference loses a size that is reshaped to a scalar.
    if new and sum(isinstance(size, Symbol) for size in new) <= 1 and 0 not in new:
        return node("Reshape", x, [-1 if isinstance(size, Symbol) else size for size in new])
    if dropped := _surplus_units(old, new):
        x = node("Squeeze", x, dropped)
    added = _surplus_units(new, old)
    return node("Unsqueeze", x, added) if added else x


def _surplus_units(shape: Shape, other: Shape) -> list[int]:
    surplus, at = [], 0
    for axis, size in enumerate(shape):
        if size != 1:
            while other[at] == 1:
                at += 1
        elif other[at : at + 1] != (1,):
            surplus.append(axis)
            continue
        at += 1
    return surplus


def common_layout(views: Sequence[View], needed: Iterable[int], rank: int) -> Axes:
    """Among the layouts of these tensors, with the `needed` axes, the one that takes the fewest transposes."""
    wanted, plain = set(needed), tuple(range(rank))
    computed = [view for view in views if view.value.constant is None]
    complete = [view for view in computed if wanted.issubset(view.axes)]
    choices = dict.fromkeys(view.layout_with(wanted) for view in complete or computed)
    if len(choices) < 2:
        return next(iter(choices), plain)

    def cost(axes: Axes) -> tuple[int, bool, int]:
        moved = sum(len(view.long(axes)) for view in views if not view.is_at_hand(axes))
        return moved, axes == plain, -len(axes)  # on a tie, stay transposed: the next op likely wants that too

    return min(choices, key=cost)


def elementwise(compute: Callable[..., Value], *operands: View) -> View | Value:
    """Run `compute` on the operands in one layout, in which they broadcast as they do in the core op."""
    first = operands[0]
    if any(operand.known_shape is None for operand in operands):
        return compute(*(operand.plain() for operand in operands))
    if all(operand.rank == first.rank and operand.axes == first.axes for operand in operands):
        return View(compute(*(operand.value for operand in operands)), first.axes)
    rank = max(operand.rank for operand in operands)
    views = [_with_rank(operand, rank) for operand in operands]
    axes = common_layout(views, (axis for view in views for axis in view.long(view.axes)), rank)
    own = [_shortest(view, axes) for view in views]
    longest = max(own, key=len)
    return View(compute(*map(View.laid, views, own)), longest)


def _with_rank(x: View, rank: int) -> View:
    added = rank - x.rank
    return x.relabeled(lambda axis: axis + added, (1,) * added + x.shape) if added else x


def _shortest(x: View, axes: Axes) -> Axes:
    """Leave out the leading axes of size 1 that `x` does not store anyway. Broadcasting puts them back."""
    while not x.long(axes[:1]) and len(axes) > (0 if x.value.constant is not None else len(x.axes)):
        axes = axes[1:]
    return axes
