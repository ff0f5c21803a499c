import pytest


@pytest.fixture(params=["core", "tosa", "onnx"])
def target(request):
    """A TensorFlow graph that is written as a graph keeps its control flow, so it has nothing to show here."""
    return request.param


@pytest.fixture(params=[1, 2], ids=["dataflow", "functions"])
def generation(request):
    return request.param
