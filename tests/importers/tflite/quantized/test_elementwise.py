"""Unary kernels on every value, and binary ones on every pair of 8-bit values."""

from functools import partial

import numpy as np
import pytest

from tests.support.cases import const, each
from tests.support.draws import (
    Draw,
    assert_exact,
    assert_exact_widely,
    assert_within_a_step,
    every,
    like,
    one_op,
    type_of,
)
from tests.support.tflite import quantized, typed

BYTES, SIGNED, ALL = ("int8", "uint8"), ("int8", "int16"), ("int8", "uint8", "int16")


def unary(kind, dtype, draw, **options):
    return one_op(kind, draw.holding(every(dtype)), results=draw.result(dtype), **options)


def of_positive(kind, dtype, draw):
    x = draw.holding(every(dtype))
    return one_op(kind, like(x, x.array[x.array >= type_of(x).zero_point]), results=draw.result(dtype))


def bounded(kind, dtype, draw, scale=None):
    """The result's scale is prescribed."""
    x = quantized(every(dtype), scale) if scale else draw.holding(every(dtype))
    zero_point = {"int8": -128 * (kind == "LOGISTIC"), "uint8": 128 * (kind == "TANH"), "int16": 0}[dtype]
    steps = 32768 if dtype == "int16" else 256 if kind == "LOGISTIC" else 128
    return one_op(kind, x, results=typed(dtype, 1 / steps, zero_point))


def requantize(source, dtype, draw):
    array = draw.integers(5000, source, 60000) if source == "int32" else every(source)
    return one_op("QUANTIZE", draw.holding(array), results=draw.result(dtype))


def quantize(dtype, draw):
    """The floats at each tie, and next to it."""
    result = draw.result(dtype)
    ties = np.float32((every(dtype).astype(int) - result.zero_point + 0.5) * np.float32(result.scale))
    floats = [ties, np.nextafter(ties, np.float32(99)), np.nextafter(ties, np.float32(-99)), ties * 3, ties / 7]
    return one_op("QUANTIZE", np.stack(floats), results=result)


def per_channel(draw, shape=None):
    return typed("int8", draw.scale(0.01, 0.1, 3), draw.integers(3, "int8"), 1, shape)


def dequantize_per_channel(draw):
    type = per_channel(draw)
    return one_op("DEQUANTIZE", quantized(draw.integers((4, 3, 20), "int8"), *type[1:4]), results="float32")


def binary(kind, dtype, draw, low=0.01, high=0.2, results=None, **options):
    x, y = (draw.holding(draw.integers(256, dtype) if dtype == "int16" else every(dtype)) for _ in range(2))
    rows, columns = like(x, x.array[:, None]), y
    if kind == "DIV":
        columns = like(y, y.array[y.array != type_of(y).zero_point])
    if kind == "PRELU":
        rows = like(x, np.tile(rows.array, 256))
        columns = draw.holding(every("int8")) if dtype == "int16" else y
    if kind in ("ADD", "SUB"):
        options = {"pot_scale_int16": False} | options
    return one_op(kind, rows, columns, results=results or draw.result(dtype, low, high), **options)


def by_powers_of_two(kind, draw):
    x, y = (quantized(draw.integers(3000, "int16"), scale) for scale in draw.rng.permutation([2**-12, 2**-15]))
    return one_op(kind, x, y, results=typed("int16", 2**-12), pot_scale_int16=True)


def gate(dtype, draw):
    x, y = (quantized(draw.integers(5000, "int16"), 2**-15) for _ in range(2))
    return one_op("MUL", x, y, results=typed(dtype, 2**-7, 128 * (dtype == "uint8")))


def with_constant(draw):
    return one_op("ADD", const(draw.tensor((5,), "uint8")), draw.tensor((40, 5), "uint8"), results=draw.result("uint8"))


def rows(function, kinds, dtypes, label="", **options):
    return {
        f"{kind} {dtype} {label}".strip(): partial(function, kind, dtype, **options)
        for kind in kinds.split()
        for dtype in dtypes
    }


COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
ROWS = {
    **rows(unary, "RELU RELU6", ALL),
    **rows(unary, "RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH GELU", BYTES),
    **rows(unary, "ABS EXP LOG NEG", SIGNED),
    **rows(unary, "ELU", ["int8"]),
    **rows(unary, "GELU", ["int8"], "by tanh", approximate=True),
    **rows(unary, "LEAKY_RELU", ALL, alpha=0.3),
    **rows(unary, "LEAKY_RELU", SIGNED, "with a negative slope", alpha=-1.5),
    **rows(of_positive, "SQRT RSQRT", SIGNED),
    **rows(bounded, "LOGISTIC TANH", ALL),
    **rows(bounded, "LOGISTIC TANH", ["int16"], "from Q3", scale=2**-12),
    **rows(bounded, "LOGISTIC TANH", ["int16"], "from Q4", scale=2**-11),
    **{f"QUANTIZE {a} to {b}": partial(requantize, a, b) for a in ALL for b in ALL if (a, b) != ("int16", "uint8")},
    **{f"QUANTIZE int32 to {dtype}": partial(requantize, "int32", dtype) for dtype in SIGNED},
    "QUANTIZE int16 to int32": partial(requantize, "int16", "int32"),
    **{f"QUANTIZE floats to {dtype}": partial(quantize, dtype) for dtype in ALL},
    "QUANTIZE per channel": lambda draw: one_op(
        "QUANTIZE", draw.floats(9, 3, 50), results=per_channel(draw, (9, 3, 50))
    ),
    "QUANTIZE a constant": lambda draw: one_op("QUANTIZE", const(draw.floats(99)), results=draw.result("uint8")),
    **rows(lambda kind, dtype, draw: one_op(kind, draw.holding(every(dtype)), results="float32"), "DEQUANTIZE", ALL),
    "DEQUANTIZE per channel": dequantize_per_channel,
    "DEQUANTIZE int4": lambda draw: one_op("DEQUANTIZE", draw.weights((3, 5), "int4"), results="float32"),
    "DEQUANTIZE float16": lambda draw: one_op("DEQUANTIZE", const(np.float16(draw.floats(9))), results="float32"),
    **rows(binary, "ADD SUB PRELU", ALL),
    **rows(binary, "MUL DIV", ALL, low=0.03, high=0.5),
    **rows(binary, "ADD MUL", BYTES, "with RELU6", fused_activation_function="RELU6"),
    **rows(binary, "SUB DIV", ["int8"], "with RELU_N1_TO_1", fused_activation_function="RELU_N1_TO_1"),
    **rows(binary, "MUL", ["int8"], "into very fine steps", low=1e-6, high=1e-5),
    **rows(binary, "SQUARED_DIFFERENCE", ["int8"], low=0.1, high=1),
    **rows(binary, "MAXIMUM MINIMUM", ALL),
    **rows(binary, COMPARISONS, SIGNED, results="bool"),
    **rows(binary, "EQUAL LESS", ["uint8"], results="bool"),
    **{f"{kind} by powers of two": partial(by_powers_of_two, kind) for kind in ("ADD", "SUB")},
    **{f"MUL of gates to {dtype}": partial(gate, dtype) for dtype in BYTES},
    "ADD with a constant": with_constant,
}


@each(ROWS)
def test_kernel(row, target):
    assert_exact(row, target)


@pytest.mark.parametrize("approximate", [False, True])
def test_int16_gelu_is_held_to_one_step(approximate, target):
    assert_within_a_step(unary("GELU", "int16", Draw(5), approximate=approximate), "GELU", target)


@pytest.mark.slow
@each(ROWS)
def test_kernel_widely(row, target):
    assert_exact_widely(row, target)
