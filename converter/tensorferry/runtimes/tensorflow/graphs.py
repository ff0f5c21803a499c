"""Looking up nodes, functions and dependencies in a GraphDef."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from tensorferry.errors import CannotRun
from tensorferry.schemas.tf_ops import op_schema
from tensorferry.schemas.tf_values import data_type_of, read_attribute

VARIABLES = ("VarHandleOp", "VariableV2", "Variable")
PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
_TABLES = ("HashTable", "HashTableV2")
_REPLICA_ENDS = {"TPUReplicatedInput": "N", "TPUReplicatedOutput": "num_replicas"}


def node_of(tensor: str) -> str:
    return tensor.removeprefix("^").partition(":")[0]


def spelled(tensor: str) -> str:
    """A tensor's name with its output index, as a session wants it."""
    return tensor if ":" in tensor else f"{tensor}:0"


class Graph:
    def __init__(self, proto: Any) -> None:
        self.proto = proto
        self.nodes = {node.name: node for node in proto.node}
        self.functions = {function.signature.name: function for function in proto.library.function}
        for node in self.nodes.values():
            _off_the_tpu(node)

    def needed(self, roots: Iterable[str], fed: Collection[str] = ()) -> dict[str, Any]:
        """The nodes that run for these tensors or nodes, when the tensors in `fed` are given."""
        found: dict[str, Any] = {}
        pending = list(roots)
        while pending:
            tensor = pending.pop()
            if (name := node_of(tensor)) not in found and spelled(tensor.removeprefix("^")) not in fed:
                if name not in self.nodes:
                    raise CannotRun(f"the graph has no node {name!r}")
                found[name] = self.nodes[name]
                pending += found[name].input
        return found

    def callees(self, node: Any) -> list[str]:
        """The functions that a node names, as its op or in an attribute."""
        own = [node.op] if self.is_function(node.op) else []
        return own + [name for name in _named_functions(node.attr) if name]

    def is_function(self, name: str) -> bool:
        return name in self.functions and op_schema(name) is None

    def called(self, nodes: Iterable[Any]) -> dict[str, Any]:
        """Every function that these nodes reach."""
        found: dict[str, Any] = {}
        pending = list(nodes)
        while pending:
            for name in self.callees(pending.pop()):
                if name not in found and name in self.functions:
                    found[name] = self.functions[name]
                    pending += found[name].node_def
        return found

    def data_type(self, tensor: str) -> int:
        """A tensor's DataType number, or 0 if its op is unknown."""
        node = self.nodes[node_of(tensor)]
        if (schema := op_schema(node.op)) is None:
            return 0
        attrs = schema.defaults | {name: read_attribute(value) for name, value in node.attr.items()}
        elements = [element for output in schema.outputs for element in output.elements(attrs)]
        return data_type_of(elements[int(tensor.partition(":")[2] or 0)])

    def sinks(self) -> list[str]:
        """The tensors that nothing reads, in the order of the file."""
        read = {node_of(tensor) for node in self.nodes.values() for tensor in node.input}
        idle = ("NoOp", "Const", "Assert", "Assign", "InitializeTable", "LookupTableImport", *PLACEHOLDERS)
        return [name for name, node in self.nodes.items() if name not in read and not node.op.startswith(idle)]

    def initializers(self, needed: Mapping[str, Any], with_variables: bool) -> list[str]:
        """The nodes that fill the needed tables and variables, in a graph that does not say so itself."""
        found: dict[str, str] = {}
        for name, node in self.nodes.items():
            target = needed.get(node_of(node.input[0])) if node.input and name not in needed else None
            if target is None:
                continue
            fills_table = target.op in _TABLES and node.op.startswith(("InitializeTable", "LookupTableImport"))
            assigners = f"{target.name}/Assign", f"{target.name}/AssignVariableOp"
            is_first_value = target.op in VARIABLES and name in assigners
            if fills_table or (is_first_value and with_variables):
                found.setdefault(target.name, name)
        return list(found.values())


def _off_the_tpu(node: Any) -> None:
    """A CPU has no kernels for the nodes that mark a TPU's cluster. With one replica they compute nothing."""
    if node.op == "TPUReplicateMetadata":
        node.op = "NoOp"
        node.ClearField("attr")
    elif node.op in _REPLICA_ENDS and node.attr[_REPLICA_ENDS[node.op]].i == 1:
        node.op = "Identity"
        for name in set(node.attr) - {"T"}:
            del node.attr[name]


def _named_functions(attributes: Any) -> Iterator[str]:
    for value in attributes.values():
        for function in (value.func,) if value.HasField("func") else value.list.func:
            yield function.name
            yield from _named_functions(function.attr)
