"""The walk from core ops to TensorFlow's."""

from __future__ import annotations

from collections.abc import Sequence

from tensorferry.errors import Unsupported
from tensorferry.graph.nodes import rename
from tensorferry.ir import Module, Op, Value
from tensorferry.rewrite.builders import tf_constant
from tensorferry.rewrite.passes import graph_pass, import_all
from tensorferry_exporters.shared.sizes import OpenSizeTranslator
from tensorferry_exporters.tensorflow.table import emits, held


class ToTensorFlow(OpenSizeTranslator[Value]):
    rules = emits

    def translate(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if op.name == "core.const":
            return [tf_constant(op.result.constant, held(op.result.element))]
        if op.dialect == "tf":
            return self.keep(op, operands)
        return super().translate(op, operands)

    def refusal(self, op: Op) -> Unsupported:
        if op.dialect == "tfl":
            return Unsupported("its lowering is turned off, and a GraphDef cannot hold the op itself")
        return Unsupported("it has no counterpart among TensorFlow's standard ops")

    def record(self, old: Value, new: Value) -> None:
        if new.op is not None and new.type.shape is None:
            new.type = old.type.with_element(new.element)
        super().record(old, new)


def _name_nodes(module: Module) -> None:
    """A node has a source tensor's name only if it gives that tensor."""
    for op in module.walk():
        if op.origin and op.name != "tf.VarHandleOp":
            source = op.result.source if op.results else None
            rename(op, source.name if source else f"{op.origin.name}/{op.kind}")


@graph_pass(
    before="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %y = "core.clamp"(%x) {low = 0, high = 6} : (tensor<2xf32>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }""",
    after="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %y = "tf.Relu6"(%x) {T = f32} : (tensor<2xf32>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }""",
    needed=True,
)
def legalize_tensorflow(module: Module) -> None:
    """Rewrite core ops as ops that every stock TensorFlow has."""
    import_all(f"{__package__}.rules")
    old = module.main
    main = module.functions[old.name] = ToTensorFlow(module).function(old)
    main.body.terminator.set_awaits(main.body.walk("tf.AssignVariableOp"))
    _name_nodes(module)
