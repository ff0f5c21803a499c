"""Constants into the clusters that read them."""

from __future__ import annotations

from tensorferry.ir import Builder, Module
from tensorferry.rewrite.builders import cloned
from tensorferry.rewrite.passes import graph_pass


@graph_pass(
    before="""
        %two = "tf.Const"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
        %out = "tf_device.cluster"() ({
          "tf_device.return"(%two) : (tensor<f32>) -> ()
        }) : () -> tensor<f32>""",
    after="""
        %out = "tf_device.cluster"() ({
          %two = "tf.Const"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
          "tf_device.return"(%two) : (tensor<f32>) -> ()
        }) : () -> tensor<f32>""",
)
def tf_device_constant_sinking(module: Module) -> None:
    """Give each cluster its own copy of the constants that it reads, so that it is outlined with fewer arguments.

    A constant is copied once, however many uses it has in the cluster. The original goes when nothing else uses it.
    """
    for cluster in module.walk("tf_device.cluster"):
        body = cluster.regions[0]
        for value, users in body.captures().items():
            if constant := value.defined_by("tf.Const"):
                with Builder(body, body.first):
                    value.replace_with(cloned(constant).result, users)  # the copy shares the array
                if not constant.is_used:
                    constant.erase()
