"""All signatures of a SavedModel as one interface, so that they go on sharing their weights and their state."""

from __future__ import annotations

from tensorferry.graph.nodes import node_name, rename
from tensorferry.interface import choose_interface
from tensorferry.interface.records import Signatures
from tensorferry.ir import Builder, Module, ShapeAttr, Value
from tensorferry.rewrite.builders import tf_op
from tensorferry.schemas.tf_records import SavedModelExtras


def choose_all_signatures(module: Module) -> bool:
    """Every tensor that a signature names becomes an output under that name, so the signatures hold as they are."""
    offered = module.attached(Signatures).offered
    if not offered or not module.attached(SavedModelExtras).tags:
        return False
    if len(offered) > 1 and (first := module.attached(Signatures).first):
        module.note(f"all {len(offered)} signatures are kept; the summary is of {first.name!r}")
    signatures = offered.values()
    fed = {name.removesuffix(":0"): None for each in signatures for name in each.inputs.values()}
    fetched = {name.removesuffix(":0"): None for each in signatures for name in each.outputs.values()}
    for op in module.main.body:
        if op.results and node_name(op) in fed and not op.kind.startswith("Placeholder"):
            _keep_feedable(op.result)
    module.attach(Signatures(offered, are_all_kept=True))
    choose_interface(module, inputs={}, outputs=list(fetched | fed), fixed={})
    return True


def _keep_feedable(value: Value) -> None:
    """One signature may feed a tensor that another computes. No pass looks through a PlaceholderWithDefault."""
    op, users = value.op, list(value.users)
    assert op is not None and op.block is not None
    with Builder(op.block, op.next, op.origin):
        feedable = tf_op("PlaceholderWithDefault", value, shape=ShapeAttr(None)).result
    feedable.source, value.source = value.source, None
    rename(op, f"{node_name(op)}/default")
    value.replace_with(feedable, users)
