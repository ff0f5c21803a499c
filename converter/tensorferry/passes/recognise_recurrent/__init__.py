"""Loops that are recurrent layers."""

from __future__ import annotations

from tensorferry.ir import Module
from tensorferry.ops.control import WHILE
from tensorferry.rewrite.passes import graph_pass


@graph_pass(
    before="""
        func.func @main(%x: tensor<5x1x1xf32>, %h: tensor<1x1xf32>) -> tensor<1x1xf32> {
          %zero = "core.const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
          %one = "core.const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
          %five = "core.const"() {value = dense<5> : tensor<i32>} : () -> tensor<i32>
          %w = "core.const"() {value = dense<[[2.0, 3.0]]> : tensor<1x2xf32>} : () -> tensor<1x2xf32>
          %count, %last = "core.while"(%zero, %h) ({
          ^bb0(%i: tensor<i32>, %unused: tensor<1x1xf32>):
            %more = "core.greater"(%five, %i) : (tensor<i32>, tensor<i32>) -> tensor<i1>
            "core.yield"(%more) : (tensor<i1>) -> ()
          }, {
          ^bb0(%t: tensor<i32>, %state: tensor<1x1xf32>):
            %row = "core.gather"(%x, %t) {axis = 0, batch_dims = 0}
              : (tensor<5x1x1xf32>, tensor<i32>) -> tensor<1x1xf32>
            %both = "core.concat"(%row, %state) {axis = 1} : (tensor<1x1xf32>, tensor<1x1xf32>) -> tensor<1x2xf32>
            %sum = "core.dense"(%both, %w) {zero_points} : (tensor<1x2xf32>, tensor<1x2xf32>) -> tensor<1x1xf32>
            %next = "core.tanh"(%sum) : (tensor<1x1xf32>) -> tensor<1x1xf32>
            %u = "core.add"(%t, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
            "core.yield"(%u, %next) : (tensor<i32>, tensor<1x1xf32>) -> ()
          }) : (tensor<i32>, tensor<1x1xf32>) -> (tensor<i32>, tensor<1x1xf32>)
          return %last : tensor<1x1xf32>
        }""",
    after="""
        func.func @main(%x: tensor<5x1x1xf32>, %h: tensor<1x1xf32>) -> tensor<1x1xf32> {
          %w = "core.const"() {value = dense<2.0> : tensor<1x1xf32>} : () -> tensor<1x1xf32>
          %r = "core.const"() {value = dense<3.0> : tensor<1x1xf32>} : () -> tensor<1x1xf32>
          %b = "core.const"() {value = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
          %all, %last = "core.rnn"(%x, %w, %r, %b, %h) {activations = ["tanh"], reverse = false}
            : (tensor<5x1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>, tensor<1xf32>, tensor<1x1xf32>)
            -> (tensor<5x1x1xf32>, tensor<1x1xf32>)
          return %last : tensor<1x1xf32>
        }""",
)
def recognise_recurrent(module: Module) -> None:
    """Replace a loop that is an LSTM, a GRU or a plain RNN by one op, for a target that has such ops.

    The loop is judged by its equations, not by names, so the layers of every Keras and of TensorFlow 1 are found. A
    mask may have holes. A loop with peepholes or anything else besides stays one. A sequence must have a step.
    """
    if loops := list(module.walk(WHILE)):
        from tensorferry.passes.dead_code import dead_code
        from tensorferry.passes.recognise_recurrent.loops import replace_if_layer

        for loop in loops:
            replace_if_layer(loop)
        dead_code(module)
