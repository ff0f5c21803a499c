"""What TensorFlow's files hold beside their ops. The readers attach these to the module, for passes and writers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tensorferry.ir import Array


class GraphExtras(NamedTuple):
    """The parts of a GraphDef that are written back as they were."""

    header: Any = None  # the GraphDef without its nodes and its library: versions and debug info
    gradients: bytes = b""  # the serialized library without its functions
    function_headers: Mapping[str, Any] = {}  # each FunctionDef of the module, without its nodes
    unread_functions: Mapping[str, bytes | memoryview] = {}  # each FunctionDef that nothing calls
    node_fields: Mapping[tuple[str, str, str], bytes] = {}  # by function, node and op: what the IR has no place for
    stands_alone: bool = False  # it is a file of its own, so users know its tensors by the names of their nodes


class SavedValues(NamedTuple):
    """By node, functions that read values. The checkpoint is not opened until one of them is called."""

    variables: Mapping[str, Callable[[], Array]] = {}
    tables: Mapping[str, Sequence[Callable[[], Array]]] = {}  # the keys and the values of each mutable table


class SavedModelExtras(NamedTuple):
    """The parts of a SavedModel around the graph of the chosen tag set."""

    tags: tuple[str, ...] | None = None
    signature_defs: Mapping[str, Any] = {}
    assets: Mapping[str, str] = {}  # each node that a loader feeds with a path, and the file's name within `assets`
    folder: str | None = None
