import numpy as np
from ai_edge_litert.interpreter import OpResolverType

from tests.support.cases import assert_same_results, case, const, each, float32, int32, int64, noise, tf_model
from tests.support.op_tables import each_op
from tests.support.tflite import lite_model, run_lite

RANGE = float32([-100, -20, -6.5, -3, -1, -0.02, -1e-6, 0, 1e-6, 0.02, 0.5, 1, 3, 6, 6.5, 20, 100])
PLAIN = {"all sizes": case(RANGE)}
SOFTMAX = {
    "huge logits": case(float32([[1000, 999, -1000], [-1e4, -1e4, -1e4]])),
    "rank 3, open": case(noise(2, 3, 4, open=[0, 2])),
    "rank 1": case(noise(5)),
}
TENSORFLOW = {
    "Relu": PLAIN | {"int32": case(int32([-3, 0, 9])), "not finite": case(float32([np.inf, -np.inf]))},
    "Relu6": PLAIN | {"int32": case(int32([-3, 0, 9]))},
    "LeakyRelu": PLAIN | {"slope above one": case(RANGE, alpha=2.5), "negative slope": case(RANGE, alpha=-0.5)},
    "Elu": PLAIN,
    "Selu": PLAIN,
    "Softplus": PLAIN,
    "Softsign": PLAIN,
    "Softmax": SOFTMAX | {"masked": case(float32([[0, -np.inf, 1]]))},
    "LogSoftmax": SOFTMAX,
    "SoftmaxCrossEntropyWithLogits": {
        "soft labels": case(noise(3, 4), noise(3, 4, low=0, high=1)),
        "one column of logits": case(noise(3, 1), noise(3, 4, low=0, high=1)),
        "a vector of logits": case(noise(4), noise(3, 4, low=0, high=1)),
        "one row of labels": case(noise(3, 4), noise(1, 4, low=0, high=1)),
    },
    "SparseSoftmaxCrossEntropyWithLogits": {
        "int32": case(noise(3, 4), int32([3, 0, 1])),
        "int64": case(noise(3, 4, open=[0]), int64([3, 0, 1])),
    },
    "LRN": {
        "AlexNet's": case(noise(1, 2, 2, 7), depth_radius=2, bias=2.0, alpha=0.1, beta=0.75),
        "radius past the channels": case(noise(1, 2, 2, 3)),
    },
    "L2Loss": {"matrix": case(noise(3, 4))},
}


@each_op(TENSORFLOW)
def test_tensorflow(op, row, target):
    assert_same_results(tf_model(op, row), target)


LITE = {
    **dict.fromkeys(["RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "ELU", "HARD_SWISH"], PLAIN),
    "LEAKY_RELU": {"slope above one": case(RANGE, alpha=2.5)},
    "PRELU": {
        "per channel": case(noise(1, 2, 3, 4), const(noise(1, 1, 4))),
        "an input": case(noise(3, 4), noise(3, 1)),
    },
    "GELU": {"exact": case(RANGE), "approximate": case(RANGE, approximate=True)},
    "SOFTMAX": {"beta": case(noise(2, 3, 4), beta=0.3), "huge logits": case(float32([[1000, 999, -1000]]), beta=1.0)},
    "LOG_SOFTMAX": SOFTMAX,
    "L2_NORMALIZATION": {"tiny rows": case(float32([[3, 4], [0, 0], [1e-7, 2e-7]]))},
}


@each_op(LITE)
def test_lite(op, row, target):
    assert_same_results(lite_model(op, row), target)


@each(
    {
        "AlexNet's": case(noise(1, 2, 2, 7), radius=2, bias=2.0, alpha=0.1, beta=0.75),
        "radius past the channels": case(noise(1, 2, 2, 3), radius=5, bias=1.0, alpha=1.0, beta=0.5),
    }
)
def test_local_response_is_that_of_the_default_kernel(row, target):
    model = lite_model("LOCAL_RESPONSE_NORMALIZATION", row)
    expected = run_lite(model.data, model.calls, OpResolverType.AUTO)
    assert_same_results(model._replace(expected=expected, kernels="AUTO"), target)
