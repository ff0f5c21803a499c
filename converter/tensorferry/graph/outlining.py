"""Regions to functions."""

from __future__ import annotations

from collections.abc import Sequence

from tensorferry.graph.nodes import node_name, unused_name
from tensorferry.ir import Block, Builder, Function, FunctionRef, Module, Op, Value
from tensorferry.ir.calls import functions_in
from tensorferry.rewrite.builders import tf_op
from tensorferry.rewrite.passes import graph_pass
from tensorferry.schemas.tf_ops import is_stateful


def outline(module: Module, body: Block, captures: Sequence[Value], name: str) -> FunctionRef:
    """Make a region a function of the module, with these outer values as its last arguments."""
    users = body.captures()
    for value in captures:
        body.arguments.append(argument := Value(value.type))
        value.replace_with(argument, users.get(value, ()))
    body.terminator.name, body.parent = "func.return", None
    name = unused_name(name, module.functions)
    module.functions[name] = Function(name, body)
    return FunctionRef(name)


def keeps_state(body: Block) -> bool:
    return any(is_stateful(op.kind) or functions_in(op.attrs.values()) for op in body.ops()[:-1])


@graph_pass(
    before="""
        func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %out = "tf_device.cluster"() ({
            %y = "tf.Exp"(%x) {T = f32} : (tensor<f32>) -> tensor<f32>
            "tf_device.return"(%y) : (tensor<f32>) -> ()
          }) : () -> tensor<f32>
          return %out : tensor<f32>
        }""",
    after="""
        func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %out = "tf.PartitionedCall"(%x) {f = @cluster_func, Tin = [f32], Tout = [f32]} : (tensor<f32>) -> tensor<f32>
          return %out : tensor<f32>
        }
        func.func @cluster_func(%x: tensor<f32>) -> tensor<f32> {
          %y = "tf.Exp"(%x) {T = f32} : (tensor<f32>) -> tensor<f32>
          return %y : tensor<f32>
        }""",
)
def tf_device_cluster_outlining(module: Module) -> None:
    """Turn each cluster into a function and a call that stock TensorFlow runs. What it captured are the arguments."""
    for cluster in reversed(list(module.walk("tf_device.cluster"))):  # inner ones first
        _outline_cluster(module, cluster)


def _outline_cluster(module: Module, cluster: Op) -> None:
    assert cluster.block is not None
    body, awaits = cluster.regions[0], list(cluster.awaits)
    for op in body.ops():  # a control edge cannot lead into a function, so the call takes it
        awaits += [each for each in op.awaits if each.block is not body]
        op.set_awaits(each for each in op.awaits if each.block is body)
    captures, kind = list(body.captures()), "StatefulPartitionedCall" if keeps_state(body) else "PartitionedCall"
    name = "".join(c if c.isascii() and c.isalnum() else "_" for c in node_name(cluster))
    function = outline(module, body, captures, f"{name}_func")
    with Builder(cluster.block, cluster, cluster.origin):
        call = tf_op(
            kind, captures, f=function, Tout=tuple(result.element for result in cluster.results), **cluster.attrs
        )
    call.set_awaits(awaits)
    cluster.regions = ()
    cluster.replace_with(call)
    cluster.erase()
