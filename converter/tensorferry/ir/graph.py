"""Values, ops and blocks: SSA with use lists."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tensorferry.errors import NotKnown
from tensorferry.ir.sizes import OPEN_SIZE_HINT, Shape
from tensorferry.ir.types import Array, Element, TensorType

# The ops that are constants, and the attribute that holds the array.
CONSTANT_OPS = {
    "core.const": "value",
    "onnx.Constant": "value",
    "tf.Const": "value",
    "tfl.const": "value",
    "tosa.const": "values",
    "tosa.const_shape": "values",
}
# Name prefixes of the ops that draw random numbers. Two such ops must never be merged.
DRAWING_OPS = ("core.random_", "onnx.Multinomial", "onnx.Random")


class Origin(NamedTuple):
    """The source node that an op came from, in the user's words: `Origin("Conv2D", "block1/conv")`."""

    op: str
    name: str


class SourceTensor(NamedTuple):
    """The source tensor that a value equals, once `shift` has been added to that tensor.

    If there is an `order`, the value is transposed by it, and then reshaped to that tensor's shape.
    """

    name: str
    shift: int = 0
    order: tuple[int, ...] = ()


class Value:
    """A result of an op, or an argument of a block (then `op` is None)."""

    __slots__ = ("type", "op", "users", "source", "partial")

    def __init__(self, type: TensorType, op: Op | None = None, source: SourceTensor | None = None) -> None:
        self.type = type
        self.op = op
        self.users: dict[Op, int] = {}  # how often each op reads it
        self.source = source
        self.partial: Array | None = None  # of a small integer tensor: its entries as sizes, some of them open

    def __repr__(self) -> str:
        return f"<{self.type!r} from {self.op.name if self.op else 'an argument'}>"

    @property
    def element(self) -> Element:
        return self.type.element

    @property
    def shape(self) -> Shape:
        shape = self.type.shape
        if shape is None:
            raise NotKnown("the rank of its input is not known", OPEN_SIZE_HINT)
        return shape

    @property
    def static_shape(self) -> tuple[int, ...]:
        return tuple(map(int, self.shape))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def constant(self) -> Array | None:
        """The array, if this is a constant. It may be a read-only view on the model's file."""
        op = self.op
        if op is None or (key := CONSTANT_OPS.get(op.name)) is None:
            return None
        array: Array = op.attrs[key]
        return array

    @property
    def use_count(self) -> int:
        return sum(self.users.values())

    def defined_by(self, *names: str) -> Op | None:
        return self.op if self.op is not None and self.op.name in names else None

    def replace_with(self, other: Value, users: Iterable[Op] | None = None) -> None:
        """Make `users`, or by default all users, read `other`. In the default case `other` also inherits `source`."""
        if other is self:
            return
        if users is None and other.source is None:
            other.source = self.source
        for user in list(self.users if users is None else users):
            other.users[user] = other.users.get(user, 0) + self.users.pop(user)
            user.operands = tuple([other if operand is self else operand for operand in user.operands])


