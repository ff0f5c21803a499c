"""Kernels that reduce, normalize, resize or move quantized tensors."""

from functools import partial

import numpy as np
import pytest

from tests.support.cases import const, each, int32, noise
from tests.support.draws import assert_exact, assert_exact_widely, like, one_op, type_of
from tests.support.tflite import quantized, typed

BYTES, ALL = ("int8", "uint8"), ("int8", "uint8", "int16")


def softmax(dtype, result, draw, shape=(300, 7), beta=1.0):
    low, steps = (0, 32768) if dtype == "int16" else (np.iinfo(result).min, 1 << np.iinfo(result).bits)
    return one_op("SOFTMAX", draw.tensor(shape, dtype, 0.03, 0.5), results=typed(result, 1 / steps, low), beta=beta)


def log_softmax(dtype, draw):
    x = draw.tensor((300, 7), dtype, 0.003, 0.5)
    return one_op("LOG_SOFTMAX", x, results=typed(dtype, 1 / 16, np.iinfo(dtype).max))


def l2_normalization(dtype, draw):
    x = draw.tensor((300, 5), dtype)
    near_zero = np.clip(
        type_of(x).zero_point + draw.integers((100, 5), "int16", 1), *x.array.min() + np.int16([0, 255])
    )
    x = like(x, np.concatenate([x.array, near_zero]))
    return one_op("L2_NORMALIZATION", x, results=typed(dtype, 1 / 128, 128 * (dtype == "uint8")))


def reduction(kind, dtype, draw, axes=(1, -2), same=False, shape=(20, 3, 2, 20), **options):
    x = draw.tensor(shape, dtype)
    results = type_of(x) if same else draw.result(dtype, *((1, 5) if kind == "REDUCE_PROD" else ()))
    return one_op(kind, x, const(int32(axes)), results=results, **options)


def resize(kind, dtype, old, new, draw, **options):
    return one_op(kind, draw.tensor((2, *old, 3), dtype), const(int32(new)), **options)


def moving(kind, dtype, constants, draw, **options):
    return one_op(kind, draw.tensor((2, 4, 4, 4), dtype), *(const(int32(each)) for each in constants), **options)


def pad_with(dtype, draw):
    x = draw.tensor((2, 3), dtype)
    return one_op("PADV2", x, const(int32([[1, 0], [2, 1]])), const(like(x, 7)))


def select(dtype, draw):
    x = draw.tensor((4, 5), dtype)
    return one_op("SELECT_V2", noise(5, dtype="bool"), x, like(x, x.array[::-1]), results=type_of(x))


def concatenation(draw):
    parts = [draw.tensor((2, 300), "uint8") for _ in range(3)]
    return one_op("CONCATENATION", *parts, axis=0, results=type_of(parts[1]))


def embedding(dtype, axis, draw):
    rows = (
        draw.weights((5, 6), dtype, axis) if dtype != "uint8" else const(quantized(draw.integers((5, 6), dtype), 0.1))
    )
    return one_op("EMBEDDING_LOOKUP", int32([4, 0, 2, 2]), rows, results="float32")


SIZES = {
    "doubled": ((4, 5), (8, 10), {"half_pixel_centers": True}),
    "by odd ratios": ((5, 14), (12, 46), {}),
    "smaller": ((13, 26), (7, 22), {"half_pixel_centers": True}),
    "by its corners": ((3, 5), (33, 9), {"align_corners": True}),
    "from one row": ((1, 5), (4, 7), {"align_corners": True}),
    "from one pixel": ((1, 1), (3, 5), {"half_pixel_centers": True}),
}
MOVES = {
    "PAD": ([[[0, 0], [1, 2], [0, 1], [0, 0]]], {}),
    "MIRROR_PAD": ([[[0, 0], [1, 2], [0, 1], [0, 0]]], {"mode": "REFLECT"}),
    "SPACE_TO_BATCH_ND": ([[2, 3], [[1, 1], [2, 0]]], {}),
    "DEPTH_TO_SPACE": ([], {"block_size": 2}),
    "TRANSPOSE": ([[3, 0, 2, 1]], {}),
    "GATHER": ([[3, 0, 3]], {"axis": 2}),
    "STRIDED_SLICE": ([[0, 3], [2, 0], [1, -2]], {}),
    "ARG_MAX": ([3], {"results": "int32", "output_type": "int32"}),
    "ARG_MIN": ([1], {"results": "int32", "output_type": "int32"}),
    "TILE": ([[1, 2, 1, 2]], {}),
    "REVERSE_V2": ([[2]], {}),
    "GATHER_ND": ([[[1, 3], [0, 2]]], {}),
    "BATCH_TO_SPACE_ND": ([[2, 1], [[1, 0], [0, 1]]], {}),
    "CAST": ([], {"results": "float32"}),
}
ROWS = {
    **{f"SOFTMAX {a} to {b}": partial(softmax, a, b) for a in ALL for b in dict.fromkeys((a, "int16"))},
    "SOFTMAX with beta": partial(softmax, "int8", "int8", shape=(2, 3, 50), beta=0.3),
    "SOFTMAX int16 with beta": partial(softmax, "int16", "int16", shape=(2, 3, 50), beta=0.3),
    "SOFTMAX of a long row": partial(softmax, "uint8", "uint8", shape=(2, 1001)),
    **{f"LOG_SOFTMAX {dtype}": partial(log_softmax, dtype) for dtype in BYTES},
    **{f"L2_NORMALIZATION {dtype}": partial(l2_normalization, dtype) for dtype in BYTES},
    **{f"{kind} {dtype}": partial(reduction, kind, dtype) for kind in ("MEAN", "SUM") for dtype in ALL},
    **{
        f"{kind} {dtype} in the same steps": partial(reduction, kind, dtype, same=True, keep_dims=True)
        for kind in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
        for dtype in ALL
    },
    "MEAN of the last axis": partial(reduction, "MEAN", "int8", axes=[3]),
    **{f"REDUCE_PROD {dtype}": partial(reduction, "REDUCE_PROD", dtype, axes=[1]) for dtype in ("int8", "int16")},
    **{
        f"RESIZE_BILINEAR {dtype} {label}": partial(resize, "RESIZE_BILINEAR", dtype, old, new, **options)
        for label, (old, new, options) in SIZES.items()
        for dtype in ALL
    },
    **{
        f"RESIZE_NEAREST_NEIGHBOR {label}": partial(resize, "RESIZE_NEAREST_NEIGHBOR", "uint8", old, new, **options)
        for label, (old, new, options) in SIZES.items()
    },
    **{
        f"{kind} {dtype}": partial(moving, kind, dtype, constants, **options)
        for kind, (constants, options) in MOVES.items()
        for dtype in BYTES
    },
    **{f"PADV2 {dtype}": partial(pad_with, dtype) for dtype in ALL},
    **{f"SELECT_V2 {dtype}": partial(select, dtype) for dtype in ALL},
    "CONCATENATION of different scales": concatenation,
    "EMBEDDING_LOOKUP": partial(embedding, "int8", None),
    "EMBEDDING_LOOKUP uint8": partial(embedding, "uint8", None),
    "EMBEDDING_LOOKUP int4 per row": partial(embedding, "int4", 0),
}


@each(ROWS)
def test_kernel(row, target):
    assert_exact(row, target)


@pytest.mark.slow
@each(ROWS)
def test_kernel_widely(row, target):
    assert_exact_widely(row, target)
