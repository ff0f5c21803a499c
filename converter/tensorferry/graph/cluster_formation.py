"""Gathering the nodes of one cluster into a region."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable

from tensorferry.errors import Blocker
from tensorferry.graph.nodes import CLUSTER_MARKS, FED, FLOW, gives_reference, node_name, touches_reference
from tensorferry.ir import Block, Module, Op, Origin
from tensorferry.ir.ordering import predecessors, restore_order
from tensorferry.rewrite.blockers import refuse
from tensorferry.rewrite.passes import graph_pass
from tensorferry.schemas.tf_ops import VARIABLE_OPS

CLUSTER, CLUSTER_RETURN = "tf_device.cluster", "tf_device.return"
_BOUNDARIES = ("tf.TPUReplicatedInput", "tf.TPUReplicatedOutput", "tf.XlaClusterOutput")
_COMPILER_ATTRS = (
    *CLUSTER_MARKS, "_XlaCompile", "_XlaSeparateCompiledGradients", "_xla_compile_device_type",
    "_xla_outside_compilation", "_tpu_input_identity", "_tpu_output_identity",
)  # fmt: skip
_OUTSIDE = (*VARIABLE_OPS, *FED, CLUSTER)


def has_cluster_marks(module: Module) -> bool:
    return any(op.name in _BOUNDARIES or op.name == CLUSTER or _mark(op) for op in module.walk())


@graph_pass(
    before="""
        func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %a = "tf.Exp"(%x) {T = f32, _tpu_replicate = "cluster"} : (tensor<f32>) -> tensor<f32>
          %b = "tf.Tanh"(%a) {T = f32, _tpu_replicate = "cluster"} : (tensor<f32>) -> tensor<f32>
          return %b : tensor<f32>
        }""",
    after="""
        func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %out = "tf_device.cluster"() ({
            %a = "tf.Exp"(%x) {T = f32} : (tensor<f32>) -> tensor<f32>
            %b = "tf.Tanh"(%a) {T = f32} : (tensor<f32>) -> tensor<f32>
            "tf_device.return"(%b) : (tensor<f32>) -> ()
          }) : () -> tensor<f32>
          return %out : tensor<f32>
        }""",
)
def tf_device_cluster_formation(module: Module, *, devices: bool = True) -> None:
    """Put the nodes that carry one cluster mark, or else one device, into a `tf_device.cluster` region.

    The marks are `_tpu_replicate`, `_replication_info`, `_xla_compile_id` and `_XlaScope`. They are used up, and the
    nodes and devices that only a TPU understands go with them. Where one region would make a cycle there are several.
    Nodes from a TF1 Switch or Enter on stay outside. `convert` sets `devices` to false: it groups by marks alone.
    """
    for function in module.functions.values():
        _remove_scaffolding(function.body)
        keys = _keys(function.body, devices)
        if keys:
            _form(function.body, _groups(function.body, keys))


def _mark(op: Op) -> str | None:
    if op.attrs.get("_XlaCompile") is False:
        return None
    return next((op.attrs[name] for name in CLUSTER_MARKS if op.attrs.get(name)), None)


def _is_pivot(op: Op) -> bool:
    """The NoOp that a cluster's constants wait for."""
    is_named_so = op.name == "tf.NoOp" and node_name(op).endswith("/pivot") and any(map(_mark, op.awaited_by or ()))
    return is_named_so or "_pivot_for_cluster" in op.attrs


def _remove_scaffolding(block: Block) -> None:
    for op in block.ops():
        if "TPU" in op.attrs.get("device", "").upper():
            del op.attrs["device"]
        if op.name in _BOUNDARIES:
            if len(op.operands) != 1 or len(op.results) != 1:
                reason = Blocker(op.kind, (node_name(op),), "it has several replicas", "export the model for one")
                refuse("the graph cannot be made to run on a CPU", [reason])
            op.name, op.attrs = "tf.Identity", {"T": op.operands[0].element}
        elif op.name == "tf.TPUReplicateMetadata" or _is_pivot(op):
            op.redirect_waiters(*op.awaits)
            op.erase()
        elif op.name == "tf.TPUCompilationResult" and not op.is_used:
            op.erase()


def _keys(block: Block, devices: bool) -> dict[Op, tuple[str, str]]:
    """For each node that may go into a region, its mark and its device."""
    keys, guarded = {}, set[Op]()
    for op in block.ops()[:-1]:
        mark, device = _mark(op), op.attrs.get("device", "")
        for name in _COMPILER_ATTRS:
            op.attrs.pop(name, None)
        if op.name in FLOW or not guarded.isdisjoint(predecessors(op)):
            guarded.add(op)
        elif (mark or (devices and device)) and not (
            op.name in _OUTSIDE or gives_reference(op) or touches_reference(op)
        ):
            keys[op] = (mark or "", device)
    return keys


def _groups(block: Block, keys: dict[Op, tuple[str, str]]) -> dict[tuple[tuple[str, str], int], list[Op]]:
    """Nodes of one key and one level are a group. Each edge out of a group raises the level, so none leads back in."""

    def step(op: Op, following: Op) -> int:
        return op in keys and keys[op] != keys.get(following)

    ops, levels = block.ops(), dict[Op, int]()
    for op in ops:
        levels[op] = max((levels.get(each, 0) + step(each, op) for each in predecessors(op)), default=0)
    used: dict[Hashable, list[int]] = {}
    for key, level in sorted({(key, levels[op]) for op, key in keys.items()}):
        used.setdefault(key, []).append(level)
    # Then each node moves as late as it can, or a cluster's constants would be a group of their own.
    for op in reversed(ops):
        following = [*(user for result in op.results for user in result.users), *(op.awaited_by or ())]
        latest = min((levels.get(each, 0) - step(op, each) for each in following), default=len(ops))
        if op in keys:
            latest = used[keys[op]][bisect_right(used[keys[op]], max(latest, levels[op])) - 1]
        levels[op] = max(latest, levels[op])
    groups: dict[tuple[tuple[str, str], int], list[Op]] = {}
    for op, key in keys.items():
        groups.setdefault((key, levels[op]), []).append(op)
    return groups


def _form(block: Block, groups: dict[tuple[tuple[str, str], int], list[Op]]) -> None:
    for ((mark, device), _), members in groups.items():
        _enclose(block, members, Origin("cluster", mark or "cluster"), device)
    # A cluster counts as reading what it captures, for as long as the nodes are being sorted.
    clusters = [op for op in block.ops() if op.name == CLUSTER]
    for cluster in clusters:
        cluster.set_operands(cluster.regions[0].captures())
    restore_order(block)
    for cluster in clusters:
        cluster.set_operands(())


def _enclose(block: Block, members: list[Op], origin: Origin, device: str) -> None:
    inside, body = set(members), Block()
    results = [result for op in members for result in op.results if not inside.issuperset(result.users)]
    cluster = Op(CLUSTER, (), [result.type for result in results], {"device": device} if device else {}, [body], origin)
    block.insert(cluster, members[-1])
    finished = [op for op in members if not op.is_used]
    cluster.set_awaits(each for op in members for each in op.awaits if each not in inside)
    for old, new in zip(results, cluster.results):
        new.source = old.source
        old.replace_with(new, [user for user in old.users if user not in inside])
    for op in members:
        body.insert(op.detach())
        op.set_awaits(each for each in op.awaits if each in inside)
        for waiter in [each for each in op.awaited_by or () if each not in inside]:
            waiter.set_awaits(cluster if each is op else each for each in waiter.awaits)
            finished.append(op)
    body.insert(Op(CLUSTER_RETURN, results)).set_awaits(finished)
