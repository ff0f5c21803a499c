import numpy as np
import pytest

from tensorferry import ops as core
from tensorferry.errors import BadInput
from tensorferry.ir import Block, Builder, Symbol, TensorType
from tensorferry.ir.parser import parse_module
from tensorferry.ir.types import f32, f64, i8, i32, string
from tensorferry.passes.dead_code import is_pure
from tensorferry.rewrite import builders, constraints
from tensorferry.rewrite.driver import apply_patterns
from tensorferry.rewrite.patterns import Capture, Match, Pattern
from tensorferry.toolkit import Toolkit
from tests.support.ir_text import kinds

X = Capture("x")


def negations(count):
    body = "".join(f'%{at + 1} = "core.neg"(%{at}) : (tensor<f32>) -> tensor<f32>\n' for at in range(count))
    return parse_module(f"func.func @main(%0: tensor<f32>) -> tensor<f32> {{ {body} return %{count} : tensor<f32> }}")


def cancel(root, x):
    return x


CANCEL = Pattern([Match(core.neg, Match(core.neg, X))], cancel, None)


def test_patterns_run_until_none_matches_and_dead_ops_go():
    module = negations(2001)
    assert apply_patterns(module, [CANCEL], is_pure) == {"cancel": 1000}
    assert kinds(module) == ["neg"]


def test_a_disabled_pattern_does_not_run():
    module = negations(2)
    module.attach(Toolkit(disabled={"cancel"}))
    apply_patterns(module, [CANCEL], is_pure)
    assert kinds(module) == ["neg", "neg"]


def test_a_pattern_that_matches_its_own_result_is_stopped():
    def again(root, x):
        return core.neg(x)

    with pytest.raises(BadInput, match="again keeps rewriting"):
        apply_patterns(negations(1), [Pattern([Match(core.neg, X)], again, None)], is_pure)


@pytest.fixture
def block():
    block = Block([TensorType(f32, (Symbol(), 4)), TensorType(i8, (2,))])
    with Builder(block):
        yield block


def test_a_capture_used_twice_is_one_tensor_in_either_order(block):
    x = block.arguments[0]
    first, second = core.split(x, axis=1, sizes=(2, 2))
    swish = Match(core.mul, Match(core.sigmoid, X), X, any_order=True)
    assert next(swish.matches(core.mul(first, core.sigmoid(first)), {})) == {"x": first}
    assert not any(swish.matches(core.mul(second, core.sigmoid(first)), {}))


def test_constraints_on_values(block):
    x, small = block.arguments
    two, word = builders.scalar_constant(2.0), builders.tf_constant(np.array(b"a", object), string)
    subjects = {"x": x, "small": small, "two": two, "ints": builders.vector_constant([2, 2]), "word": word}
    subjects["mixed"] = builders.vector_constant([2.0, 3.0, 2.0])
    core.neg(x), core.add(small, small)

    def meeting(constraint):
        return " ".join(name for name, value in subjects.items() if constraint(value))

    assert meeting(constraints.is_constant) == "two ints word mixed"
    assert meeting(constraints.is_dense_constant) == "two ints mixed"
    assert meeting(constraints.is_float_constant) == "two mixed"
    assert meeting(constraints.has_one_use) == "x"
    assert meeting(constraints.is_int8) == "small"
    assert meeting(constraints.is_int32) == "ints"
    assert meeting(constraints.is_float32) == "x two mixed"
    assert meeting(constraints.has_static_shape) == "small two ints word mixed"
    assert meeting(constraints.static_at(0)) == "small ints mixed"
    assert meeting(constraints.static_at(1, -1)) == "x"
    assert meeting(constraints.splat_equal(2)) == "two ints"
    assert meeting(lambda value: constraints.equal_splats(value, two)) == "two ints"


def test_constraints_on_ops_see_default_attributes(block):
    x = block.arguments[0]
    assert constraints.is_nhwc(builders.tf_op("BiasAdd", x, x))
    assert not constraints.is_nhwc(builders.tf_op("BiasAdd", x, x, data_format="NCHW"))
    assert constraints.attribute_false("transpose_a")(builders.tf_op("MatMul", x, x))
    assert not constraints.attribute_false("is_training")(builders.tf_op("FusedBatchNorm", x, x, x, x, x))
    devices = ["", "/cpu:0", "/job:cpu/device:GPU:0", "/job:w/task:1/device:CPU:*", "/device:XLA_CPU:0"]
    assert [constraints.on_cpu(builders.tf_op("Neg", x, device=each)) for each in devices] == [0, 1, 0, 1, 0]


def test_builders(block):
    x, small = block.arguments
    assert [builders.scalar_constant(each).type for each in (1.0, 1)] == [TensorType(f32, ()), TensorType(i32, ())]
    assert builders.vector_constant([1, 2], f64).type == TensorType(f64, (2,))
    assert builders.float32_type_of(small) == TensorType(f32, (2,))
    assert builders.string_attr(b"\xff").encode(errors="surrogateescape") == b"\xff"
    split = builders.tf_op("Split", builders.scalar_constant(1), x, num_split=2)
    copy = builders.cloned(split, device="/CPU:0")
    assert (len(copy.results), copy.operands, copy.attrs) == (2, split.operands, split.attrs | {"device": "/CPU:0"})
