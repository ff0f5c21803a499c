import os

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the tests run side by side

pytest.register_assert_rewrite("tests.support")


@pytest.fixture(params=["core", "tosa", "onnx", "graphdef", "tflite"])
def target(request):
    """Where a model is taken and run. "core" stops at the core ops and evaluates them, to tell lowering from target."""
    return request.param
