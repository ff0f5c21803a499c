"""What TensorFlow declares of its ops. An entry of the table is decoded when it is first asked for."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from tensorferry.errors import Invalid
from tensorferry.ir import Element, Op
from tensorferry.ir.types import unknown
from tensorferry.schemas.tf_protos import packaged, parse
from tensorferry.schemas.tf_values import element_of_data_type, read_attribute

# These steer how a kernel is run, or its gradient, and never what it computes.
_HINTS = frozenset({
    "allowed_devices", "config", "config_proto", "debug_name", "executor_type", "grad_a", "grad_b", "grad_x", "grad_y",
    "parallel_iterations", "use_cudnn_on_gpu", "use_locking",
})  # fmt: skip
MAX_RESULTS = 1 << 16  # of one node
RESULT_NAMES = "_tensorferry.results"  # on an unknown op in a function: what the body calls its results, as "out:0"
MUTABLE_TABLES = ("tf.MutableHashTableV2", "tf.MutableHashTableOfTensorsV2", "tf.MutableDenseHashTableV2")
TABLE_IMPORTS = ("tf.LookupTableImport", "tf.LookupTableImportV2")
TABLE_UPDATES = ("tf.LookupTableInsertV2", "tf.LookupTableRemoveV2")
CALL_OPS = ("tf.PartitionedCall", "tf.StatefulPartitionedCall", "tf.LegacyCall")
VARIABLE_OPS = ("tf.VarHandleOp", "tf.VariableV2", "tf.Variable")


class Arg(NamedTuple):
    """An input or an output of an op. It stands for several tensors if it has a `number_attr` or `type_list_attr`."""

    name: str
    element: Element
    type_attr: str
    number_attr: str
    type_list_attr: str
    is_ref: bool

    def width(self, attrs: Mapping[str, Any]) -> int:
        """How many tensors it stands for, on a node with these attributes (defaults included)."""
        if self.type_list_attr:
            listed = attrs.get(self.type_list_attr)
            return len(listed) if type(listed) is tuple else 1
        count = attrs.get(self.number_attr)
        if type(count) is not int:
            return 1
        if not 0 <= count <= MAX_RESULTS:
            raise Invalid(f"{self.number_attr}={count} is not between 0 and the limit of {MAX_RESULTS:,}")
        return count

    def elements(self, attrs: Mapping[str, Any]) -> list[Element]:
        """The element type of each of those tensors."""
        found = attrs.get(self.type_list_attr)
        if type(found) is not tuple:
            found = [attrs.get(self.type_attr, self.element)] * self.width(attrs)
        return [element if type(element) is Element else unknown for element in found]


class OpSchema(NamedTuple):
    """`attributes` maps each name to TensorFlow's word for its type, such as "list(int)"."""

    inputs: tuple[Arg, ...]
    outputs: tuple[Arg, ...]
    attributes: dict[str, str]
    defaults: dict[str, Any]
    is_stateful: bool


def read_schema(op_def: Any) -> OpSchema:
    """Decode an OpDef: an entry of the table, or the signature of a function."""
    inputs, outputs = (
        tuple([
            Arg(a.name, element_of_data_type(a.type), a.type_attr, a.number_attr, a.type_list_attr, a.is_ref)
            for a in args
        ])
        for args in (op_def.input_arg, op_def.output_arg)
    )  # fmt: skip
    defaults = {attr.name: read_attribute(attr.default_value) for attr in op_def.attr if attr.HasField("default_value")}
    return OpSchema(inputs, outputs, {attr.name: attr.type for attr in op_def.attr}, defaults, op_def.is_stateful)


@cache
def op_defs() -> dict[str, Any]:
    return {op.name: op for op in parse("OpList", packaged("tf_ops.binpb")).op}


@cache
def op_schema(kind: str) -> OpSchema | None:
    """None for an op that stock TensorFlow does not have."""
    op_def = op_defs().get(kind)
    return None if op_def is None else read_schema(op_def)


@cache
def attribute_defaults(kind: str) -> Mapping[str, Any]:
    """The defaults of the attributes that can change results, but not of those that the operands imply, such as T."""
    schema = op_schema(kind)
    if schema is None:
        return {}
    implied = {name for arg in schema.inputs for name in (arg.type_attr, arg.number_attr, arg.type_list_attr)}
    return {name: value for name, value in schema.defaults.items() if name not in implied and name not in _HINTS}


def variable_name(op: Op) -> str:
    """The name of the variable that one of `VARIABLE_OPS` declares."""
    return op.origin.name if op.origin else op.attrs.get("shared_name", "")


def is_stateful(kind: str) -> bool:
    """Whether TensorFlow marks the op as having effects or state. An unknown op may have them."""
    schema = op_schema(kind)
    return schema is None or schema.is_stateful
