"""How a core op is declared, and what happens when it is called.

A primitive has a type rule and a NumPy evaluation. A composite has a decomposition, which gives its type and its value.
Calling either builds it at the current place, or returns a constant or an existing value where that is the same.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Generic, ParamSpec, TypeAlias, TypeVar, overload

import numpy as np

from tensorferry.errors import NotKnown
from tensorferry.ir import Array, Block, Builder, Element, Op, Size, Symbol, TensorType, Value, build
from tensorferry.ir.attributes import stored
from tensorferry.ir.builder import current
from tensorferry.ir.sizes import is_static
from tensorferry.ir.types import element_of, i32, i64
from tensorferry.ops.folding import is_out_of_proportion, spend

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

Sizes: TypeAlias = Value | Sequence[Size]  # an operand that is a 1-D integer tensor; a sequence becomes one
MOST_FOLLOWED = 64  # an integer tensor with more entries than this is not taken for a shape
CORE_OPS: dict[str, CoreOp[..., Any]] = {}


def const(array: Any, element: Element | None = None) -> Value:
    """A constant. It shares the array's memory, so nobody may write to that."""
    array = np.asarray(array, element.dtype if element else None)
    type = TensorType(element or element_of(array.dtype), array.shape)
    return build("core.const", (), (type,), {"value": array}).results[0]


def offer_sizes(values: Iterable[Value]) -> None:
    """Record that ops built from here on can get these values' open sizes by measuring the values."""
    for value in values:
        shape = value.type.shape
        if shape and Symbol in map(type, shape):
            builder = current()
            for axis, size in enumerate(shape):
                if isinstance(size, Symbol) and builder.recall(size) is None:
                    builder.known[size] = ("axis", value, axis)
        if value.partial is not None:
            builder = current()
            for position, size in enumerate(value.partial.flat):
                if isinstance(size, Symbol) and builder.recall(size) is None:
                    builder.known[size] = ("entry", value, position)


def partial_of(value: Value) -> Array | None:
    """What is known of the entries of a value: all of them, or some with symbols for the rest."""
    return value.partial if value.partial is not None else value.constant


