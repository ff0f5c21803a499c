"""What the walks from core ops to the targets share: conditions, expansions, and measuring open sizes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Builder, Module, Op, Size, Symbol, Value
from tensorferry.ir.builder import current
from tensorferry.ir.types import f64, i32
from tensorferry.ops.definition import CORE_OPS, offer_sizes
from tensorferry.ops.windows import Padding, Pads, explicit_padding, no_padding, pad_amounts
from tensorferry.rewrite.blockers import BLOCKED
from tensorferry.rewrite.translator import Attributes, Returned, T, Translator, result_type, source_op

WINDOWED = (core.conv, core.conv_transpose, core.max_pool, core.average_pool)
_OF_ONE_ROW = {"window": 1, "strides": 1, "dilations": 1, "padding": (0, 0), "crops": (0, 0)}
_MOST_FACTOR, _MOST_OFFSET = 1 << 16, 1 << 30  # in the formula of an ordinary size


def on_floats(op: Op) -> bool:
    return op.operands[0].element.is_float


def on_integers(op: Op) -> bool:
    return op.operands[0].element.is_integer


def gives_nothing(op: Op) -> bool:
    """Whether its one result is known to be empty. Many kernels refuse to make that, so it is written as a constant."""
    return op.name != BLOCKED and len(op.results) == 1 and op.result.type.is_static and 0 in op.result.shape


def is_one_dimensional(op: Op) -> bool:
    return op.result.rank == 3


def holds_sizes(value: Value) -> bool:
    """Whether its entries are worked out from sizes, in a way that can be trusted to stay within 32 bits.

    That is not so after a large factor, a large offset or a power, as in `samples * 1_000_000`.
    """
    if value.partial is None:
        return False
    pending, seen = list(value.partial.flat), set[Symbol]()
    while pending:
        size = pending.pop()
        if not isinstance(size, Symbol):
            if abs(size) > i32.bounds[1]:
                return False
        elif size not in seen:
            seen.add(size)
            if _may_be_huge(size):
                return False
            pending += [operand for operand in size.operands if isinstance(operand, Symbol)]
    return True


def _may_be_huge(size: Symbol) -> bool:
    numbers = [operand for operand in size.operands if not isinstance(operand, Symbol)]
    if size.operator == "mul":
        return abs(numbers[0]) > _MOST_FACTOR or len(set(size.operands)) < len(size.operands)
    return any(number < -_MOST_OFFSET or (number > _MOST_OFFSET and size.operator != "minimum") for number in numbers)


def same_op(*operands: Value, **attrs: Any) -> Value:
    """The kind of op that is being expanded, on other operands."""
    result: Value = CORE_OPS[source_op().name](*operands, **attrs)
    return result


def reciprocal_by_division(x: Value) -> Value:
    return core.div(1, x)


def not_by_subtraction(x: Value) -> Value:
    """Subtracting from a number whose bits are all set flips each bit."""
    return core.sub(-1 if x.element.kind == "int" else x.element.bounds[1], x)


def as_one_row(*operands: Value, **attrs: Any) -> Value:
    """A convolution or a pool in one dimension is that on an image of one row."""
    attrs |= {name: (first, *attrs[name]) for name, first in _OF_ONE_ROW.items() if isinstance(attrs.get(name), tuple)}
    rows = [core.unsqueeze(x, axes=(1,)) if x.rank == 3 else x for x in operands]
    return core.squeeze(same_op(*rows, **attrs), axes=(1,))


def padding_mode(x: Value, window: tuple[int, ...], strides: tuple[int, ...], padding: Padding) -> str | None:
    """What TensorFlow and LiteRT call this padding of an image, if they have a name for it."""
    if padding == no_padding(len(window)):
        return "VALID"
    return "SAME" if padding in ("same", explicit_padding(x.shape[1:-1], window, strides)) else None


def padded_image(x: Value, pads: Sequence[tuple[Size, Size]], fill: float) -> Value:
    """Pad the axes between the batch and the channels."""
    before, after = zip((0, 0), *pads, (0, 0))
    return core.pad(x, before, after, core.scalar(fill, like=x))


def max_pool_by_slices(x: Value, *, window: tuple[int, ...], strides: tuple[int, ...], padding: Padding) -> Value:
    """For integers that no float holds exactly: the greatest of the slices that the cells of the window see."""
    sizes = (result_type().shape or ())[1:-1]
    x = padded_image(x, pad_amounts(x.shape[1:-1], window, strides, padding), x.element.bounds[0])
    for axis, (span, stride, size) in enumerate(zip(window, strides, sizes), 1):
        x = reduce(core.maximum, [core.slice_(x, [at], [size], axes=(axis,), steps=(stride,)) for at in range(span)])
    return x


def is_grouped_volume(op: Op) -> bool:
    return bool(op.result.rank == 5 and op.attrs["groups"] > 1)


def conv_by_groups(x: Value, *constants: Value, groups: int, **attrs: Any) -> Value:
    """A 3-D convolution for each group, since the kernels for volumes take no groups."""

    def cut(value: Value, axis: int) -> list[Value]:
        return core.split(value, axis=axis, sizes=(int(value.shape[axis]) // groups,) * groups)

    parts = zip(cut(x, 4), *(cut(each, 0) for each in constants))
    return core.concat(*(same_op(*operands, **attrs) for operands in parts), axis=4)


def is_grouped_or_dilated(op: Op) -> bool:
    return bool(max(op.attrs["groups"], *op.attrs["dilations"]) > 1)


def cropped_conv_transpose(x: Value, weights: Value, *bias: Value, **attrs: Any) -> Value:
    crops: Pads = attrs.pop("crops")
    result = core.conv_transpose(x, weights, crops=no_padding(len(crops)), **attrs)
    for axis, (first, last) in enumerate(crops, 1):
        result = core.pad_axis(result, axis, max(-first, 0), max(-last, 0))
        result = core.narrow(result, axis, max(first, 0), result.shape[axis] - max(first, 0) - max(last, 0))
    return core.add(result, *bias) if bias else result


def product_in_float64(x: Value, y: Value, bias: Value | None = None, *, zero_points: Any, **attrs: Any) -> Value:
    """The sums of an integer product have at most 48 bits, so float64 holds them exactly."""
    element, factors = result_type().element, [core.cast(factor, to=f64) for factor in (x, y)]
    factors = [core.sub(factor, zero) if zero else factor for factor, zero in zip(factors, zero_points)]
    sums = core.cast(same_op(*factors, **attrs), to=element)
    return sums if bias is None else core.add(sums, core.cast(bias, to=element))


class OpenSizeTranslator(Translator[T]):
    """For a target that has open sizes. An expansion may need one, such as n, that its operands hold only as 2 * n."""

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.sizes = Builder(module.main.body)  # knows on which of the old values each open size can be measured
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
