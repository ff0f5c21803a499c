"""What `convert` does to a TensorFlow graph that stays one."""

from __future__ import annotations

import re

from tensorferry.errors import BadInput
from tensorferry.graph.boundary import gather_initializers, initialize_on_first_use, name_outputs, spell_out_types
from tensorferry.graph.branches import CHOICES, tf_fold_branches
from tensorferry.graph.cleanup import tf_cleanup, tf_merge_equal_nodes
from tensorferry.graph.cluster_formation import has_cluster_marks, tf_device_cluster_formation
from tensorferry.graph.constant_sinking import tf_device_constant_sinking
from tensorferry.graph.fold import tf_fold_constants
from tensorferry.graph.freeze import tf_freeze_variables
from tensorferry.graph.frozen_reads import tf_resolve_frozen_reads
from tensorferry.graph.fused_layers import fuse_bias_activation
from tensorferry.graph.inline import tf_inline
from tensorferry.graph.layers import tf_fold_batch_norms
from tensorferry.graph.outlining import tf_device_cluster_outlining
from tensorferry.graph.prune import tf_prune
from tensorferry.graph.shape_inference import tf_shape_inference
from tensorferry.graph.swish import fuse_swish
from tensorferry.ir import Module
from tensorferry.schemas.tf_records import GraphExtras
from tensorferry.toolkit import Toolkit

_DEVICE = re.compile(r"((?:/(?:job|replica|task):\w+)*)(?:/?device:|/)?([A-Za-z_]+)(?::(\d+|\*))?", re.ASCII)


def optimize_graph(module: Module) -> None:
    is_graphdef = module.attached(GraphExtras).stands_alone
    tf_prune(module, keep_control_edges=is_graphdef)
    tf_freeze_variables(module)
    tf_resolve_frozen_reads(module)
    if not is_graphdef:
        tf_prune(module)  # nothing needs to wait for the read of a constant
    _inline_and_fold(module)
    tf_cleanup(module)
    tf_fold_batch_norms(module)
    tf_merge_equal_nodes(module)
    can_outline = tf_device_cluster_outlining.name not in module.attached(Toolkit).disabled
    if can_outline and has_cluster_marks(module):  # no file holds a region
        tf_device_cluster_formation(module, devices=False)
        tf_device_constant_sinking(module)
        tf_device_cluster_outlining(module)
        tf_cleanup(module)
    tf_prune(module, keep_control_edges=True)


def _inline_and_fold(module: Module) -> None:
    """The branch that a constant chooses may hold more calls, constants and branches."""
    while True:
        tf_inline(module)
        tf_cleanup(module)
        tf_fold_constants(module)
        branches = list(module.walk(*CHOICES, "tf.Switch"))
        if branches:
            tf_fold_branches(module)
        if branches == list(module.walk(*CHOICES, "tf.Switch")):
            return


def finish_graph(module: Module, *, device: str | None, has_checkpoint: bool) -> None:
    """The last steps to a GraphDef or a SavedModel, from any source."""
    spell_out_types(module)
    initialize_on_first_use(module, has_checkpoint)
    name_outputs(module)
    if has_checkpoint:
        gather_initializers(module)
    if device is not None:
        name = _device_name(device)
        for op in module.walk():
            if op.dialect == "tf" and not op.attrs.get("device"):
                op.attrs["device"] = name
        for attrs in module.main.argument_attrs:
            attrs["device"] = name
    if not module.attached(Toolkit).enabled.isdisjoint((tf_shape_inference.name, fuse_bias_activation.name)):
        tf_shape_inference.run(module)
    fuse_swish(module)
    fuse_bias_activation(module)


def _device_name(device: str) -> str:
    parts = _DEVICE.fullmatch(device.strip())
    if parts is None:
        raise BadInput(f"{device!r} is not the name of a device", "write it like --device CPU:0")
    return f"{parts[1]}/device:{parts[2].upper()}:{parts[3] or 0}"
