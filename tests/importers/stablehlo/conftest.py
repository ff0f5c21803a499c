from functools import cache

import pytest

from tensorferry.schemas import stablehlo

_PRINTED_ONCE = cache(stablehlo.printed_module)


@pytest.fixture(autouse=True)
def read_each_module_once(monkeypatch):
    """Each row is converted for several targets, and each reading starts a process."""
    monkeypatch.setattr(stablehlo, "printed_module", _PRINTED_ONCE)


@pytest.fixture(params=["tosa", "onnx", "tflite", pytest.param("core", marks=pytest.mark.slow)])
def target(request):
    """A GraphDef keeps these ops as they are, so it would only be compiled again."""
    return request.param
