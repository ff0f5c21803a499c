"""GraphDef to IR, without loss.

`@main` holds every node, Placeholders too, and has no arguments or results until `choose_interface` gives it some.
A node whose op is a library function is a `tf.LegacyCall` with the attribute `f`. A function's control outputs are what
its `func.return` awaits. What a writer needs beside the ops is attached as `GraphExtras`.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tensorferry.errors import BadInput
from tensorferry.ir import Block, Function, Module, Op
from tensorferry.schemas.tf_protos import parse
from tensorferry.schemas.tf_records import GraphExtras, SavedValues
from tensorferry.schemas.wire import Bytes, merged, split
from tensorferry_importers.tensorflow.graphdef.bodies import Body
from tensorferry_importers.tensorflow.graphdef.initializers import initial_values
from tensorferry_importers.tensorflow.graphdef.library import Library

_NODE, _LIBRARY = 1, 2


class Graph:
    """A GraphDef whose top level is read. It may be edited before `module` looks for the functions that it calls.

    `op_defs` may declare ops that stock TensorFlow does not have.
    """

    def __init__(self, data: Bytes, op_defs: Iterable[Any] = ()) -> None:
        nodes, libraries, rest = split(data, _NODE, _LIBRARY)
        if not nodes:
            raise BadInput("the graph is empty: it has no nodes")
        self.header = parse("GraphDef", rest)
        self.library = Library(merged(libraries), self.header.versions.producer, op_defs)
        self.body: Body = self.library.body("main", nodes, Body)
        self.block = Block()
        self.body.fill(self.block)
        self.block.insert(Op("func.return"))

    def module(self, *, stands_alone: bool = False) -> Module:
        library = self.library
        module = Module([Function("main", self.block), *library.called_from(self.block)])
        module.attrs["tf.versions"] = {"producer": library.producer}
        unread = {name: data for name, data in library.definitions.items() if name not in module.functions}
        module.attach(
            GraphExtras(self.header, library.gradients, library.headers, unread, library.node_fields, stands_alone)
        )
        return module


def read_graphdef(data: Bytes) -> Module:
    graph = Graph(data)
    module = graph.module(stands_alone=True)
    module.attach(SavedValues(initial_values(graph.block)))
    return module
