import numpy as np
import pytest
import tensorflow as tf

from tensorferry.errors import CannotConvert
from tests.support.cases import Model, assert_same_results, each, int32, noise, operand
from tests.support.control import saved_model
from tests.support.reading import building, save_v1, v1
from tests.support.targets import converted, session_on

START = noise(4, 2, seed=1).array


def reads_around_a_write(v, x):
    before = v.read_value()
    v.assign_add(x)
    return before, v.read_value()


def written_in_a_branch(v, x):
    tf.cond(x[0, 0] > 0, lambda: v.assign(v * x), lambda: v.assign_sub(x))
    return v + 1


def written_in_a_loop(v, x):
    def step(i, total):
        tf.cond(i > 0, lambda: v.assign_add(x), v.read_value)
        return i + 1, total + v

    return tf.while_loop(lambda i, _: i < 3, step, [0, x])[1]


def written_in_a_call(v, x):
    tf.function(lambda: v.assign(v * 0.5 + x))()
    return v.sparse_read([3, 0]), v.gather_nd([[1, 1]])


def scatters(v, x):
    for method in (v.scatter_add, v.scatter_sub, v.scatter_mul, v.scatter_max, v.scatter_min):
        method(tf.IndexedSlices(x[:3], int32([2, 0, 2])))
        x = x[::-1]
    v.scatter_update(tf.IndexedSlices(x[:1], int32([1])))
    v.scatter_nd_add([[3, 1], [0, 0]], x[0])
    v[1::2, 0].assign(x[1])
    return v.read_value()


UPDATES = {
    function.__name__: function
    for function in (reads_around_a_write, written_in_a_branch, written_in_a_loop, written_in_a_call, scatters)
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    models = {}

    def save(function):
        if function not in models:
            owner = tf.Module()
            owner.v = tf.Variable(START)
            folder = tmp_path_factory.mktemp("state")
            models[function] = saved_model(folder, owner, lambda x: function(owner.v, x), [noise(4, 2)], calls=4)
        return models[function]

    return save


@each(UPDATES)
def test_resource_variables(row, saved, target):
    assert_same_results(saved(row), target)


def only_written(v, x):
    return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, (v.assign_add(y), y * x)[1]), [0, x])[1]


def written_in_dead_code(v, x):
    tf.cond(tf.size(x) + tf.constant(0) > tf.reduce_sum(tf.range(100)), lambda: v.assign(x), v.read_value)
    return x + v


@pytest.mark.parametrize("function", [only_written, written_in_dead_code])
def test_state_that_changes_no_output_is_dropped(function, saved):
    assert_same_results(saved(function), "core")
    assert not converted(saved(function).data, "core").variables


def test_an_unknown_update_is_never_left_out(saved):
    def trained(v, x):
        tf.raw_ops.ResourceApplyGradientDescent(var=v.handle, alpha=0.1, delta=x)
        return v.read_value()

    with pytest.raises(CannotConvert, match="ResourceApplyGradientDescent"):
        converted(saved(trained).data, "core")


def test_a_variable_that_changes_its_shape_is_refused(tmp_path):
    owner = tf.Module()
    owner.v = tf.Variable(START, shape=[None, 2])
    model = saved_model(tmp_path, owner, lambda x: owner.v.assign(tf.concat([owner.v, x], 0)), [operand(START)])
    with pytest.raises(CannotConvert, match=r"changes the shape of a variable from \[4,2\] to \[8,2\]"):
        converted(model.data, "core")


def test_reference_variables(tmp_path, target):
    """The variable's `read` node is made before the update, but shares its memory."""
    with building() as graph:
        x = v1.placeholder(np.float32, [4, 2], "x")
        v = v1.Variable(START, use_resource=False)
        before = v * x
        with tf.control_dependencies([before]):
            updated = v1.scatter_add(v1.assign_add(v, x), [1], x[:1])
        with tf.control_dependencies([updated]):
            updated = v[2:, 1].assign(x[0])
        with tf.control_dependencies([updated]):
            y = before + v * 2
        initializer = v1.global_variables_initializer()
    save_v1(graph, tmp_path / "model", {"serving_default": ({"x": x}, {"y": y})})
    calls = [[noise(4, 2, seed=seed).array] for seed in range(3)]
    with session_on(graph) as session:
        session.run(initializer)
        expected = [session.run([y], {x: array}) for (array,) in calls]
    assert_same_results(Model(tmp_path / "model", calls, expected), target)
