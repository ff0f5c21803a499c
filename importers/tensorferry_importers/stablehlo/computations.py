"""The small functions of scalars that a reduction, a scatter or a sort is given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Array, Block, Builder, Element, TensorType, Value
from tensorferry.ir.types import boolean
from tensorferry.lowering.flow import Body
from tensorferry.lowering.state import tensor
from tensorferry.lowering.walk import lowering
from tensorferry.ops.control import region
from tensorferry.ops.definition import CORE_OPS
from tensorferry.rewrite.blockers import BLOCKED
from tensorferry_importers.stablehlo.attributes import require
from tensorferry_importers.stablehlo.broadcasts import stretched

_ORDER_ONLY = {
    "const", "equal", "greater", "greater_equal", "total_less", "logical_and", "logical_or", "logical_not",
    "logical_xor", "select",
}  # fmt: skip
_OPERATORS = {"add", "mul", "maximum", "minimum", "logical_and", "logical_or"}


class _Step(NamedTuple):
    kind: str
    operands: tuple[Value, ...]
    attrs: dict[str, Any]
    results: list[Value]


class Computation:
    """A function of scalars, lowered once. Calling it builds the same core ops on whole tensors."""

    __slots__ = ("arguments", "steps", "results")

    def __init__(self, body: Body, elements: Sequence[Element], gives: Sequence[Element]) -> None:
        with lowering().in_region():
            block = region(
                [TensorType(element, ()) for element in elements], lambda *scalars: [*map(tensor, body(scalars))]
            )
        self.arguments, self.results = block.arguments, block.results
        self.steps: list[_Step] = []
        needed = set(self.results)
        for op in reversed(block.ops()[:-1]):
            if not needed.isdisjoint(op.results):
                self.steps.append(_Step(op.kind, op.operands, op.attrs, op.results))
                needed.update(op.operands)
        self.steps.reverse()
        block.clear()
        for step in self.steps:
            if f"core.{step.kind}" == BLOCKED:
                raise Unsupported(f"in its function, {step.attrs['reason']}", step.attrs["hint"])
            is_op = step.kind == "const" or f"core.{step.kind}" in CORE_OPS
            if not is_op or any(value.type.shape != () for value in (*step.operands, *step.results)):
                raise Unsupported("its function is not plain arithmetic on single numbers")
        require([result.element for result in self.results] == list(gives), "function")

    @staticmethod
    def combining(body: Body, tensors: Sequence[Value]) -> Computation:
        """A reducer: it takes an entry of each tensor, then a second of each, and returns one of each."""
        elements = [tensor.element for tensor in tensors]
        return Computation(body, elements * 2, elements)

    def __call__(self, *tensors: Value) -> list[Value]:
        values = dict(zip(self.arguments, tensors, strict=True))
        for kind, operands, attrs, (result,) in self.steps:
            if kind == "const":
                values[result] = core.const(attrs["value"], result.element)
            else:
                values[result] = CORE_OPS[f"core.{kind}"].create([values.get(x, x) for x in operands], dict(attrs))
        return [values.get(result, result) for result in self.results]

    def on_whole(self, *tensors: Value) -> list[Value]:
        """The results in the shape of the tensors, even one that does not depend on them."""
        return [stretched(result, tensors[-1].shape) for result in self(*tensors)]

    @property
    def operator(self) -> str | None:
        """The core op, such as "add", if all it does is to apply an associative one to its two arguments."""
        if len(self.steps) != 1 or len(self.arguments) != 2 or set(self.steps[0].operands) != set(self.arguments):
            return None
        return self.steps[0].kind if self.steps[0].kind in _OPERATORS else None

    def reads(self, position: int) -> bool:
        argument = self.arguments[position]
        return argument in self.results or any(argument in step.operands for step in self.steps)

    def only_compares(self, with_zero: bool) -> bool:
        """Whether it does nothing but compare and choose among its arguments, NaN and perhaps a float zero.

        Such a function cannot tell two sets of numbers apart that are ordered alike, so trying each order once proves
        what it computes, however it is written.
        """
        known = {*self.arguments, *(result for step in self.steps for result in step.results)}
        for step in self.steps:
            if step.kind not in _ORDER_ONLY or not known.issuperset(step.operands):
                return False
            if step.kind == "const" and (element := step.results[0].element) is not boolean:
                if not element.is_float or not (
                    np.isnan(step.attrs["value"]) or (with_zero and step.attrs["value"] == 0)
                ):
                    return False
        return known.issuperset(self.results)

    def tried(self, arrays: Sequence[Array]) -> list[Array | None]:
        """Its results for these arguments."""
        with Builder(Block()):
            results = self(*(core.const(array, argument.element) for array, argument in zip(arrays, self.arguments)))
        return [result.constant for result in results]
