"""Quantized values between ops: at the model's edge, in branches, loops and variables, and around a disabled op."""

import numpy as np
import pytest

from tensorferry.errors import BadInput, CannotConvert
from tensorferry.ir import SourceTensor
from tensorferry.toolkit import Toolkit
from tests.support.cases import assert_same_results, boolean, case, const, int32, noise
from tests.support.draws import Draw, like, type_of
from tests.support.targets import converted
from tests.support.tflite import LiteGraph, lite_graph, quantized, typed

X = quantized(noise(1, 6, 6, 4, dtype="uint8"), 0.05, 131)


def layers(graph, x):
    draw, window = Draw(0), {"padding": "SAME", "stride_h": 1, "stride_w": 1, "fused_activation_function": "RELU6"}
    for _ in range(3):
        weights = draw.weights((4, 3, 3, 4), "uint8")
        bias = const(quantized(int32([5, -9, 0, 70]), x.type.scale * type_of(weights).scale))
        x = graph.op("CONV_2D", x, weights, bias, results=typed("uint8", 6 / 255), **window)
    return x


def test_uint8_is_converted_only_at_the_edge_and_saturation_is_the_activation():
    module = converted(lite_graph(layers, case(X)).data, "core")
    kinds = [op.kind for op in module.main.body if op.name not in ("core.const", "func.return")]
    assert kinds == ["rescale", *["conv", "rescale"] * 3, "rescale"]
    result = module.main.body.results[0]
    assert result.op.operands[0].source == SourceTensor(result.source.name, -128)


def test_a_disabled_op_gets_the_stored_bits_and_keeps_its_scales():
    def model(graph, x):
        return graph.op(
            "TANH",
            graph.op("HARD_SWISH", layers(graph, x), results=typed("uint8", 0.5, 7)),
            results=typed("uint8", 1 / 128, 128),
        )

    module = converted(lite_graph(model, case(X)).data, "core", toolkit=Toolkit(disabled={"TFLHardSwish"}))
    (op,) = module.walk("tfl.HARD_SWISH")
    assert [value.element.label for value in (*op.operands, op.result)] == ["uint8", "uint8"]
    assert op.attrs["input_quantization"] == (
        {"type": "uint8", "scales": (pytest.approx(6 / 255),), "zero_points": (0,)},
    )
    assert op.attrs["output_quantization"] == ({"type": "uint8", "scales": (0.5,), "zero_points": (7,)},)


@pytest.mark.parametrize("mode", ["exact", "simulated"])
def test_branches_and_loops_carry_uint8(mode, target):
    def model(graph, x, flag):
        count = int32([0])

        def step(graph, count, x):
            return [graph.op("ADD", count, int32([1])), graph.op("ADD", x, const(like(X, 140)))]

        _, x = graph.op(
            "WHILE",
            const(count),
            graph.op("RELU", x),
            results=["int32", x.type._replace(shape=None)],
            cond_subgraph_index=graph.function(lambda g, i, x: g.op("LESS", i, int32([3]), results="bool"), count, X),
            body_subgraph_index=graph.function(step, count, X),
        )
        then, otherwise = graph.function(lambda g, x: g.op("RELU6", x), X), graph.function(lambda g, x: x, X)
        return graph.op("IF", flag, x, results=x.type, then_subgraph_index=then, else_subgraph_index=otherwise)

    assert_same_results(lite_graph(model, case(X, boolean([True]))), target, quantized=mode)


@pytest.mark.parametrize("target", ["core", "tosa", "onnx"])
def test_a_variable_carries_uint8(target):
    def handle(graph):
        return graph.op("VAR_HANDLE", results="resource", shared_name="total")

    def start(graph):
        graph.op("ASSIGN_VARIABLE", handle(graph), const(like(X, X.array * 0 + 131)), results=[])
        return []

    def model(graph, x):
        graph.op("CALL_ONCE", results=[], init_subgraph_index=graph.function(start))
        total = graph.op("ADD", x, graph.op("READ_VARIABLE", handle(graph), results=x.type))
        graph.op("ASSIGN_VARIABLE", handle(graph), total, results=[])
        return total

    assert_same_results(lite_graph(model, case(X), calls=3), target)


def unrun(kind, *operands, **keywords):
    """A model that LiteRT would not take."""
    return LiteGraph().build(lambda graph, *tensors: graph.op(kind, *tensors, **keywords), *operands).data()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (lambda: unrun("SIN", X), "no kernel for it on quantized tensors"),
        (lambda: unrun("ELU", X), "no kernel for it on quantized uint8"),
        (lambda: unrun("ADD", X, noise(4, dtype="uint8")), "mixes quantized tensors with a plain uint8"),
        (lambda: unrun("TANH", quantized(np.int8([1, 2]), [0.1, 0.2]), results=typed("int8", 0.1)), "per channel"),
        (lambda: unrun("DEQUANTIZE", noise(4, dtype="int8"), results="float32"), "has no scale"),
    ],
)
def test_an_op_with_no_kernel_is_refused_and_not_run_in_floats(data, words):
    with pytest.raises(CannotConvert, match=words):
        converted(data(), "tosa")


@pytest.mark.parametrize(("scale", "zero_point"), [(-0.5, 0), (np.nan, 0), (np.inf, 0), (0.5, 300)])
def test_absurd_steps_are_bad_input(scale, zero_point):
    with pytest.raises(BadInput, match=r"scale|zero point"):
        converted(unrun("RELU", quantized(np.int8([1, 2]), scale, zero_point), results=typed("int8", 0.1)), "tosa")
