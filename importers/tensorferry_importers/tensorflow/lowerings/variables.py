"""Resource and reference variables. For one that is never written, a constant stands in place of the handle."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Element, TensorType, Value
from tensorferry.ir.types import boolean
from tensorferry.lowering.state import Handle
from tensorferry.lowering.table import lowers
from tensorferry.lowering.walk import assign_operand, lowering
from tensorferry.ops.indexing import Combine, as_indices
from tensorferry.rewrite.blockers import mark_blocked
from tensorferry.rewrite.translator import source_op
from tensorferry.schemas.tf_ops import VARIABLE_OPS, variable_name
from tensorferry_importers.shared.indexing import gathered, scattered
from tensorferry_importers.tensorflow.lowerings.shapes import strided_slice_update


def _read(variable: Handle | Value) -> Value:
    return lowering().state.read(variable)


@lowers(*VARIABLE_OPS)
def variable(**ignored: object) -> Handle:
    op, state = source_op(), lowering().state
    name = variable_name(op)
    if name not in state.variables:
        raise Unsupported("the model holds no value for this variable", "convert the SavedModel, or a frozen graph")
    return Handle(name) if op.kind == "VarHandleOp" else state.reference(name)


@lowers("tf.ReadVariableOp")
def read_variable(variable: Handle | Value, **ignored: object) -> Value:
    return _read(variable)


@lowers("tf.ResourceGather", ignores=["validate_indices"])
def resource_gather(variable: Handle | Value, indices: Value, *, batch_dims: int) -> Value:
    batch_dims = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    return gathered(_read(variable), indices, batch_dims, batch_dims)


@lowers("tf.ResourceGatherNd")
def resource_gather_nd(variable: Handle | Value, indices: Value) -> Value:
    return core.gather_nd(_read(variable), as_indices(indices))


@lowers("tf.VariableShape")
def variable_shape(variable: Handle | Value, *, out_type: Element) -> Value:
    return core.cast(core.shape_of(_read(variable)), to=out_type)


@lowers("tf.VarIsInitializedOp", "tf.IsVariableInitialized")
def is_initialized(variable: Handle | Value) -> Value:
    if isinstance(variable, Handle) and lowering().state.variables[variable.name].initial is None:
        error = Unsupported("it asks whether a variable has been assigned to")
        return mark_blocked(error, (), [TensorType(boolean, ())]).result
    return core.const(True, boolean)


@lowers("tf.DisableCopyOnRead")
def disable_copy_on_read(variable: Handle | Value) -> None:
    """It only changes how TensorFlow stores the variable."""


@lowers("tf.Assign", "tf.AssignVariableOp", ignores=["validate_shape"], limits="the variable keeps its shape")
def assign(variable: Handle | Value, value: Value) -> Any:
    return assign_operand(0, value)


@lowers("tf.AssignAdd", "tf.AssignAddVariableOp")
def assign_add(variable: Handle | Value, value: Value) -> Any:
    return assign_operand(0, core.add(_read(variable), value))


@lowers("tf.AssignSub", "tf.AssignSubVariableOp")
def assign_sub(variable: Handle | Value, value: Value) -> Any:
    return assign_operand(0, core.sub(_read(variable), value))


@lowers("tf.StridedSliceAssign", "tf.ResourceStridedSliceAssign")
def assign_slice(
    variable: Handle | Value, begin: Value, end: Value, strides: Value, update: Value, **masks: int
) -> Any:
    return assign_operand(0, strided_slice_update(_read(variable), begin, end, strides, update, **masks))


def _scatter_rules(kind: str, combine: Combine, prepared: Callable[[Value], Value] = lambda updates: updates) -> None:
    def update_slices(variable: Handle | Value, indices: Value, updates: Value) -> Any:
        return assign_operand(0, scattered(_read(variable), indices, prepared(updates), combine))

    @lowers(f"tf.Scatter{kind}", f"tf.ResourceScatter{kind}")
    def update_rows(variable: Handle | Value, indices: Value, updates: Value) -> Any:
        updates = core.broadcast_to(updates, (*indices.shape, *_read(variable).shape[1:]))
        return update_slices(variable, core.unsqueeze(indices, axes=(indices.rank,)), updates)

    if combine != "mul":
        lowers(f"tf.ScatterNd{kind}", f"tf.ResourceScatterNd{kind}")(update_slices)


_scatter_rules("Update", "replace")
_scatter_rules("Add", "add")
_scatter_rules("Sub", "add", core.neg)
_scatter_rules("Mul", "mul")
_scatter_rules("Min", "min")
_scatter_rules("Max", "max")
