"""The interface of a model, its control flow, and how it is written."""

import json
from contextlib import ExitStack

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi._pybind_state import get_all_opkernel_def

from tensorferry import ops as core
from tensorferry.errors import BadInput, CannotConvert
from tensorferry.ir import NAME, SourceTensor, Symbol, TensorType, Variable
from tensorferry.ir.types import c64, f16, f32, i32
from tensorferry.schemas.onnx import DATA_TYPES, IR_VERSIONS, SOURCES, data_type, message_classes
from tensorferry_exporters.onnx.kernels import KERNELS
from tensorferry_exporters.onnx.writer import write_onnx
from tests.support.core_graphs import core_module, sample
from tests.support.onnx_graphs import assert_onnx_agrees, legalized

ONE_BY_ONE = {"strides": (1, 1), "dilations": (1, 1), "padding": "same"}


def named(module, inputs, outputs):
    module.main.argument_attrs = [{NAME: name} for name in inputs]
    module.main.result_attrs = [{NAME: name} for name in outputs]
    return module


@pytest.fixture
def written(tmp_path):
    """Legalize and write a module. It gives the path of a file that the checker accepts."""

    def write(module, limit=1 << 30, **options):
        with ExitStack() as files:

            def create(name):
                return files.enter_context(open(tmp_path / name, "wb"))

            write_onnx(
                legalized(module, **options), create("m.onnx"), lambda: ("m.data", create("m.data")), limit=limit
            )
        onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
        return tmp_path / "m.onnx"

    return write


def test_the_messages_are_those_of_the_installed_package():
    """If this fails, run tools/generate_onnx_schema.py."""
    assert (
        message_classes()["ModelProto"].DESCRIPTOR.file.serialized_pb == onnx.ModelProto.DESCRIPTOR.file.serialized_pb
    )


def test_the_tables_agree_with_the_installed_package():
    for name, number in DATA_TYPES.items():
        assert onnx.helper.tensor_dtype_to_np_dtype(number).name == name.replace("string", "object")
    for opset, version in IR_VERSIONS.items():
        assert onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)]) == version


def test_the_runtime_has_each_listed_kernel():
    registered = {}
    for kernel in get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider" and not kernel.domain and kernel.version_range[1] >= 21:
            registered.setdefault(kernel.op_name, set()).update(*kernel.type_constraints.values())
    for kind, kernel in KERNELS.items():
        if not onnx.defs.get_schema(kind).has_function:  # which the runtime can expand instead
            listed = {onnx.TensorProto.DataType.Name(data_type(each)) for each in kernel.elements if each is not f16}
            assert {f"tensor({name.lower()})" for name in listed} <= registered[kind], kind


@pytest.mark.parametrize("opset", IR_VERSIONS)
def test_each_opset_runs(opset):
    def function(x):
        y = core.conv(x, core.const(sample(2, 3, 3, 3)), **ONE_BY_ONE)
        return core.reduce_max(core.hard_swish(y), axes=(1,))

    assert_onnx_agrees(function, sample(1, 4, 4, 3), opset=opset, atol=1e-5)


def test_an_opset_out_of_range():
    with pytest.raises(BadInput, match="--opset must be from 17 to"):
        legalized(core_module(core.exp, sample(1)), opset=13)


def test_outputs_keep_their_names_whatever_they_are(written):
    def function(x, unused):
        y = core.exp(x)
        y.source = SourceTensor("y")
        return [x, x, core.const(sample(2)), y, y, core.neg(x)]

    module = named(core_module(function, sample(2), sample(1)), ["x", "u"], ["x", "same", "c", "a", "b", "u"])
    session = onnxruntime.InferenceSession(written(module))
    assert [each.name for each in session.get_inputs()] == ["x", "u"]
    assert [each.name for each in session.get_outputs()] == ["x", "same", "c", "a", "b", "u_1"]
    assert "the output 'u' gets a number" in legalized(module).notes[0]
    x = np.float32([0, 1])
    np.testing.assert_allclose(
        session.run(None, {"x": x, "u": x[:1]}), [x, x, sample(2), np.exp(x), np.exp(x), -x], 1e-6
    )


def test_open_sizes_are_named(written):
    module = core_module(lambda x: core.concat(x, x, axis=1), TensorType(f32, (Symbol(), Symbol(), 3)))
    session = onnxruntime.InferenceSession(written(named(module, ["x"], ["y"])))
    assert session.get_inputs()[0].shape == ["x_size0", "x_size1", 3]
    assert session.get_outputs()[0].shape == ["x_size0", "y_size1", 3]


