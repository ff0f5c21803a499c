"""Each kind of op at each width, with ranges from the very inputs that it is then run on."""

import io

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tensorferry import pipeline
from tensorferry.ir.types import i16
from tensorferry.quantizer import kinds
from tensorferry.quantizer.integers import Plan, to_integers
from tensorferry.quantizer.steps import Range
from tensorferry.schemas.tflite import LiteTensors
from tensorferry_exporters.tflite.writer import write_tflite
from tests.support.cases import case, const, float32, noise
from tests.support.integer_kinds import IMAGE, ROWS
from tests.support.tflite import lite_graph, lite_model, run_lite


def seen_ranges(model, module):
    interpreter = Interpreter(
        model_content=model.data,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), model.calls[0]):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    values = [*module.main.body.arguments, *(result for op in module.main.body for result in op.results)]
    places = module.attached(LiteTensors).places
    return {
        value: Range.of(interpreter.get_tensor(places[value.source.name][1]))
        for value in filter(kinds.is_activation, values)
    }


def quantized(model, is_wide):
    module = pipeline.read(model.data)
    wide = {op for op in module.main.body if is_wide(op)}
    left = to_integers(module, Plan(seen_ranges(model, module), wide=wide))
    write_tflite(module, file := io.BytesIO())
    return module, file.getvalue(), left


def assert_near(model, data, share):
    for kernels in OpResolverType.BUILTIN_REF, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES:
        for got, wanted in zip(run_lite(data, model.calls, kernels)[0], model.expected[0], strict=True):
            assert got.dtype == wanted.dtype
            np.testing.assert_allclose(got * 1.0, wanted * 1.0, rtol=0, atol=share * np.abs(wanted * 1.0).max())


@pytest.mark.parametrize("is_wide", [False, True], ids=["int8", "int16"])
@pytest.mark.parametrize("kind", ROWS)
def test_each_op_stays_near_its_floats(kind, is_wide):
    model = lite_model(kind, ROWS[kind])
    module, data, left = quantized(model, lambda op: is_wide)
    assert not left
    assert {op.kind for op in module.main.body if kinds.touches_floats(op)} <= {"QUANTIZE", "DEQUANTIZE", "CAST"}
    is_fine = is_wide and kind not in kinds.ONLY_INT8 and kind not in kinds.LAYERS
    assert_near(model, data, 0.001 if is_fine else 0.04)
    pipeline.to_core(module)
    assert not list(module.walk("core.blocked"))


def test_the_table_has_every_kind_that_has_a_kernel():
    assert ROWS.keys() >= kinds.KEEP_STEPS | kinds.ONLY_INT8 | kinds.LAYERS.keys()


def test_widths_meet_through_one_conversion_each():
    def build(graph, x):
        total = graph.op("ADD", graph.op("TANH", x), graph.op("ABS", x))
        return graph.op("MUL", total, total)

    model = lite_graph(build, case(IMAGE))
    module, data, _ = quantized(model, lambda op: op.kind in ("ABS", "ADD"))
    (entry,) = module.main.body.arguments[0].users
    assert entry.result.element is i16
    assert len(list(module.walk("tfl.QUANTIZE"))) == 4  # the input, and to TANH, from it, and to MUL
    assert_near(model, data, 0.02)


def test_a_channel_with_no_weights_keeps_its_bias():
    weights = float32([[1, -1], [1e-12, 0], [0, 0]])
    model = lite_model("FULLY_CONNECTED", case(noise(4, 2), const(weights), const(float32([0, 3, -2]))))
    for is_wide in False, True:
        assert_near(model, quantized(model, lambda op: is_wide)[1], 0.02)  # noqa: B023


def test_an_op_with_no_kernel_stays_float_and_is_named():
    model = lite_graph(lambda graph, x: graph.op("ABS", graph.op("SIN", graph.op("TANH", x))), case(IMAGE))
    _, data, (blocker,) = quantized(model, lambda op: False)
    assert (blocker.op, blocker.reason) == ("SIN", "LiteRT has no integer kernel for it")
    assert_near(model, data, 0.03)
