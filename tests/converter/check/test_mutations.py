"""A fault that reaches an output is caught, and is located at the op that has it."""

from collections import Counter

import numpy as np
import pytest

import tensorferry
from tensorferry.ir.parser import parse_module
from tensorferry.runtimes.tosa import TosaProgram
from tests.support.cases import case, const, noise
from tests.support.command import MODELS
from tests.support.mutations import KINDS, mutants
from tests.support.tflite import lite_graph, quantized, typed


def network(seed, dtype):
    """Convolutions, a residual sum, a pool and two reversals, with random weights."""
    rng = np.random.default_rng(seed)

    def coded(scale):
        return typed(dtype, scale * rng.uniform(0.8, 1.2), rng.integers(-20, 20)) if dtype == "int8" else typed(dtype)

    def layer(graph, kind, x, shape, **options):
        weights, bias = rng.normal(size=shape) * (0.3 if kind != "CONV_2D" else 0.15), rng.normal(size=6) * 0.1
        if dtype == "int8":
            weights = quantized(const(np.int8(np.clip(weights * 100, -127, 127))), 0.01)
            bias = quantized(const(np.int32(bias / 0.01 / x.type.scale)), np.float32(0.01) * np.float32(x.type.scale))
        else:
            weights, bias = np.float32(weights), np.float32(bias)
        options |= {"padding": "SAME", "stride_h": 1, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 1}
        return graph.op(kind, x, weights, bias, results=coded(0.03), **options)

    def build(graph, x):
        first = layer(graph, "CONV_2D", x, (6, 3, 3, 6), fused_activation_function="RELU")
        x = graph.op("REVERSE_V2", first, np.int32([1]))
        x = layer(graph, "DEPTHWISE_CONV_2D", x, (1, 3, 3, 6), depth_multiplier=1)
        x = graph.op("ADD", x, first, results=coded(0.04))
        x = graph.op("MAX_POOL_2D", x, padding="SAME", stride_h=2, stride_w=2, filter_height=3, filter_width=3)
        return layer(graph, "CONV_2D", graph.op("REVERSE_V2", x, np.int32([2])), (6, 3, 3, 6))

    x = noise(1, 12, 12, 6, dtype=dtype)
    return lite_graph(build, case(quantized(x, 0.02, 3) if dtype == "int8" else x)).data


def outputs(data):
    module, rng = parse_module(data.decode()), np.random.default_rng(1)
    (argument,), program = module.main.body.arguments, TosaProgram(module)
    low, high = argument.element.bounds if argument.element.is_integer else (-1, 1)
    inputs = [rng.uniform(low, high, argument.static_shape).astype(argument.element.dtype) for _ in range(10)]
    return np.array([program.run([x])[0] for x in inputs], float)


def outcomes(models):
    counts = Counter()
    for seed, model in enumerate(models):
        right = tensorferry.convert(model, to="tosa").data
        expected = outputs(right)
        for kind, wrong, tensor in mutants(right, np.random.default_rng(seed)):
            if np.abs(outputs(wrong) - expected).max() > 2e-4 * np.abs(expected).max():
                fault = tensorferry.verify(model, wrong, seed=seed).check.fault
                counts[kind, fault is not None and fault.tensor == tensor] += 1
    return counts


def assert_mostly_located(counts):
    assert {kind for kind, is_located in counts if is_located} == {kind.__name__ for kind in KINDS}
    assert sum(count for (_, is_located), count in counts.items() if is_located) >= 0.95 * counts.total(), counts


def test_faults_are_caught_and_located():
    samples = [MODELS / name for name in ("digits_int8.tflite", "digits_float.tflite", "digits.pb", "digits")]
    assert_mostly_located(outcomes([network(0, "int8"), network(0, "float32"), *samples]))


@pytest.mark.slow
def test_faults_are_caught_and_located_in_many_networks():
    counts = outcomes([network(seed, dtype) for seed in range(1, 21) for dtype in ("int8", "float32")])
    print(counts)
    assert counts.total() > 400
    assert_mostly_located(counts)