@pytest.mark.parametrize(
    ("type", "words"),
    [
        (TensorType(f32, None), r"1 reason\n  input 'x'.* needs its rank.*\n.*--input 'x="),
        (TensorType(c64, (2,)), "no complex64"),
    ],
)
def test_an_input_that_cannot_be_declared(type, words):
    with pytest.raises(CannotConvert, match=words):
        legalized(named(core_module(core.neg, type), ["x"], ["y"]))


def image_model():
    def function(x):
        y = core.conv(x, core.const(sample(20, 3, 3, 3)), **ONE_BY_ONE)
        y.source = SourceTensor("conv")
        return core.relu(y)

    return named(core_module(function, sample(1, 4, 5, 3)), ["x"], ["y"])


def run(path, *arrays):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {each.name: array for each, array in zip(session.get_inputs(), arrays, strict=True)})[0]


def test_channels_first(written):
    x = sample(1, 4, 5, 3)
    expected = run(written(image_model()), x)
    path = written(image_model(), channels_first=["x:0", "y"])
    assert [node.op_type for node in onnx.load(path).graph.node] == ["Conv", "Relu"]
    np.testing.assert_allclose(run(path, x.transpose(0, 3, 1, 2)), expected.transpose(0, 3, 1, 2), atol=1e-5)


def test_channels_first_needs_an_image_that_is_there():
    with pytest.raises(BadInput, match="no input or output named 'z'"):
        legalized(image_model(), channels_first=["z"])
    with pytest.raises(BadInput, match=r"needs an image, but 'input_0' is \[2\]"):
        legalized(core_module(core.exp, sample(2)), channels_first=["input_0"])


def test_inner_values_say_which_source_tensor_they_hold(written):
    metadata = {entry.key: entry.value for entry in onnx.load(written(image_model())).metadata_props}
    assert json.loads(metadata[SOURCES]) == {"conv": ["conv", 0, [0, 2, 3, 1]]}


def test_weights_move_out_of_a_file_that_would_be_too_large(written):
    x = sample(1, 4, 5, 3)
    expected = run(path := written(image_model()), x)
    assert not path.with_name("m.data").exists()
    assert written(image_model(), limit=path.stat().st_size - 1).stat().st_size < 1000
    np.testing.assert_array_equal(run(path, x), expected)


def test_a_large_constant_that_repeats_itself_takes_no_room(written):
    def function(x):
        return core.add(
            core.add(x, core.const(np.full((500, 100), 2, "f"))), core.broadcast_to(core.const(x_row), [500, 100])
        )

    x_row = sample(100)
    path = written(core_module(function, sample(1)))
    assert path.stat().st_size < 2000
    np.testing.assert_array_equal(run(path, np.float32([0])), np.broadcast_to(2 + x_row, (500, 100)))


def test_state_is_carried_between_calls():
    def function(x):
        total, count = core.read_state("total", x.type), core.read_state("count", variables["count"].type)
        result = core.add(total, core.cast(count, to=f32))
        core.write_state("count", core.add(count, 1))
        core.write_state("total", core.add(core.transpose(total, order=(1, 0)), x))
        return result

    variables = {
        "total": Variable(TensorType(f32, (20, 20)), sample(20, 20, seed=1)),
        "count": Variable(TensorType(i32, ()), np.array(5, np.int32)),
    }
    assert_onnx_agrees(function, sample(20, 20), variables=variables, calls=3)


@pytest.mark.parametrize("rounds", [0, 1, 4])
def test_a_loop_that_grows_and_branches(rounds):
    def function(x, limit):
        turned, weights = core.transpose(x, order=(1, 0)), core.const(sample(20, 20) / 8)

        def step(count, rows, last):
            even = core.equal(core.floor_mod(count, 2), 0)
            row, same = core.if_else(
                even, lambda: [core.dense(last, weights), turned], lambda: [turned, core.const(sample(1, 20))]
            )
            return [core.add(count, 1), core.concat(rows, row, axis=0), core.add(row, same)]

        return core.while_loop([core.scalar(0, i32), turned, turned], lambda count, *_: core.less(count, limit), step)

    assert_onnx_agrees(function, sample(20, 1), np.array(rounds, np.int32), atol=1e-5)
