import pytest

from tensorferry import convert
from tensorferry.errors import CannotConvert
from tests.support.cases import assert_same_results, case, each, float32, int32, noise
from tests.support.tflite import lite_graph, quantized, typed


@pytest.fixture(params=["core", "tosa", "onnx", "graphdef"])
def target(request):
    return request.param


def branches(like):
    def build(graph, condition, x):
        then = graph.function(lambda inner, y: inner.op("ADD", y, y), like)
        otherwise = graph.function(lambda inner, y: inner.op("MUL", y, y), like)
        results = x.type._replace(shape=None)
        return graph.op("IF", condition, x, results=results, then_subgraph_index=then, else_subgraph_index=otherwise)

    return build


def three_ways(graph, index, x):
    ways = [graph.function(lambda inner, y, kind=kind: inner.op(kind, y), FLOATS) for kind in ("NEG", "EXP", "TANH")]
    return graph.op("STABLEHLO_CASE", index, x, results=x.type, branch_subgraph_indices=ways)


def loop(like):
    def build(graph, count, x):
        test = graph.function(lambda inner, n, y: inner.op("GREATER", n, int32(0), results="bool"), int32(0), like)
        step = graph.function(lambda inner, n, y: [inner.op("SUB", n, int32(1)), inner.op("ADD", y, y)], int32(0), like)
        results = [count.type, x.type]
        return graph.op("WHILE", count, x, results=results, cond_subgraph_index=test, body_subgraph_index=step)[1]

    return build


def handle(graph, name):
    return graph.op("VAR_HANDLE", results=typed("resource", shape=()), container="", shared_name=name)


def accumulator(graph, x):
    def initialize(inner):
        for name, start in (("total", [1, 2, 3]), ("gain", [2, 0.5, -1])):
            inner.op("ASSIGN_VARIABLE", handle(inner, name), float32(start), results=[])
        return []

    graph.op("CALL_ONCE", results=[], init_subgraph_index=graph.function(initialize))
    total, gain = (graph.op("READ_VARIABLE", handle(graph, name), results=x.type) for name in ("total", "gain"))
    graph.op("ASSIGN_VARIABLE", handle(graph, "total"), graph.op("ADD", total, x), results=[])
    return graph.op("MUL", total, gain)


def composite(graph, x):
    inner = graph.function(lambda inner, y: inner.op("MUL", y, inner.op("LOGISTIC", y)), FLOATS)
    return graph.op(
        "STABLEHLO_COMPOSITE", x, name="my.swish", decomposition_subgraph_index=inner, composite_attributes=[0]
    )


FLOATS, BYTES = noise(3), quantized(noise(3, dtype="uint8", low=110, high=140), 0.1, 128)
MODELS = {
    "if, true": (branches(FLOATS), case(True, FLOATS)),
    "if, false": (branches(FLOATS), case(False, FLOATS)),
    "if, quantized": (branches(BYTES), case(False, BYTES)),
    "case": (three_ways, case(1, FLOATS)),
    "case, out of range": (three_ways, case(-1, FLOATS)),
    "while": (loop(FLOATS), case(3, FLOATS)),
    "while, quantized": (loop(BYTES), case(2, BYTES)),
    "composite": (composite, case(FLOATS)),
    "variables": (accumulator, case(FLOATS)),
}


@each(MODELS)
def test_control_flow(row, target):
    assert_same_results(lite_graph(*row, calls=3), target)


def test_an_initializer_that_is_blocked_gives_its_own_reason():
    with pytest.raises(CannotConvert) as refusal:
        convert(lite_graph(accumulator, case(FLOATS)).data, to="tosa", disable=["TFLAssignVariable"], verify=False)
    assert "not a constant" not in str(refusal.value)
