"""`tensorferry quantize` on the sample model, as users call it."""

import json

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import tensorferry
from tests.support.cases import case, noise
from tests.support.command import MODELS, command
from tests.support.tflite import lite_graph, run_lite

FLOATS, SAMPLES = MODELS / "digits_float.tflite", MODELS / "digits_samples.npz"
IMAGES = np.load(SAMPLES)["image"]
CALLS = [[image[None]] for image in IMAGES[200:]]
WANTED = np.array(run_lite(FLOATS.read_bytes(), CALLS))


def quick(model=FLOATS, output=None, data=IMAGES[:60], **options):
    return tensorferry.quantize(model, output, data=data, to=None if output else "tflite", verify=False, **options)


def test_a_saved_model_becomes_a_checked_file_for_an_npu(tmp_path):
    flags = "--for", "ethos-u55", "--integer-io", "--json"
    found = json.loads(
        command("quantize", MODELS / "digits", "--data", SAMPLES, "-o", tmp_path / "m.tosa", *flags).stdout
    )
    assert (found["samples"], found["samples_apart"]) == (250, 50)
    assert found["float_check"]["status"] == found["conversion"]["check"]["status"] == "passed"
    assert found["outputs"][0]["agreement"] > 0.95
    (port,) = found["conversion"]["inputs"]
    assert (port["name"], port["element"][:3], port["scale"] > 0) == ("image", "int", True)


def test_int16_in_tosa_is_exact(tmp_path):
    result = tensorferry.quantize(FLOATS, tmp_path / "m.mlir", data=IMAGES[:30], activations="int16", integer_io=True)
    assert result.conversion.check.outputs[0].gap.error == 0
    assert not any("one step" in note for note in result.conversion.notes)


@pytest.mark.parametrize("width", [None, "int16"])
def test_onnx_has_pairs_and_a_float_interface(tmp_path, width):
    result = tensorferry.quantize(FLOATS, tmp_path / "m.onnx", data=IMAGES[:100], activations=width)
    assert result.exit_code == 0
    assert result.conversion.target_ops.keys() >= {"QuantizeLinear", "Sigmoid", "Softmax"}
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    (got,) = session.run(None, {session.get_inputs()[0].name: IMAGES[200:]})
    assert np.abs(got - WANTED[:, 0, 0]).mean() < 1 / 256


@pytest.mark.parametrize("width", ["int8", "int16"])
def test_a_width_can_be_forced(width):
    result = quick(activations=width, integer_io=True)
    assert {each.width for each in result.layers} == {each.element for each in result.conversion.inputs} == {width}
    assert "QUANTIZE" not in result.conversion.target_ops


def test_the_seed_decides_the_file():
    first, again, other = (quick(seed=seed).conversion.data for seed in (1, 1, 2))
    assert first == again != other
    assert np.abs(np.array(run_lite(first, CALLS)) - WANTED).mean() < 1 / 256


def test_images_are_samples(tmp_path):
    for at, image in enumerate(IMAGES[:12]):
        Image.fromarray(np.uint8(255 * image[..., 0])).save(tmp_path / f"{at}.png")
    assert quick(data=tmp_path, pixels="0,1").samples == 10


def test_a_result_below_the_floor_is_explained_and_not_written(tmp_path):
    def lose_the_small_part(graph, x):
        return graph.op("SUB", graph.op("ADD", x, np.float32([300, 0])), np.float32([300, 0]))

    (model := tmp_path / "<b>.tflite").write_bytes(lite_graph(lose_the_small_part, case(noise(1, 2))).data)
    np.save(data := tmp_path / "x.npy", noise(60, 2).array)
    (output := tmp_path / "m.tflite").write_text("older")
    start = "quantize", model, "--data", data, "-o", output
    printed = command(*start, "--activations", "int8", "--report", tmp_path / "r.html", code=1).stdout
    assert "below the floor of 80%" in printed and "int8 result of ADD" in printed and "leave out" in printed
    assert output.read_text() == "older"
    page = (tmp_path / "r.html").read_text()
    assert "<circle" in page and "<td>int8</td>" in page and "<b>" not in page
    command(*start, "--activations", "int8", "--floor", "0")
    assert "int16" in command(*start).stdout


def test_what_has_no_integer_kernel_is_named():
    model = lite_graph(lambda graph, x: graph.op("FLOOR", graph.op("SIN", x)), case(noise(1, 2)))
    with pytest.raises(tensorferry.CannotConvert) as caught:
        quick(model.data, data=noise(9, 2).array)
    assert [each.op for each in caught.value.blockers] == ["SIN", "FLOOR"]


def test_an_npu_needs_integer_ends():
    with pytest.raises(tensorferry.CannotConvert, match="add --integer-io"):
        quick(npu="ethos-u55")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("data", [0 * IMAGES[:6], IMAGES[[0] * 6], IMAGES[:6] * 1e-25, IMAGES[:6] * 1e9], ids=range(4))
def test_samples_that_tell_little_still_give_a_file(data):
    assert np.isfinite(run_lite(quick(data=data, floor=0).conversion.data, CALLS[:2])).all()


BAD = {
    "no data": ({"data": None}, "needs real samples"),
    "one sample": ({"data": IMAGES[:1]}, "holds one sample"),
    "NaN": ({"data": IMAGES[:9] * np.nan}, "NaN"),
    "NaN in a sample that is kept apart": ({"data": IMAGES[:2] * np.float32([1, np.nan]).reshape(2, 1, 1, 1)}, "NaN"),
    "huge": ({"data": IMAGES[:9] * 1e30}, "past 1e"),
    "other shape": ({"data": IMAGES[:9, :7]}, "8,8,1"),
    "integers already": ({"model": MODELS / "digits_int8.tflite"}, "quantized already"),
    "width": ({"activations": "int4"}, "int8"),
    "floor": ({"floor": 101}, "percentage"),
}


@pytest.mark.parametrize(("options", "words"), BAD.values(), ids=BAD)
def test_bad_input_is_refused(options, words):
    with pytest.raises(tensorferry.BadInput, match=words):
        quick(**options)


def test_disable_also_reaches_the_last_step(tmp_path):
    quick(MODELS / "digits", tmp_path / "m.mlir", disable=["TFLSoftmax"])
    assert '"tfl.SOFTMAX"' in (tmp_path / "m.mlir").read_text()