class Op:
    """One operation. `awaits` and `awaited_by` are the two ends of TensorFlow's control edges."""

    __slots__ = (
        "name", "operands", "results", "attrs", "regions", "origin",
        "awaits", "awaited_by", "block", "previous", "next",
    )  # fmt: skip

    def __init__(
        self,
        name: str,
        operands: Iterable[Value] = (),
        types: Iterable[TensorType] = (),
        attrs: dict[str, Any] | None = None,
        regions: Sequence[Block] = (),
        origin: Origin | None = None,
    ) -> None:
        self.name = name
        self.operands = tuple(operands)
        self.results = [Value(type, self) for type in types]
        self.attrs = {} if attrs is None else attrs
        self.regions = regions
        self.origin = origin
        self.awaits: tuple[Op, ...] = ()
        self.awaited_by: dict[Op, None] | None = None
        self.block: Block | None = None
        self.previous = self.next = self
        for operand in self.operands:
            users = operand.users
            users[self] = users.get(self, 0) + 1
        for region in regions:
            region.parent = self

    def __repr__(self) -> str:
        return f"<{self.name} {self.origin.name!r}>" if self.origin else f"<{self.name}>"

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def dialect(self) -> str:
        return self.name.partition(".")[0]

    @property
    def kind(self) -> str:
        """The name without its dialect."""
        return self.name.partition(".")[2]

    @property
    def is_used(self) -> bool:
        for result in self.results:
            if result.users:
                return True
        return bool(self.awaited_by)

    def set_operands(self, operands: Iterable[Value]) -> None:
        operands = tuple(operands)
        for operand in self.operands:
            operand.users.pop(self, None)
        self.operands = operands
        for operand in operands:
            operand.users[self] = operand.users.get(self, 0) + 1

    def set_operand(self, position: int, value: Value) -> None:
        self.set_operands((*self.operands[:position], value, *self.operands[position + 1 :]))

    def set_awaits(self, ops: Iterable[Op]) -> None:
        awaits = tuple(dict.fromkeys(ops))
        for op in self.awaits:
            if op.awaited_by:
                del op.awaited_by[self]
        self.awaits = awaits
        for op in awaits:
            if op.awaited_by is None:
                op.awaited_by = {}
            op.awaited_by[self] = None

    def replace_with(self, other: Op) -> None:
        """Make everything that reads or awaits this op use `other`, which may lack trailing results that are unused."""
        for old, new in zip(self.results, other.results):
            new.type = old.type if new.type.shape is None else new.type
            old.replace_with(new)
        self.redirect_waiters(other)

    def redirect_waiters(self, *others: Op) -> None:
        """Make the ops that await this one await `others` instead. With no others, those control edges go."""
        for waiter in list(self.awaited_by or ()):
            waiter.set_awaits(new for old in waiter.awaits for new in (others if old is self else (old,)))

    def detach(self) -> Op:
        """Take it out of its block, with its edges intact, to be put elsewhere."""
        self.previous.next, self.next.previous = self.next, self.previous
        self.block = None
        return self

    def erase(self) -> None:
        """Remove it for good. Whatever still uses it must go too."""
        for region in self.regions:
            region.clear()
        self.set_operands(())
        if self.awaits:
            self.set_awaits(())
        self.attrs = {}  # frees an array at once, although ops and their results form cycles
        if self.block is not None:
            self.detach()

    def clone(self, mapping: dict[Value, Value] | None = None) -> Op:
        """A copy that is in no block yet. Operands are looked up in `mapping`, and the results are added to it."""
        mapping = {} if mapping is None else mapping
        copy = Op(
            self.name,
            [mapping.get(operand, operand) for operand in self.operands],
            [result.type for result in self.results],
            dict(self.attrs),
            [region.clone(mapping) for region in self.regions],
            self.origin,
        )
        if self.awaits:
            copy.set_awaits(self.awaits)
        for old, new in zip(self.results, copy.results):
            new.source, new.partial = old.source, old.partial
            mapping[old] = new
        return copy


class Block:
    """A list of ops with arguments. Its last op is a terminator, whose operands are the block's results.

    Each region is one block, and may read the values around it. Definitions come before uses, except where a
    `tf.NextIteration` closes a cycle.
    """

    __slots__ = ("arguments", "parent", "_ring")

    def __init__(self, types: Iterable[TensorType] = ()) -> None:
        self.arguments = [Value(type) for type in types]
        self.parent: Op | None = None
        self._ring = Op("")  # stands before the first op and after the last

    def __iter__(self) -> Iterator[Op]:
        """The ops that are here now. The block may be edited meanwhile: ops that have left it are passed over."""
        return (op for op in self.ops() if op.block is self)

    def ops(self) -> list[Op]:
        ops, ring = [], self._ring
        op = ring.next
        while op is not ring:
            ops.append(op)
            op = op.next
        return ops

    @property
    def first(self) -> Op:
        return self._ring.next

    @property
    def terminator(self) -> Op:
        return self._ring.previous

    @property
    def results(self) -> tuple[Value, ...]:
        return self.terminator.operands

    def insert(self, op: Op, before: Op | None = None) -> Op:
        """Put an op before another one, or at the very end."""
        following = before or self._ring
        op.block, op.previous, op.next = self, following.previous, following
        following.previous.next = op
        following.previous = op
        return op

    def prepend(self, op: Op) -> Op:
        return self.insert(op, self.first)

    def clear(self) -> None:
        """Erase every op, so that the values around the block no longer count them as users."""
        for op in self.ops():
            op.erase()

    def walk(self, *names: str) -> Iterator[Op]:
        """All ops, or those with one of these names. An op comes before the ops in its regions."""
        for op in self:
            if not names or op.name in names:
                yield op
            for region in op.regions:
                yield from region.walk(*names)

    def captures(self) -> dict[Value, list[Op]]:
        """The outer values that are read in here, and the ops that read them."""
        inside = set(self.arguments)
        ops = list(self.walk())
        for op in ops:
            inside.update(op.results, *(region.arguments for region in op.regions))
        captures: dict[Value, list[Op]] = {}
        for op in ops:
            for operand in dict.fromkeys(op.operands):
                if operand not in inside:
                    captures.setdefault(operand, []).append(op)
        return captures

    def clone(self, mapping: dict[Value, Value] | None = None) -> Block:
        mapping = {} if mapping is None else mapping
        copy = Block(argument.type for argument in self.arguments)
        for old, new in zip(self.arguments, copy.arguments):
            new.source = old.source
            mapping[old] = new
        copies = {op: copy.insert(op.clone(mapping)) for op in self}
        for op in copies.values():  # back edges and control edges can be mapped only once all ops are copied
            if any(operand in mapping for operand in op.operands):
                op.set_operands([mapping.get(operand, operand) for operand in op.operands])
            if op.awaits:
                op.set_awaits([copies.get(awaited, awaited) for awaited in op.awaits])
        return copy
