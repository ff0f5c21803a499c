"""What may run without --trust: harmless ops, and ops that read the model's own checkpoint or assets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from tensorferry.errors import CannotRun
from tensorferry.limits import MAX_NESTING
from tensorferry.runtimes.tensorflow.graphs import Graph, node_of
from tensorferry.runtimes.tensorflow.harmless import is_harmless, is_harmless_module
from tensorferry.schemas.tf_ops import op_schema

# The ops that read a file, and which of their inputs is its path.
_READERS = {
    "Restore": 0, "RestoreSlice": 0, "RestoreV2": 0,
    "InitializeTableFromTextFile": 1, "InitializeTableFromTextFileV2": 1,
}  # fmt: skip
_NO_GPU = "use `verify` to hold the result against the model as a .keras file, or as exported without a GPU"
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_COPIES = ("Identity", "ReadVariableOp")
_STREAMS = (b"stderr", b"stdout", b"log(info)", b"log(warning)", b"log(error)")  # any other names a file


def _untrusted(op: str, node: str) -> CannotRun:
    return CannotRun(
        f"{op} {node!r} is not known to be harmless: it may touch files, Python or the network",
        "add --trust to run it anyway",
    )


def check_safety(graph: Graph, nodes: Mapping[str, Any], own_paths: Collection[str]) -> None:
    """Raise `CannotRun` unless these nodes, and all functions that they call, may run.

    `own_paths` are the nodes that the loader feeds with the paths of the model's own files.
    """
    _Audit(graph).body(nodes, {*own_paths, *_path_variables(graph, own_paths)}, 0)


def check_functions(graph: Graph, names: Iterable[str]) -> None:
    """Refuse unless these functions may run on any arguments."""
    audit = _Audit(graph)
    for name in names:
        audit.function(name, frozenset(), 0)


class _Audit:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.seen: set[tuple[str, frozenset[int]]] = set()

    def body(self, nodes: Mapping[str, Any], paths: set[str], depth: int) -> None:
        for node in nodes.values():
            is_call = node.op in _CALLS or self.graph.is_function(node.op)
            if node.op in _READERS:
                allowed = _copied_from(nodes, node.input[_READERS[node.op]], paths)
            elif node.op == "PrintV2":
                allowed = "output_stream" not in node.attr or node.attr["output_stream"].s in _STREAMS
            elif node.op == "XlaCallModule":
                allowed = is_harmless_module(node.attr["module"].s)
            else:
                allowed = is_call or is_harmless(node.op)
            if node.op.startswith("CudnnRNN"):
                raise CannotRun(f"TensorFlow has no CPU kernel for {node.op} {node.name!r}", _NO_GPU)
            if not allowed and op_schema(node.op) is None:
                raise CannotRun(f"TensorFlow does not have the op {node.op} of node {node.name!r}")
            if not allowed:
                raise _untrusted(node.op, node.name)
            callees = self.graph.callees(node)
            passed = node.input if is_call and len(callees) == 1 and paths else ()
            own = frozenset(at for at, tensor in enumerate(passed) if _copied_from(nodes, tensor, paths))
            for name in callees:
                if self.graph.is_function(name):
                    self.function(name, own, depth + 1)
                elif not is_harmless(name):  # an attribute may name a plain op
                    raise _untrusted(name, node.name)

    def function(self, name: str, own: frozenset[int], depth: int) -> None:
        if depth > MAX_NESTING:
            raise CannotRun(f"calls are nested past the limit of {MAX_NESTING}")
        if (name, own) not in self.seen:
            self.seen.add((name, own))
            function = self.graph.functions[name]
            nodes = {node.name: node for node in function.node_def}
            arguments = [argument.name for argument in function.signature.input_arg]
            if len({*nodes, *arguments}) < len(function.node_def) + len(arguments):
                raise CannotRun(f"function {name!r} uses a name twice")
            self.body(nodes, {argument for at, argument in enumerate(arguments) if at in own}, depth)


def _copied_from(nodes: Mapping[str, Any], tensor: str, sources: Collection[str]) -> bool:
    for _ in range(MAX_NESTING):
        if tensor.removesuffix(":0") in sources:
            return True
        if (name := node_of(tensor)) not in nodes or nodes[name].op not in _COPIES:
            break
        tensor = nodes[name].input[0]
    return False


def _path_variables(graph: Graph, own_paths: Collection[str]) -> set[str]:
    """TF2 keeps an asset's path in a variable. That is as good as the path if nothing else can be put there."""
    if not own_paths:
        return set()
    everywhere = [*graph.nodes.values(), *(node for each in graph.functions.values() for node in each.node_def)]
    handles = [node for node in everywhere if node.op == "VarHandleOp"]
    sharing = Counter(map(_resource_name, handles))
    found = {node.name for node in handles if graph.nodes.get(node.name) == node and sharing[_resource_name(node)] == 1}
    assigned = set()
    for node in graph.nodes.values():
        if node.op == "AssignVariableOp" and _copied_from(graph.nodes, node.input[1], own_paths):
            assigned.add(node_of(node.input[0]))
        elif node.op not in ("ReadVariableOp", "VarIsInitializedOp"):
            found.difference_update(node_of(tensor) for tensor in node.input if not tensor.startswith("^"))
    return found & assigned


def _resource_name(handle: Any) -> bytes:
    name: bytes = handle.attr["shared_name"].s if "shared_name" in handle.attr else b""
    return name or handle.name.encode()
