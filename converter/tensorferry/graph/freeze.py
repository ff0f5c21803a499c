"""Giving a TensorFlow graph's variables their values."""

from __future__ import annotations

from tensorferry.errors import BadInput, Unsupported
from tensorferry.ir import Array, Builder, Element, Module, Op, Origin, ShapeAttr, TensorType, Variable, build
from tensorferry.ir.sizes import shape_text
from tensorferry.ir.types import element_of
from tensorferry.rewrite.builders import tf_constant
from tensorferry.rewrite.passes import graph_pass
from tensorferry.schemas.tf_effects import written_values
from tensorferry.schemas.tf_ops import MUTABLE_TABLES, TABLE_UPDATES, VARIABLE_OPS, variable_name
from tensorferry.schemas.tf_records import GraphExtras, SavedValues


@graph_pass(
    before="""
        core.variable @w = dense<[1.0, 2.0]> : tensor<2xf32>
        func.func @main() -> tensor<2xf32> {
          %w = "tf.VariableV2"() {dtype = f32, shared_name = "w"} : () -> tensor<2xf32>
          return %w : tensor<2xf32>
        }""",
    after="""
        func.func @main() -> tensor<2xf32> {
          %w = "tf.Const"() {dtype = f32, value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
          return %w : tensor<2xf32>
        }""",
    needed=True,
)
def tf_freeze_variables(module: Module) -> None:
    """Read the variables from the checkpoint. One that nothing writes becomes a constant, and the others are state.

    The constant takes the place of the handle, so a ReadVariableOp may now read a plain tensor. Run `tf-prune` first,
    or initializers and optimizers count as writes.
    """
    saved_values = module.attached(SavedValues)
    for table in module.main.body.walk(*MUTABLE_TABLES):
        if table.origin and (saved := saved_values.tables.get(table.origin.name)):
            _fill_table(module, table, table.origin.name, *(read() for read in saved))
    module.attach(saved_values._replace(tables={}))
    variables = _distinct(module, list(module.main.body.walk(*VARIABLE_OPS)))
    if not variables:
        return
    sources = saved_values.variables
    if missing := [name for name in variables if name not in sources and name not in module.variables]:
        more = f" and {len(missing) - 1} more have" if len(missing) > 1 else " has"
        raise BadInput(
            f"the variable {missing[0]!r}{more} no value in this file",
            "give the SavedModel or the .meta file with its checkpoint, or a frozen graph",
        )
    if module.attached(GraphExtras).stands_alone:
        module.note("a GraphDef holds no trained values, so its variables have those of their initializers")
    written = written_values(module)
    for name, op in variables.items():
        array = module.variables.pop(name).initial if name in module.variables else sources[name]()
        type = _checked_type(name, op, array)
        if op.result in written:
            module.variables[name] = Variable(type, array)
        else:
            placement = {key: op.attrs[key] for key in ("device",) if key in op.attrs}
            op.name, op.attrs = "tf.Const", {**placement, "dtype": type.element, "value": array}
            op.result.type = type


def _fill_table(module: Module, table: Op, name: str, keys: Array, values: Array) -> None:
    """A table that is in the checkpoint gets an initializer, as a static one has."""
    if any(module.walk(*TABLE_UPDATES)):
        raise Unsupported(f"the model changes a lookup table as it runs, so {name!r} cannot be frozen")
    readers = list(table.result.users)
    with Builder(module.main.body, table.next) as builder:
        contents = []
        for role, array in (("keys", keys), ("values", values)):
            builder.origin = Origin("Const", f"{name}/saved_{role}")
            contents.append(tf_constant(array))
        builder.origin = Origin("LookupTableImportV2", f"{name}/saved_import")
        types = {"Tin": contents[0].element, "Tout": contents[1].element}
        initializer = build("tf.LookupTableImportV2", [table.result, *contents], (), types)
    for reader in readers:
        reader.set_awaits((*reader.awaits, initializer))
    if table.name == "tf.MutableHashTableV2":
        table.name = "tf.HashTableV2"


def _distinct(module: Module, ops: list[Op]) -> dict[str, Op]:
    """The variables by name. A node that has no value of its own is another handle to the one whose name it shares."""
    named = {variable_name(op): op for op in ops}
    valued = module.attached(SavedValues).variables.keys() | module.variables.keys()
    shared = {op.attrs.get("shared_name") or name: op for name, op in named.items() if name in valued}
    for name in named.keys() - valued:
        if first := shared.get(named[name].attrs.get("shared_name")):
            op = named.pop(name)
            op.result.replace_with(module.main.body.prepend(first.detach()).result)
            if not op.awaited_by:
                op.erase()
    return named


def _checked_type(name: str, op: Op, array: Array | None) -> TensorType:
    if array is None:
        raise BadInput(f"the variable {name!r} has no value")
    element, shape = op.attrs.get("dtype"), op.attrs.get("shape")
    # The first releases wrote an unknown shape as they wrote that of a scalar.
    sizes = shape.sizes if isinstance(shape, ShapeAttr) else None
    fits = not sizes or (len(sizes) == array.ndim and all(size in (-1, got) for size, got in zip(sizes, array.shape)))
    if not isinstance(element, Element) or element.dtype != array.dtype or not fits:
        raise BadInput(
            f"the variable {name!r} is {element}{shape_text(sizes)}, but its saved value is "
            f"{element_of(array.dtype)}{shape_text(array.shape)}",
            "the checkpoint may belong to another model",
        )
    return TensorType(element, array.shape)
