"""The walk from core ops to LiteRT's builtin ops."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Module, Op, Symbol, TensorType, Value
from tensorferry.ir.attributes import stored
from tensorferry.ir.builder import current
from tensorferry.ir.types import i32
from tensorferry.rewrite.passes import graph_pass, import_all
from tensorferry_exporters.shared.expansions import gives_nothing
from tensorferry_exporters.shared.sizes import OpenSizeTranslator
from tensorferry_exporters.tflite.kernels import carrier, held
from tensorferry_exporters.tflite.pruning import prune_tflite
from tensorferry_exporters.tflite.rules.control import initialize
from tensorferry_exporters.tflite.rules.ranks import MOST_AXES
from tensorferry_exporters.tflite.table import cast, constant, emits, held_type, numbers, operator, sizes_of

_MOST_REPEATED_BYTES = 1 << 20
_LAYERS = (core.conv.name, core.conv_transpose.name, core.dense.name, "core.lstm")


def _constant(old: Value) -> Value:
    """The runtime fills a large constant that only repeats itself, unless kernels need it as their weights."""
    array, element = core.constant(old), held(old.element)
    if array.nbytes > _MOST_REPEATED_BYTES and carrier("BROADCAST_TO", element) is element and array.ndim <= MOST_AXES:
        if (part := stored(array)).size < array.size and not any(user.name in _LAYERS for user in old.users):
            return operator("BROADCAST_TO", [constant(part, element), numbers(array.shape)], [held_type(old)]).result
    return constant(array, element)


def _are_small(places: Sequence[object]) -> bool:
    return all(abs(place) <= i32.bounds[1] for place in places if type(place) is int)


def _size(x: Value, axis: int) -> Value:
    bounds = numbers([axis]), numbers([axis + 1]), numbers([1])
    return operator("STRIDED_SLICE", [sizes_of(x), *bounds], [TensorType(i32, (1,))]).result


class ToLite(OpenSizeTranslator[Value]):
    rules = emits

    def translate(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if op.name == "core.const":
            return [_constant(op.result)]
        if op.dialect == "tfl":  # an expansion has built it, or its lowering is turned off
            return self.keep(op, operands)
        if gives_nothing(op):
            return [constant(np.empty(op.result.static_shape), held(op.result.element))]
        if len(op.results) == 1 and op.result.partial is not None and (sizes := self._from_inputs(op.result)):
            return [sizes]
        return super().translate(op, operands)

    def _from_inputs(self, old: Value) -> Value | None:
        """Measure sizes on the model's inputs if those have them. A delegate cannot keep a tensor that SHAPE reads."""
        assert old.partial is not None
        places = [self.sizes.recall(size) if isinstance(size, Symbol) else size for size in old.partial.flat]
        on_inputs = [type(place) is int or (place and place[0] == "axis" and place[1].op is None) for place in places]
        if current().outer is not None or not places or not all(on_inputs) or not _are_small(places):
            return None
        parts = [numbers([each]) if type(each) is int else _size(self.values[each[1]], each[2]) for each in places]
        vector = TensorType(i32, (len(parts),))
        sizes = parts[0] if len(parts) == 1 else operator("CONCATENATION", parts, [vector]).result
        if old.rank != 1:
            sizes = operator("RESHAPE", [sizes, numbers(old.static_shape)], [old.type.with_element(i32)]).result
        return cast(sizes, old.element)

    def refusal(self, op: Op) -> Unsupported:
        if op.dialect != "core":
            return Unsupported("its lowering is turned off, and only builtin ops are written")
        return Unsupported("LiteRT's builtin ops have no way to express it")

    def guessed_types(self, op: Op) -> list[TensorType]:
        return [result.type if op.dialect == "tfl" else held_type(result) for result in op.results]

    def boundary_type(self, argument: Value) -> TensorType:
        return held_type(argument)


@graph_pass(
    before="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %y = "core.clamp"(%x) {low = 0, high = 6} : (tensor<2xf32>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }""",
    after="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %y = "tfl.RELU6"(%x) : (tensor<2xf32>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }""",
    needed=True,
)
def legalize_tflite(module: Module) -> None:
    """Rewrite core ops as LiteRT's builtin ops. Branches and loops become subgraphs."""
    import_all(f"{__package__}.rules")
    old = module.main
    module.functions = {old.name: old}
    module.functions[old.name] = ToLite(module).function(old)
    initialize(module)
    prune_tflite(module)
