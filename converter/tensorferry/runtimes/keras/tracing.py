"""A loaded Keras model as a graph. This runs in the child process.

One trace will do. Keras's own export makes several, and writes a checkpoint and the functions that save it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorferry.errors import BadInput
from tensorferry.ir import Array
from tensorferry.runtimes.keras.loading import imported
from tensorferry.runtimes.keras.records import Traced

tf = imported("tensorflow")
_EXPORT = "export a SavedModel from it in Python, with model.export(FOLDER), and convert that"


class Call:
    """The model as a function from a flat list of tensors to a flat mapping of them, for inference."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._structure = _inputs_of(model)
        self.inputs = {
            name: _spec(each, name) for name, each in zip(self._input_names(), tf.nest.flatten(self._structure))
        }

    def _input_names(self) -> list[str]:
        if isinstance(self._structure, Mapping) and not any(map(tf.nest.is_nested, self._structure.values())):
            return sorted(self._structure)
        tensors = tf.nest.flatten(self._structure)
        histories = [getattr(each, "_keras_history", None) for each in tensors]
        return _or_numbered([history[0].name if history else "" for history in histories], "input")

    def __call__(self, *tensors: Any) -> dict[str, Any]:
        results = self.model(tf.nest.pack_sequence_as(self._structure, tensors), training=False)
        leaves = dict(_leaves(results, ""))
        names, outputs = list(leaves), list(leaves.values())
        if not isinstance(results, Mapping):
            functional = getattr(self.model, "_functional", None) or self.model  # inside a Sequential of Keras 3
            layers = list(getattr(functional, "output_names", None) or ())
            names = layers if len(layers) == len(outputs) else [""] * len(outputs)
        if not all(isinstance(each, tf.Tensor) for each in outputs):
            raise BadInput("has an output that is not a dense tensor", _EXPORT)
        names = _or_numbered([name if name not in self.inputs else "" for name in names], "output")
        return dict(zip(names, outputs))


def _leaves(nested: object, path: str) -> Iterator[tuple[str, Any]]:
    """The tensors in mappings and lists, each under the keys that lead to it."""
    if isinstance(nested, Mapping | list | tuple):
        for key, inner in sorted(nested.items()) if isinstance(nested, Mapping) else enumerate(nested):
            yield from _leaves(inner, f"{path}/{key}" if path else str(key))
    elif nested is not None:
        yield path, nested


def _inputs_of(model: Any) -> Any:
    """The model's inputs. A subclassed model has no input layers, so its build shape and compute type are used."""
    for name in "_inputs_struct", "_nested_inputs", "inputs":
        if (found := getattr(model, name, None)) is not None and tf.nest.flatten(found):
            return found[0] if isinstance(found, list) and len(found) == 1 else found
    shape = (model.get_build_config() or {}).get("input_shape")
    if not shape or not all(size is None or isinstance(size, int) for size in shape):
        raise BadInput("does not say what its inputs are", _EXPORT)
    return tf.TensorSpec([None, *shape[1:]], model.compute_dtype)


def _spec(tensor: Any, name: str) -> Any:
    is_dense = isinstance(getattr(tensor, "type_spec", tf.TensorSpec(None)), tf.TensorSpec)
    if not is_dense or getattr(tensor, "sparse", False) or getattr(tensor, "ragged", False):
        raise BadInput(f"has the input {name!r}, which is sparse or ragged", _EXPORT)
    return tf.TensorSpec(tensor.shape, tensor.dtype, name)


def _or_numbered(names: Sequence[str], role: str) -> list[str]:
    return [name if name and names.count(name) == 1 else f"{role}_{at}" for at, name in enumerate(names)]


def trace(call: Call, *, has_own_code: bool) -> tuple[Traced, list[Any]]:
    """Trace the model, and give the graph and the variables that it uses.

    AutoGraph is slow, and only custom layers of Keras 2 need it. So it is on only with `has_own_code`.
    """
    names: list[str] = []

    def flat(*tensors: Any) -> list[Any]:
        outputs = call(*tensors)
        names[:] = outputs
        return list(outputs.values())

    graph = tf.function(flat, autograph=has_own_code).get_concrete_function(*call.inputs.values()).graph
    proto = graph.as_graph_def(add_shapes=True)
    nodes, variables, tables = {node.name: node for node in proto.node}, {}, {}
    known = {id(variable.handle): variable for variable in graph.variables}
    for outer, inner in graph.captures:
        node = nodes[inner.op.name]
        if node.op != "Placeholder":
            continue
        node.ClearField("attr")
        if (variable := known.get(id(outer))) is not None:
            node.op, variables[node.name] = "VarHandleOp", np.asarray(variable.numpy(), variable.dtype.as_numpy_dtype)
            node.attr["dtype"].type, node.attr["shared_name"].s = variable.dtype.as_datatype_enum, node.name.encode()
            node.attr["shape"].shape.CopyFrom(variable.shape.as_proto())
        elif outer.dtype == tf.resource:
            tables[node.name] = _as_table(node, outer, call.model)
        else:
            node.op, node.attr["dtype"].type = "Const", outer.dtype.as_datatype_enum
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(outer))
    inputs = {name: tensor.name for name, tensor in zip(call.inputs, graph.inputs)}
    outputs = {name: tensor.name for name, tensor in zip(names, graph.outputs, strict=True)}
    return Traced(proto.SerializeToString(), variables, tables, inputs, outputs), list(graph.variables)


def _as_table(node: Any, handle: Any, model: Any) -> tuple[Array, Array]:
    """Make the node the table that has this handle, and give its keys and values."""
    table = next((each for each in _tables(model) if each.resource_handle is handle), None)
    if table is None:
        raise BadInput("uses a resource that is neither a variable nor a lookup table", _EXPORT)
    keys, values = table.export()
    node.op, node.attr["shared_name"].s = "MutableHashTableV2", node.name.encode()
    node.attr["key_dtype"].type = keys.dtype.as_datatype_enum
    node.attr["value_dtype"].type = values.dtype.as_datatype_enum
    return keys.numpy(), values.numpy()


def _tables(model: Any) -> Iterator[Any]:
    for layer in model._flatten_layers():
        yield from (each for each in vars(layer).values() if hasattr(type(each), "resource_handle"))
