"""What crosses the boundary of a TOSA file, and what is refused."""

import numpy as np
import pytest

from tensorferry import ops as core
from tensorferry.errors import CannotConvert
from tensorferry.ir import NAME, SourceTensor, Symbol, TensorType, build
from tensorferry.ir.printer import module_text
from tensorferry.ir.types import f32, f64, i32, i64, string
from tensorferry.ops.selection import nonzero
from tensorferry.schemas.tflite import STORED_SHAPE
from tensorferry.schemas.tosa import DTYPE
from tensorferry_exporters.tosa.interface import fix_open_inputs
from tests.support.core_graphs import assert_tosa_agrees, core_module, corners, legalized, sample


def reasons(module):
    with pytest.raises(CannotConvert) as caught:
        legalized(module)
    return [str(blocker) for blocker in caught.value.blockers]


def test_types_that_tosa_lacks_are_marked():
    module = legalized(core_module(lambda *xs: xs, sample(2, dtype="uint8"), sample(2, dtype="int64"), sample(2)))
    marks = [{DTYPE: "uint8"}, {DTYPE: "int64"}, {}]
    assert module.main.argument_attrs == module.main.result_attrs == marks
    assert module.notes == ["input 'input_1' is int64 and becomes int32: its values must lie within ±2147483647"]


def test_int64_that_provably_fits():
    def function(x, small, ids):
        position, wide = core.argmax(x, axis=1), core.cast(small, to=i64)
        return [
            core.add(core.mul(position, 1000), wide),
            core.floor_div(core.reduce_sum(wide, axes=(0,)), 7),
            core.floor_mod(ids, 7),
            core.floor_div(ids, -7),
            core.greater(ids, wide),
            core.cast(ids, to=f32),
            core.gather(x, core.add(ids, 2), axis=1),
            core.select(core.less(ids, 0), core.add(ids, 5), ids),
            core.cast(core.floor(core.clamp(x, low=-9, high=9)), to=i64),
        ]

    assert_tosa_agrees(function, sample(3, 5), sample(3, dtype="int16"), np.int64([-2, 0, 2]))


def test_the_low_bits_of_int64_are_right_where_it_does_not_fit():
    def function(x, y, real):
        a, b = core.cast(x, to=i64), core.cast(y, to=i64)
        wide = core.add(core.mul(a, b), a), core.sub(a, b), core.shift_left(a, core.bitwise_and(b, 63))
        return [core.cast(value, to=i32) for value in (*wide, core.cast(real, to=i64))]

    values = corners("int32")
    assert_tosa_agrees(function, values[:, None], values, np.float32([-1.5, 2**31, -3e9, 1e12, 1e17, 2**32 + 512]))


def test_int64_from_a_float_may_be_clipped_and_compared():
    def function(x):
        wide = core.cast(x, to=i64)
        after = core.add(core.reshape(wide, (2, 4)), 1)
        clipped = core.maximum(core.minimum(after, 5), 0), core.clamp(core.sub(3, wide), low=-2, high=9)
        return [*clipped, core.less(after, 4), core.equal(core.select(core.less(x, 3), wide, core.scalar(7, i64)), 0)]

    assert_tosa_agrees(function, np.float32([-1.5, -0.5, 2.5, 3, 2**32, -(2**32), 2**31, -1e17]))


TOO_WIDE = {
    "a float clipped on one side": lambda x: core.maximum(core.cast(core.exp(core.cast(x, to=f32)), to=i64), 0),
    "returned": lambda x: core.mul(x, x),
    "compared": lambda x: core.greater(core.add(x, x), 0),
    "divided": lambda x: core.cast(core.div(core.mul(x, 3), 5), to=i32),
    "made a float": lambda x: core.cast(core.mul(x, 3), to=f32),
    "a large constant": lambda x: core.equal(x, 1 << 40),
    "from a float": lambda x: core.cast(core.cast(x, to=f32), to=i64),
    "grown in a loop": lambda x: core.while_loop(
        [core.scalar(0, i32), x], lambda at, _: core.less(at, 9), lambda at, x: [core.add(at, 1), core.mul(x, 2)]
    )[1],
}


@pytest.mark.parametrize("function", TOO_WIDE.values(), ids=TOO_WIDE)
def test_int64_that_may_not_fit_is_refused(function):
    (reason,) = reasons(core_module(function, sample(3, dtype="int64")))
    assert "no 64-bit integers" in reason


def test_open_inputs_are_fixed():
    module = core_module(lambda *xs: xs, TensorType(f32, (Symbol(), 3)), TensorType(f32, (Symbol(), Symbol())))
    module.main.argument_attrs[1][STORED_SHAPE] = (2, 5)
    fix_open_inputs(module)
    assert [argument.shape for argument in module.main.body.arguments] == [(1, 3), (2, 5)]
    assert module.notes[0] == "input 'input_0' [?,3] is fixed at [1,3]; --input sets other sizes"


def test_all_reasons_are_listed_without_echoes():
    def function(image, unread, x):
        return (
            core.add(image, core.full(core.shape_of(image), 1, f32)),
            core.exp(core.cast(x, to=f64)),
            core.narrow(x, 0, 0, 0),
        )

    module = core_module(function, TensorType(f32, (1, Symbol(), Symbol(), 3)), TensorType(string, ()), sample(2))
    module.main.argument_attrs[0][NAME] = "image"
    assert [reason.split("\n  ") for reason in reasons(module)] == [
        ["input 'image': its sizes on axes 1 and 2 of [1,?,?,3] are open", "add --input 'image=[1,SIZE,SIZE,3]'"],
        ["input 'input_1': TOSA has no string values", "start the model after it with --input"],
        ["Node 'node': TOSA has no float64 values", "end the model before it with --output"],
        ["output 'output_2': it has no entries, and TOSA has no empty tensors", "choose other outputs with --output"],
    ]


def test_a_size_that_depends_on_the_data_is_refused():
    (reason,) = reasons(
        core_module(lambda count: core.neg(core.iota(core.maximum(core.square(count), 1))), np.int64([3]))
    )
    assert "the size of its result depends on the data" in reason


def test_a_loop_that_grows_is_refused_for_that():
    def function(x, count):
        start = [core.cast(core.maximum(core.square(count), 1), to=i32), x]
        return core.while_loop(
            start, lambda at, _: core.less(at, 9), lambda at, x: [core.add(at, 1), core.concat(x, x, axis=0)]
        )

    assert "change size between rounds" in reasons(core_module(function, sample(2), sample(dtype="int64")))[-1]


def test_a_search_is_listed_beside_an_open_input():
    module = core_module(lambda x: core.neg(nonzero(core.greater(x, 0))), TensorType(f32, (1, Symbol())))
    assert [reason.split(":")[0] for reason in reasons(module)] == ["input 'input_0'", "Node 'node'"]


def test_disabled_ops_and_source_records_stay():
    def function(x):
        kept = build("tfl.HARD_SWISH", [x], [x.type]).result
        result = core.add(kept, kept)
        result.source = SourceTensor("sum")
        return result

    lines = module_text(legalized(core_module(function, sample(2, dtype="uint8")))).splitlines()
    assert '"tfl.HARD_SWISH"(%0) : (tensor<2xi8>) -> tensor<2xi8>' in lines[2]
    assert lines[-4].endswith('-> tensor<2xi8> loc("sum")')
