"""The walk from core ops to ONNX."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from tensorferry.errors import BadInput, TensorferryError, Unsupported
from tensorferry.ir import Builder, Module, Op, Origin, Symbol, TensorType, Value, splat_value
from tensorferry.ir.attributes import stored
from tensorferry.ir.builder import current
from tensorferry.ir.types import i64
from tensorferry.ops.open_ranks import usual_shape
from tensorferry.passes.common_subexpressions import merge_equal_ops
from tensorferry.passes.dead_code import dead_code, is_pure
from tensorferry.rewrite.blockers import BLOCKED
from tensorferry.rewrite.passes import graph_pass, import_all
from tensorferry.schemas.onnx import IR_VERSIONS, OPSET
from tensorferry_exporters.onnx import layout
from tensorferry_exporters.onnx.directions import join_directions
from tensorferry_exporters.onnx.interface import declarable, expose_state, note_renamed_outputs, turned_names
from tensorferry_exporters.onnx.layout import View
from tensorferry_exporters.onnx.nodes import constant, node
from tensorferry_exporters.onnx.pairs import prepare_pairs
from tensorferry_exporters.onnx.rules.control import stored_type
from tensorferry_exporters.onnx.table import legalizes
from tensorferry_exporters.shared.expansions import gives_nothing
from tensorferry_exporters.shared.sizes import OpenSizeTranslator

_MOST_REPEATED_BYTES = 1 << 16


class Legalization(OpenSizeTranslator[View]):
    """Every old value stands for a `View`."""

    rules = legalizes

    def __init__(self, module: Module, turned: Sequence[str]) -> None:
        super().__init__(module)
        main = module.main
        self.inputs = {value: name for name, value in main.inputs}
        self.outputs = iter(name for name, _ in main.outputs)
        self.turned = turned

    def translate(self, op: Op, operands: list[View]) -> Sequence[View]:
        if gives_nothing(op):
            nothing = np.empty(op.result.static_shape, op.result.element.dtype)
            return [_completed(constant(nothing), op.result)]
        return list(map(_completed, super().translate(op, operands), op.results))

    def blocked(self, op: Op, operands: list[View], error: TensorferryError) -> Sequence[View]:
        return list(map(_completed, super().blocked(op, operands, error), op.results))

    def refusal(self, op: Op) -> Unsupported:
        if op.dialect in ("tf", "tfl"):
            return Unsupported("its lowering is turned off, and ONNX cannot hold the op itself")
        return Unsupported("ONNX has no way to express it")

    def tensors(self, operands: Iterable[View]) -> list[Value]:
        return [operand.plain() for operand in operands]

    def guessed_types(self, op: Op) -> list[TensorType]:
        return [stored_type(result.type) for result in op.results]

    def record(self, old: Value, new: View) -> None:
        super().record(old, new)
        if old.source is not None and new.value.source is None:
            order = sorted(range(len(new.axes)), key=lambda at: new.axes[at] or 0)
            new.value.source = old.source if new.is_in_order else old.source._replace(order=tuple(order))

    def _axes(self, name: str, value: Value) -> tuple[int, ...]:
        rank = len(value.type.shape or ())
        return layout.channels_first(rank) if name in self.turned else tuple(range(rank))

    def boundary_type(self, argument: Value) -> TensorType:
        shape, axes = argument.type.shape, self._axes(self.inputs[argument], argument)
        return stored_type(argument.type).with_shape(shape and tuple(shape[axis] for axis in axes))

    def entering(self, old: Value, new: Value) -> View:
        name = self.inputs[old]
        hint = f"add --input '{name}=[SIZE,...]', with ? for a size that stays open"
        return View(declarable(new, Origin("input", name), hint), self._axes(name, old), old.type.shape)

    def leaving(self, old: Value, translated: View) -> Value:
        name = next(self.outputs)
        current().origin = origin = Origin("output", name)
        value = translated.value if old.type.shape is None else translated.laid(self._axes(name, old))
        if old.type.shape is None and not value.defined_by(BLOCKED):
            value = node("Identity", value)  # ONNX wants a rank for each output, but ONNX Runtime does not insist on it
            value.type = value.type.with_shape(usual_shape(old) or (Symbol(),))
            self.module.note(f"the rank of {name!r} depends on the inputs, so it may differ from the declared one")
        return declarable(value, origin, "give the model's inputs fixed sizes with --input")


def _completed(new: View | Value, old: Value) -> View:
    """A rule's result, with the shape that the core op has."""
    shape = old.type.shape
    view = View.of(new, shape) if isinstance(new, Value) else View(new.value, new.axes, shape)
    if shape is None:
        return View.of(new if isinstance(new, Value) else new.plain(), None)
    if view.value.type.shape is None and view.value.op is not None:
        view.value.type = view.value.type.with_shape(view.sizes(view.axes))
    return view