class CoreOp(Generic[P, R]):
    """Positional parameters are operands, and keyword-only ones are attributes. Trailing operands may be None."""

    __slots__ = ("name", "defaults", "infer", "evaluate", "decompose", "on_sizes", "simpler", "folds", "moves")
    # Makes an operand of a list of sizes. That takes core ops itself, so `measuring` sets it once those are declared.
    vector: ClassVar[Callable[..., Value]]

    def __init__(self, declared: Callable[..., Any], name: str = "") -> None:
        self.name = f"core.{name or declared.__name__.rstrip('_')}"
        self.defaults = declared.__kwdefaults__
        self.infer: Callable[..., Any] | None = None
        self.evaluate: Callable[..., Any] | None = None
        self.decompose: Callable[..., Any] | None = None
        self.on_sizes: Callable[..., Any] | None = None
        self.simpler: Callable[..., Any] | None = None
        self.folds = True
        self.moves = False  # every entry of the result is an entry of the first operand
        CORE_OPS[self.name] = self

    def __repr__(self) -> str:
        return self.name

    def evaluation(self, function: F) -> F:
        """The op on NumPy arrays."""
        self.evaluate = function
        return function

    def movement(self, function: F) -> F:
        """An evaluation that only moves the entries of the first operand, so it also works on symbols and splats."""
        self.evaluate = self.on_sizes = function
        self.moves = True
        return function

    def size_evaluation(self, function: F) -> F:
        """The op on arrays that mix integers and symbols. It keeps track of shapes that are only partly known."""
        self.on_sizes = function
        return function

    def decomposition(self, function: F) -> F:
        """The op in terms of others, for targets that do not take it whole."""
        self.decompose = function
        return function

    def shortcut(self, function: F) -> F:
        """Tried first. It returns a simpler way to get the same value, or None."""
        self.simpler = function
        return function

    def __call__(self, *arguments: P.args, **attrs: P.kwargs) -> R:
        result: R = self.create(arguments, {**self.defaults, **attrs} if self.defaults else attrs)
        return result

    def create(self, arguments: Sequence[Any], attrs: dict[str, Any]) -> Any:
        if self.simpler and (simpler := self.simpler(*arguments, **attrs)) is not None:
            return simpler
        inferred: Any = self.infer(*arguments, **attrs) if self.infer else None
        operands = [each if type(each) is Value else self.vector(each) for each in arguments if each is not None]
        arrays = _constants(operands) if self.folds else None
        if self.decompose and arrays is not None and not self.evaluate:
            return self.decompose(*operands, **attrs)
        if inferred is None:
            inferred = self._decomposed_types(operands, attrs)
        single = isinstance(inferred, TensorType)
        types: list[Any] = [inferred] if single else inferred
        results = self._folded(arrays, attrs, types) if arrays is not None else None
        if results is None:
            op = build(self.name, operands, types, attrs)
            results = op.results
            if self.on_sizes and (types[0].element is i32 or types[0].element is i64):
                results = [_followed(op, self.on_sizes)]
            offer_sizes(results)
        return results[0] if single else results

    def _decomposed_types(self, operands: list[Value], attrs: dict[str, Any]) -> TensorType | list[TensorType]:
        assert self.decompose
        scratch = Block()
        try:
            with Builder(scratch, nested=True):
                results = self.decompose(*operands, **attrs)
        finally:
            scratch.clear()
        return results.type if isinstance(results, Value) else [result.type for result in results]

    def _folded(self, arrays: list[Array], attrs: dict[str, Any], types: list[TensorType]) -> list[Value] | None:
        shapes: list[Any] = [type.shape for type in types]
        if self.evaluate is None or not all(type.is_static for type in types):
            return None
        made = sum(math.prod(shape) * max(type.element.bits // 8, 1) for shape, type in zip(shapes, types))
        if is_out_of_proportion(arrays, made):
            if self.moves and stored(arrays[0]).size == 1:
                return [const(np.broadcast_to(stored(arrays[0]).reshape(()), shapes[0]), types[0].element)]
            return None
        if not spend(self.name, arrays, attrs, math.prod(shapes[0]), made):
            return None
        with np.errstate(all="ignore"):
            values = self.evaluate(*arrays, **attrs)
            return [const(value, type.element) for value, type in zip(values if len(types) > 1 else [values], types)]


def _constants(operands: list[Value]) -> list[Array] | None:
    arrays = []
    for operand in operands:
        if (array := operand.constant) is None:
            return None
        arrays.append(array)
    return arrays


def _followed(op: Op, on_sizes: Callable[..., Any]) -> Value:
    """Record what is known of the result's entries in its `partial`. If all are known, return a constant instead."""
    result, arrays = op.result, [partial_of(operand) for operand in op.operands]
    if any(array is None for array in arrays) or not result.type.is_static:
        return result
    if math.prod(result.static_shape) > MOST_FOLLOWED:
        return result
    try:
        sizes = on_sizes(*arrays, **op.attrs)
    except (NotKnown, ZeroDivisionError):
        return result
    sizes = np.asarray(sizes, object)
    sizes = np.array([_wrapped(size, result.element) for size in sizes.flat], object).reshape(sizes.shape)
    if not is_static(sizes.flat):
        result.partial = sizes
        return result
    op.erase()
    return const(sizes, result.element)


def _wrapped(size: Size, element: Element) -> Size:
    """Python's integers never overflow, but a tensor's do."""
    least = element.bounds[0]
    return size if isinstance(size, Symbol) else (int(size) - least) % (1 << element.bits) + least


@overload
def core_op(rule: Callable[P, TensorType]) -> CoreOp[P, Value]: ...
@overload
def core_op(rule: Callable[P, list[TensorType]]) -> CoreOp[P, list[Value]]: ...
def core_op(rule: Callable[P, Any]) -> CoreOp[P, Any]:
    """Declare an op by its type rule, which raises `Invalid` if the operands do not fit."""
    op: CoreOp[P, Any] = CoreOp(rule)
    op.infer = rule
    return op


def composite(decomposition: Callable[P, R]) -> CoreOp[P, R]:
    """Declare an op by what it is made of."""
    op: CoreOp[P, R] = CoreOp(decomposition)
    op.decompose = decomposition
    return op


def same_type_composite(decomposition: Callable[P, Value]) -> CoreOp[P, Value]:
    """A composite whose result has the type of its first operand, which saves working that out."""
    op = composite(decomposition)
    op.infer = lambda x, *operands, **attrs: x.type
    return op
