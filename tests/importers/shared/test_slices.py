import numpy as np

from tests.support.cases import assert_same_results, boolean, case, const, each, int32, int64, noise, tf_graph
from tests.support.tables import DATA_SIZED, called, each_op

X, OPEN = noise(4, 5, 6), noise(4, 5, 6, open=[0, 1, 2])


def sliced(begin, end, strides, **masks):
    operands = const(begin), const(end), const(strides)
    return {"fixed": case(X, *operands, **masks), "open": case(OPEN, *operands, **masks)}


def named(**groups):
    return {f"{name}, {kind}": row for name, rows in groups.items() for kind, row in rows.items()}


SLICES = {
    "StridedSlice STRIDED_SLICE": named(
        out_of_range=sliced([-9, 1, 2], [9, -1, 99], [1, 2, 3]),
        backward=sliced([3, -1, 99], [0, -99, 1], [-1, -2, -3]),
        masked=sliced([2, 2, 2], [1, 1, 1], [1, -1, -2], begin_mask=0b011, end_mask=0b101),
        shrunk=sliced([-1, 2], [0, 3], [1, 1], shrink_axis_mask=0b11),
        ellipsis=sliced(
            [1, 0, 0, -2], [2, 0, 0, 0], [1] * 4, shrink_axis_mask=1, new_axis_mask=2, ellipsis_mask=4, end_mask=8
        ),
    )
    | {
        "index is an input": case(X, int32([-2]), int32([-1]), const([1]), shrink_axis_mask=1),
        "bounds are inputs": case(X, int32([-3, 9]), int32([9, -4]), const([2, -1]), refused_by=DATA_SIZED),
    },
    "StridedSlice": {"int64 to the end": case(OPEN, *(const(int64([n])) for n in (1, 2**63 - 1, 1)))},
    "STRIDED_SLICE": {
        "offset": case(X, const([1, 2, 0]), const([2, 3, 4]), const([1, 1, 2]), offset=True),
        **named(  # LiteRT needs an entry for each axis here, and lengths that are in range
            offset_from_the_end=sliced([-3, -9, -2], [3, 3, 2], [1, 1, 1], offset=True),
            offset_and_masked=sliced([1, 1, 1], [2, -2, 3], [1, -1, 1], offset=True, begin_mask=0b11),
            offset_backward=sliced([9, 3, -1], [-2, -2, -4], [-1, -1, -2], offset=True),
        ),
        "shrunk and masked": case(X, const([2]), const([3]), const([1]), shrink_axis_mask=1, begin_mask=1),
    },
    "Slice SLICE": {
        "to the end": case(OPEN, const([1, 0, 2]), const([-1, 2, 3])),
        "start is an input": case(X, int32([1, 0, 2]), const([2, 5, 3])),
        "size is an input": case(X, const([1, 0, 2]), int32([-1, 2, -1]), refused_by=DATA_SIZED),
    },
    "TensorStridedSliceUpdate": {
        "backward": case(X, const([1, 4]), const([2, 0]), const([1, -2]), noise(2, 6), shrink_axis_mask=1),
    },
    "DYNAMIC_UPDATE_SLICE": {
        "start is clipped": case(X, noise(2, 2, 3), int32([9, -1, 2])),
        "whole rows": case(X, noise(4, 1, 6), int32([0, 3, 0])),
        "everything": case(noise(2), noise(2), int32([1])),
    },
    "Pad PAD": {
        "open": case(OPEN, const([[0, 1], [2, 0], [0, 0]])),
        "amounts are an input": case(noise(2, dtype="int32"), int32([[1, 2]]), refused_by=DATA_SIZED),
    },
    "PadV2 PADV2": {
        "minus infinity": case(noise(2, 2), const([[1, 0], [0, 2]]), const(-np.inf)),
        "fill is an input": case(noise(2), const([[1, 2]]), 7.5),
    },
    "PadV2": {"bool": case(boolean([0, 1]), const([[1, 1]]), const(True))},
    "MirrorPad MIRROR_PAD": {
        "reflect": case(noise(3, 4, open=[1]), const([[2, 1], [0, 3]]), mode="REFLECT"),
        "symmetric": case(noise(3, 4), const([[3, 1], [2, 0]]), mode="SYMMETRIC"),
    },
    "DILATE": {"two axes": case(noise(2, 3), const([2, 3]), const(9.0))},
    "STABLEHLO_PAD": {
        "inside, and cut": case(
            noise(3, 4), const(9.0), edge_padding_low=[1, -2], edge_padding_high=[-1, 2], interior_padding=[0, 2]
        )
    },
}


@each_op(SLICES)
def test_slices(model, target):
    assert_same_results(model(), target)


def random_subscript(rng, shape):
    def bound():
        return None if rng.random() < 0.3 else int(rng.integers(-7, 8))

    def item(size):
        if rng.random() < 0.25:
            return int(rng.integers(-size, size))
        return slice(bound(), bound(), int(rng.choice([-3, -2, -1, 1, 1, 2, 3])))

    items = [item(size) for size in shape]
    start = rng.integers(len(items) + 1)
    items[start : rng.integers(start, len(items) + 1)] = [...]
    items.insert(rng.integers(len(items) + 1), None)
    return tuple(items)


def many_slices(x):
    rng = np.random.default_rng(0)
    subscripts = [random_subscript(rng, X.array.shape) for _ in range(60)]
    return [x[subscript] for subscript in subscripts if X.array[subscript].size]


@each({"fixed": case(X, function=many_slices), "open": case(OPEN, function=many_slices)})
def test_random_subscripts(row, target):
    assert_same_results(tf_graph(called, row), target)
