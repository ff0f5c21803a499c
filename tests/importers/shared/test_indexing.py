from tests.support.cases import assert_same_results, boolean, case, const, int16, int32, int64, noise, uint8
from tests.support.tables import each_op

X = noise(2, 3, 4, open=[0, 2])
REPEATED = int32([[1, 2], [0, 0], [1, 2]])

GATHERS = {
    "Gather GATHER": {"scalar index": case(X, 1), "bool": case(boolean([1, 0, 0]), int64([[2, 0]]))},
    "GatherV2": {
        "last axis": case(X, int16([[3, 0]]), const(-1)),
        "batch and inner axis": case(X, int32([[3, 0], [1, 1]]), const(2), batch_dims=1),
        "negative batch": case(X, int32([[[3], [0], [1]], [[2], [2], [0]]]), const(2), batch_dims=-1),
    },
    "GATHER": {"batch and inner axis": case(X, int32([[3, 0], [1, 1]]), axis=-1, batch_dims=-1)},
    "EMBEDDING_LOOKUP": {"rows": case(int32([2, 0, 2]), const(noise(3, 2, 2)), results="float32")},
    "GatherNd GATHER_ND": {"slices": case(X, REPEATED), "one entry": case(X, int64([1, 2, 3]))},
    "GatherNd": {"no coordinates": case(noise(3), const(int32([[], []])))},
    "OneHot ONE_HOT": {
        "out of range": case(int32([[0, -1], [2, 3]]), const(3), const(5.0), const(-1.0), axis=-1),
        "first axis": case(noise(4, dtype="int64", low=0, high=2, open=[0]), const(3), 7, 2, axis=0),
    },
    "OneHot": {"bytes past 127": case(uint8([200, 1]), const(201), const(True), const(False))},
    "ReverseSequence REVERSE_SEQUENCE": {
        "batch first": case(X, int32([4, 2]), seq_dim=2, batch_dim=0),
        "time first": case(X, int64([0, 2, 1]), seq_dim=0, batch_dim=1),
    },
}


@each_op(GATHERS)
def test_gathers(model, target):
    assert_same_results(model(), target)


SCATTERS = {
    "ScatterNd SCATTER_ND": {
        "repeats add up": case(REPEATED, noise(3, 2), const([2, 3, 2])),
        "bool": case(REPEATED, boolean([1, 1, 0]), const([2, 3])),
    },
    "TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin ScatterNdNonAliasingAdd": {
        "repeats": case(X, REPEATED, noise(3, 4))
    },
    "TensorScatterUpdate": {"a matrix of indices": case(noise(5, dtype="int32"), int64([[[4], [0]]]), int32([[7, 8]]))},
    "SparseToDense": {
        "matrix": case(int32([[0, 1], [1, 2]]), const([2, 3]), noise(2), 9.0),
        "vector of one value": case(int64([1, 3]), const(int64([5])), 7, const(0)),
        "scalar": case(2, const([4]), 1.0, const(0.0)),
    },
    "SPARSE_TO_DENSE": {"matrix": case(int32([[0, 1], [1, 2]]), const([2, 3]), noise(2), 9.0, results="float32")},
    "DynamicStitch ParallelDynamicStitch": {
        "ranks differ": case([const(2), const([[0, 3], [4, 1]])], [noise(2), noise(2, 2, 2)])
    },
    "DynamicStitch": {"the later one wins": case([const([0, 1]), const([1])], [noise(2), noise(1)])},
}


@each_op(SCATTERS)
def test_scatters(model, target):
    assert_same_results(model(), target)
