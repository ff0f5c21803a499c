"""The walk from core ops to LiteRT's builtin ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorferry.errors import Unsupported
from tensorferry.ir import Module, Op, TensorType, Value
from tensorferry.ir.builder import current
from tensorferry.rewrite.blockers import BLOCKED
from tensorferry.rewrite.passes import graph_pass, import_all
from tensorferry_exporters.shared.expansions import OpenSizeTranslator
from tensorferry_exporters.tflite.kernels import held
from tensorferry_exporters.tflite.pruning import prune_tflite
from tensorferry_exporters.tflite.rules.control import distinct, initialize_variables
from tensorferry_exporters.tflite.table import constant, emits, held_type


class ToLite(OpenSizeTranslator):
    rules = emits

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.returned: set[Value] = set()

    def translate(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        if op.name == "core.const":
            return [constant(op.attrs["value"], held(op.result.element))]
        if op.dialect == "tfl":  # an expansion has built it, or its lowering is turned off
            return self.keep(op, operands)
        if op.name != BLOCKED and len(op.results) == 1 and (type := held_type(op.result)).is_static:
            if 0 in op.result.shape:  # which many kernels refuse to make
                return [constant(np.empty(op.result.static_shape, type.element.dtype), type.element)]
        return super().translate(op, operands)

    def refusal(self, op: Op) -> Unsupported:
        if op.dialect != "core":
            return Unsupported("its lowering is turned off, and only builtin ops are written")
        return Unsupported("LiteRT's builtin ops have no way to express it")

    def guessed_types(self, op: Op) -> list[TensorType]:
        return [result.type if op.dialect == "tfl" else held_type(result) for result in op.results]

    def leaving(self, old: Value, translated: Value) -> Value:
        current().origin = old.op.origin if old.op else None
        return distinct(translated, self.returned)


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
    initialize_variables(module)
    prune_tflite(module)
