"""SavedModel to IR. A TF1 .meta file with its checkpoint is read in the same way.

The module is that of the chosen tag set's GraphDef, with all its signatures' nodes but without the ops that save and
restore. A node that a loader feeds with an asset's path is a constant.
"""

from __future__ import annotations

import os
from collections.abc import Collection
from functools import partial

import numpy as np

from tensorferry.formats import Opened
from tensorferry.graph.nodes import node_name
from tensorferry.ir import Module, Op, TensorType
from tensorferry.ir.ordering import upstream
from tensorferry.ir.types import string
from tensorferry.schemas.tf_ops import MUTABLE_TABLES
from tensorferry.schemas.tf_records import SavedModelExtras, SavedValues
from tensorferry_importers.tensorflow.graphdef import Graph
from tensorferry_importers.tensorflow.graphdef.initializers import (
    Values,
    assigned_variable,
    constant_value,
    initial_values,
)
from tensorferry_importers.tensorflow.recognising import is_saved_model
from tensorferry_importers.tensorflow.savedmodel.checkpoint import Checkpoint
from tensorferry_importers.tensorflow.savedmodel.metagraphs import MetaGraph, meta_graphs, with_tags
from tensorferry_importers.tensorflow.savedmodel.objects import ObjectValues, captured_objects
from tensorferry_importers.tensorflow.savedmodel.restoring import Restoration


def read_saved_model(file: Opened, signature: str | None, tags: Collection[str] | None) -> Module:
    meta = with_tags(meta_graphs(file), tags)
    signatures = meta.choose(signature)
    graph = Graph(meta.graph, meta.header.meta_info_def.stripped_op_list.op)
    folder = file.path and os.path.dirname(os.path.abspath(file.path))
    _feed_assets(graph, meta, folder)

    checkpoint = Checkpoint(checkpoint_prefix(file))
    # An initializer says only what a variable was before training. A local variable is never trained, or saved.
    local = meta.local_variables
    variables = {name: read for name, read in initial_values(graph.block).items() if name in local} if local else {}
    tables = {}
    saver = meta.header.saver_def
    save, restore = (
        graph.body.ops.get(name.partition(":")[0]) for name in (saver.save_tensor_name, saver.restore_op_name)
    )
    if restore:
        restored = Restoration(graph.block, restore, graph.library)
        variables |= {name: partial(checkpoint.read, *saved) for name, saved in restored.variables.items()}
        tables = {name: [partial(checkpoint.read, *saved) for saved in pair] for name, pair in restored.tables.items()}
    else:
        read = ObjectValues(checkpoint).read
        for handle, number in captured_objects(graph.block, meta.objects):
            if handle.name == "tf.VarHandleOp":
                variables[node_name(handle)] = partial(read, number)
            elif handle.name in MUTABLE_TABLES:
                tables[node_name(handle)] = [partial(read, number, part) for part in ("-keys", "-values")]
    if init := graph.body.ops.get(meta.init_op or ""):
        _apply_init_op(init, variables)
    for op in (save, restore):
        if op and op.block and not op.is_used:
            op.erase()

    module = graph.module()
    module.attach(signatures)
    module.attach(SavedValues(variables, tables))
    module.attach(SavedModelExtras(meta.tags, meta.header.signature_def, meta.assets, folder))
    return module


def checkpoint_prefix(file: Opened) -> str | None:
    if file.path is None:
        return None
    if not is_saved_model(file.data, file.path):
        return os.path.splitext(file.path)[0]
    return os.path.join(os.path.dirname(file.path), "variables", "variables")


def _feed_assets(graph: Graph, meta: MetaGraph, folder: str | None) -> None:
    for node, name in meta.assets.items():
        op = graph.body.ops.get(node)
        if op and folder and len(op.results) == 1:
            path = np.array(os.fsencode(os.path.join(folder, "assets", name)), object)
            op.name, op.attrs, op.result.type = "tf.Const", {"dtype": string, "value": path}, TensorType(string, ())
            op.set_operands(())


def _apply_init_op(init: Op, variables: Values) -> None:
    """What the init op assigns, it assigns after the restore."""
    for op in upstream([init]):
        if name := assigned_variable(op):
            variables.pop(name, None)
            if read := constant_value(op.operands[1]):
                variables[name] = read
                _forward_reads(op)


def _forward_reads(assignment: Op) -> None:
    """TF2 hands an asset's path to a table's initializer through a variable, which it reads right after writing it."""
    handle, value = assignment.operands
    for waiter in assignment.awaited_by or ():
        if waiter.name == "tf.ReadVariableOp" and waiter.operands == (handle,):
            waiter.result.replace_with(value)