def _shrink_constants(module: Module) -> None:
    """Write an Expand for a large constant that only repeats itself, and for an empty one, which OpenVINO misreads."""
    for op in module.walk("onnx.Constant"):
        array = op.attrs["value"]
        if array.nbytes > _MOST_REPEATED_BYTES:
            part = stored(array) if splat_value(array) is None else array[(slice(1),) * array.ndim]
        else:
            is_data = array.size == 0 and array.dtype.kind in "biuf" and op.result.type != TensorType(i64, (0,))
            part = np.zeros((), array.dtype) if is_data else array
        if part.size != array.size and op.block is not None:
            with Builder(op.block, before=op, origin=op.origin):
                filled = node("Expand", constant(part), list(array.shape))
            filled.type = op.result.type
            op.result.replace_with(filled)
            op.erase()


@graph_pass(
    needed=True,
    before="""
        func.func @main(%x: tensor<1x4x4x2xf32>) -> tensor<1x2x4x4xf32> {
          %t = "core.transpose"(%x) {order = [0, 3, 1, 2]} : (tensor<1x4x4x2xf32>) -> tensor<1x2x4x4xf32>
          %y = "core.exp"(%t) : (tensor<1x2x4x4xf32>) -> tensor<1x2x4x4xf32>
          return %y : tensor<1x2x4x4xf32>
        }""",
    after="""
        module attributes {onnx.opset = 21} {
          func.func @main(%x: tensor<1x4x4x2xf32>) -> tensor<1x2x4x4xf32> {
            %e = "onnx.Exp"(%x) : (tensor<1x4x4x2xf32>) -> tensor<1x4x4x2xf32>
            %y = "onnx.Transpose"(%e) {perm = [0, 3, 1, 2]} : (tensor<1x4x4x2xf32>) -> tensor<1x2x4x4xf32>
            return %y : tensor<1x2x4x4xf32>
          }
        }""",
)
def legalize_onnx(
    module: Module, *, opset: int = 21, channels_first: Sequence[str] = (), signed_weights: bool = False
) -> None:
    """Rewrite core ops as ONNX ops. A transpose is put off until an op needs it, and so most cancel out.

    `channels-first` names the inputs and outputs whose last axis is to come second. `signed-weights` leaves quantized
    weights int8.
    """
    if opset not in IR_VERSIONS:
        raise BadInput(f"--opset must be from {min(IR_VERSIONS)} to {max(IR_VERSIONS)}, not {opset}")
    import_all(f"{__package__}.rules")
    module.attrs[OPSET] = opset
    turned = turned_names(module.main, channels_first)
    note_renamed_outputs(module)
    expose_state(module)
    module.functions = {"main": Legalization(module, turned).function(module.main)}
    dead_code(module)
    prepare_pairs(module, signed_weights)
    merge_equal_ops(module.main.body, lambda op: is_pure(op) and op.name != BLOCKED)
    join_directions(module)
    _shrink_constants(module)
