"""What the targets with open sizes share: which values hold such sizes, and where each can be measured."""

from __future__ import annotations

from collections.abc import Callable

from tensorferry.ir import Builder, Module, Op, Size, Symbol, Value
from tensorferry.ir.builder import current
from tensorferry.ir.types import i32
from tensorferry.ops.definition import offer_sizes
from tensorferry.ops.operands import ingredients, is_read_from_data
from tensorferry.rewrite.translator import Attributes, Returned, T, Translator

_MOST_FACTOR, _MOST_OFFSET = 16, 1 << 30  # in the formula of an ordinary size


def holds_sizes(value: Value) -> bool:
    """Whether its entries are worked out from sizes, in a way that can be trusted to stay within 32 bits.

    That is not so for an entry of the data, or after a large factor, a large offset or a power, as in `samples * 1000`.
    """
    return value.partial is not None and all(map(_is_ordinary, value.partial.flat))


def _is_ordinary(size: Size) -> bool:
    if not isinstance(size, Symbol):
        return abs(size) <= i32.bounds[1]
    symbols = (part for part in ingredients(size) if isinstance(part, Symbol))
    return not is_read_from_data(size) and not any(map(_may_be_huge, symbols))


def _may_be_huge(size: Symbol) -> bool:
    numbers = [operand for operand in size.operands if not isinstance(operand, Symbol)]
    if size.operator == "mul":
        return abs(numbers[0]) > _MOST_FACTOR or len(set(size.operands)) < len(size.operands)
    return any(number < -_MOST_OFFSET or (number > _MOST_OFFSET and size.operator != "minimum") for number in numbers)


class OpenSizeTranslator(Translator[T]):
    """The walk for a target that has open sizes. It remembers on which value each of them can be measured.

    An expansion may need a size that its own operands do not have, such as n where they have only 2 * n.
    """

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.sizes = Builder(module.main.body)
        with self.sizes:
            offer_sizes(module.main.body.arguments)

    def expand(self, op: Op, function: Callable[..., Returned[Value]], attrs: Attributes) -> Returned[T]:
        def with_all_sizes(*operands: Value, **attrs: object) -> Returned[Value]:
            current().outer = self.sizes
            return function(*operands, **attrs)

        return super().expand(op, with_all_sizes, attrs)

    def record(self, old: Value, new: T) -> None:
        if (old.partial is not None or not old.type.is_static) and old.op and old.op.block is self.sizes.block:
            with self.sizes:
                offer_sizes([old])
        super().record(old, new)
