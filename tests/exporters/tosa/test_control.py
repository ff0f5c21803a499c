import numpy as np
import pytest

from tensorferry import ops as core
from tensorferry.ir import Variable
from tensorferry.ir.types import i32, i64, type_of
from tests.support.core_graphs import assert_tosa_agrees, corners, sample


@pytest.mark.parametrize("flag", [False, True])
def test_nested_regions_get_what_they_capture(flag):
    def function(flag, x, y):
        weights = core.const(sample(3, 3))

        def step(at, total):
            (more,) = core.if_else(flag, lambda: [core.dense(total, weights)], lambda: [core.add(total, y)])
            return core.add(at, 1), core.add(more, core.gather(x, at, axis=0))

        count, total = core.while_loop([core.scalar(0, i64), x], lambda at, _: core.less(at, 2), step)
        return count, total, *core.if_else(flag, lambda: [x, weights], lambda: [core.neg(x), weights])

    assert_tosa_agrees(function, np.array(flag), sample(2, 3), sample(3))


def test_a_branch_that_captures_nothing():
    def function(flag):
        return core.if_else(flag, lambda: [core.scalar(1, i32)], lambda: [core.scalar(2, i32)])

    assert_tosa_agrees(function, np.array(True))


def test_a_loop_that_starts_from_state():
    variable = Variable(type_of(sample(2, 3)), sample(2, 3))

    def function(x):
        start = [core.scalar(0, i32), core.read_state("v", variable.type)]
        _, total = core.while_loop(
            start, lambda at, _: core.less(at, 3), lambda at, v: [core.add(at, 1), core.add(v, x)]
        )
        core.write_state("v", total)
        return total

    module = assert_tosa_agrees(function, sample(3), variables={"v": variable}, calls=2)
    (loop,) = module.walk("tosa.while_loop")
    assert not any(operand.defined_by("tosa.variable_read") for operand in loop.operands)  # IREE would crash


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "float16", "float32"])
def test_state_of_each_type(dtype):
    values = corners(dtype)
    variables = {"a b": Variable(type_of(values), values), "last": Variable(type_of(values[0]), np.asarray(values[-1]))}

    def function(x):
        old = [core.read_state(name, variable.type) for name, variable in variables.items()]
        core.write_state("a b", core.reverse(old[0], axes=(0,)))
        core.write_state("last", x)
        return old

    assert_tosa_agrees(function, np.asarray(values[1]), variables=variables, calls=3)
