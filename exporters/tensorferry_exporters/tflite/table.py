"""The table of rules, and what they build with.

A rule writes one builtin op, whose result has the type of the core op. Anything longer is an expansion into other core
ops, so every tensor of the file gets its shape from a type rule of the core.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Element, Op, Size, Symbol, TensorType, Value, build
from tensorferry.ir.types import i32, none
from tensorferry.rewrite.rules import Rules
from tensorferry.rewrite.translator import source_op, translator
from tensorferry.schemas.tflite import option_defaults
from tensorferry_exporters.tflite.kernels import carrier, held, kernel_element

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

emits = Rules(lambda name: f"{name} to .tflite")


def left_out() -> Value:
    return build("tfl.no_value", (), [TensorType(none, ())]).result


def operator(kind: str, operands: Iterable[Value | None], types: Iterable[TensorType], /, **options: object) -> Op:
    """A builtin op. An operand that is None is left out."""
    inputs = [each or left_out() for each in operands]
    return build(f"tfl.{kind}", inputs, types, {**option_defaults(kind), **options})


def cast_nodes(
    kind: str, operands: Iterable[Value | None], gives: Iterable[Element], /, **options: object
) -> list[Value]:
    """A builtin op that `gives` the results of the op being translated in other element types, and casts from those."""
    types = [held_type(result) for result in source_op().results]
    given = [type if type.element is element else type.with_element(element) for type, element in zip(types, gives)]
    return [cast(each, type.element) for each, type in zip(operator(kind, operands, given, **options).results, types)]


def nodes(kind: str, /, *operands: Value | None, **options: object) -> list[Value]:
    """The builtin op for the op being translated. If its kernel lacks the element type, it works in a wider one."""
    old = source_op()
    narrow = held(old.operands[1 if kind == "SELECT_V2" else 0].element)
    wide = kernel_element(kind, narrow)
    if wide is narrow:
        return operator(kind, operands, map(held_type, old.results), **options).results
    inputs = [cast(each, wide) if each and each.element is narrow else each for each in operands]
    gives = [wide if (own := held(result.element)) is narrow else own for result in old.results]
    return cast_nodes(kind, inputs, gives, **options)


def node(kind: str, /, *operands: Value | None, **options: object) -> Value:
    return nodes(kind, *operands, **options)[0]


def has_kernel(kind: str) -> Callable[[Op], bool]:
    """The condition of a rule for a composite, which is decomposed where the builtin op lacks its element type."""
    return lambda op: carrier(kind, held(op.operands[0].element)) is not None


class Forms(NamedTuple):
    """What the rules may write besides plain float ops."""

    whole_layers: bool = False  # one op for an LSTM or a Fourier transform, which cannot be quantized later
    trained_ranges: bool = False  # as a QUANTIZE and a DEQUANTIZE


def keeps_whole_layers(op: Op) -> bool:
    return translator().module.attached(Forms).whole_layers


def held_type(old: Value) -> TensorType:
    element = held(old.element)
    return old.type if element is old.element else old.type.with_element(element)


def constant(entries: ArrayLike, element: Element) -> Value:
    array = np.asarray(entries, element.dtype)
    return build("tfl.const", (), [TensorType(element, array.shape)], {"value": array}).result


def numbers(entries: ArrayLike) -> Value:
    return constant(entries, i32)


def cast(x: Value, to: Element) -> Value:
    if x.element is to:
        return x
    if x.constant is not None:
        with np.errstate(all="ignore"):
            return constant(x.constant.astype(to.dtype), to)
    for element in x.element, to:
        kernel_element("CAST", element)
    return operator("CAST", [x], [x.type.with_element(to)], in_data_type=x.element, out_data_type=to).result


def via_core(function: Callable[..., Value]) -> Value:
    """The translation of what `function` builds, in core ops, from the operands of the op being translated."""
    results = translator().expand(source_op(), function, {})
    assert isinstance(results, list)
    result: Value = results[0]
    return result


def measured(sizes: Sequence[Size]) -> Value:
    """Sizes that follow from the operands of the op being translated, as an int32 vector."""
    fixed = [size for size in sizes if isinstance(size, int)]
    return numbers(fixed) if len(fixed) == len(sizes) else cast(via_core(lambda *_: core.vector(sizes)), i32)


def reordered(position: int, order: tuple[int, ...]) -> Value:
    """An operand of the op being translated, transposed. For weights that is a view, which the writer streams out."""
    return via_core(lambda *operands: core.transpose(operands[position], order=order))


def as_scalar(position: int) -> Value:
    """An operand of the op being translated that holds one size, as an int32 of rank 0."""
    return cast(via_core(lambda *operands: core.reshape(operands[position], ())), i32)


def sizes_of(x: Value) -> Value:
    rank = Symbol() if x.type.shape is None else x.rank
    return operator("SHAPE", [x], [TensorType(i32, (rank,))], out_type=i32).result
