"""What a TensorFlow graph needs before it can be lowered."""

from __future__ import annotations

from tensorferry.graph.freeze import tf_freeze_variables
from tensorferry.graph.prune import tf_prune
from tensorferry.graph.raise_control_flow import tf_raise_control_flow
from tensorferry.ir import Module


def prepare_for_lowering(module: Module) -> None:
    tf_prune(module)
    tf_freeze_variables(module)
    tf_raise_control_flow(module)
