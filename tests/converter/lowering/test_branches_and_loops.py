import numpy as np
import pytest
import tensorflow as tf

from tensorferry.errors import CannotConvert
from tests.support.cases import assert_same_results, case, each, float32, int32, noise, tf_graph
from tests.support.control import flow_graph
from tests.support.reading import building
from tests.support.targets import converted


def both_ways(build):
    """Each row runs its condition on a true and on a false predicate."""
    return case(noise(2, 3), noise(2, 3), True, False, build=lambda x, y, p, q: [build(x, y, p, q), build(x, y, q, p)])


def count_to(n, step, *initial, **options):
    return tf.while_loop(lambda i, *_: i < n, lambda i, *values: [i + 1, *step(i, *values)], [0, *initial], **options)


def nested_conditions(x, y, p, q):
    return tf.cond(p, lambda: tf.cond(q, lambda: x, lambda: x * y), lambda: tf.cond(p, lambda: y, lambda: x - y))


def one_predicate_twice(x, y, p, q):
    first = tf.cond(p, lambda: x + 1, lambda: x * 2)
    return tf.cond(p, lambda: tf.tanh(first) + y, lambda: first - y)


def shared_work(x, y, p, q):
    def then():
        both = x * y
        return both + 1, both - 1, tf.constant(3.0)

    return tf.cond(p, then, lambda: (x, x, tf.constant(4.0)))


def loop_in_branch(x, y, p, q):
    return tf.cond(p, lambda: count_to(3, lambda i, z: [z * y], x)[1], lambda: y)


def branch_in_loop(x, y, p, q):
    def step(i, z):
        return [tf.cond(tf.equal(i % 2, 0), lambda: z + y, lambda: tf.cond(p, lambda: z * 2, lambda: x))]

    return count_to(4, step, x)


def guarded(x, y, p, q):
    with tf.control_dependencies([tf.debugging.Assert(p | q, [x, "a message"])]):
        return x + y


BRANCHES = {
    "plain": both_ways(lambda x, y, p, q: tf.cond(p, lambda: x + y, lambda: x * y)),
    "constants only": both_ways(lambda x, y, p, q: tf.cond(p, lambda: 1.0, lambda: 2.0)),
    "nested": both_ways(nested_conditions),
    "one predicate twice": both_ways(one_predicate_twice),
    "results share work": both_ways(shared_work),
    "loop in a branch": both_ways(loop_in_branch),
    "branch in a loop": both_ways(branch_in_loop),
    "assertion": both_ways(guarded),
    "constant predicate": both_ways(lambda x, y, p, q: tf.cond(tf.constant(False), lambda: x + y, lambda: x * y)),
    "computed constant": both_ways(lambda x, y, p, q: tf.cond(tf.size(x) > 2, lambda: x, lambda: tf.math.igamma(x, y))),
    "shapes differ": case(
        noise(4), False, build=lambda x, p: tf.cond(p, lambda: x, lambda: x[:2]), refused_by={"tosa": "size|shape"}
    ),
}


@each(BRANCHES)
def test_branches(row, generation, target):
    assert_same_results(flow_graph(row, generation), target)


def nested_loops(x, n):
    return count_to(n, lambda i, y: [count_to(i, lambda j, z: [z * 0.5 + x], y)[1]], x)


def body_reads_condition(x):
    seen = []

    def keep_going(y):
        seen.append(tf.reduce_sum(tf.abs(y)))
        return seen[0] < 100

    return tf.while_loop(keep_going, lambda y: [y * 2], [x])


def growing(x, n=3):
    return count_to(
        n, lambda i, y: [tf.concat([y, x], 0)], x, shape_invariants=[tf.TensorShape([]), tf.TensorShape([None, 3])]
    )


LOOPS = {
    "counted": case(noise(2, 3), build=lambda x: count_to(5, lambda i, y: [tf.tanh(y) + x], x)),
    "count is an input": case(noise(3), 4, build=lambda x, n: count_to(n, lambda i, y: [y + x], x)),
    "no rounds": case(noise(3), 0, build=lambda x, n: count_to(n, lambda i, y: [y + x], x)),
    "no rounds, known": case(noise(3), build=lambda x: count_to(0, lambda i, y: [y + x], x)),
    "ends on the data": case(noise(3), build=body_reads_condition),
    "nested": case(noise(3), 4, build=nested_loops),
    "variables swap": case(noise(3), noise(3), build=lambda x, y: count_to(3, lambda i, a, b: [b, a], x, y)),
    "a change spreads": case(noise(), build=lambda x: count_to(4, lambda i, a, b, c: [b, c, c + x], 0.0, 0.0, 0.0)),
    "open batch": case(noise(2, 3, open=[0]), build=lambda x: count_to(3, lambda i, y: [y * x], tf.ones_like(x))),
    "grows, count known": case(noise(1, 3), build=growing),
    "grows, count is an input": case(noise(1, 3), 2, build=growing, refused_by={"tosa": "size|shape"}),
}


@each(LOOPS)
def test_loops(row, generation, target):
    assert_same_results(flow_graph(row, generation), target)


def test_a_loop_stays_a_loop_and_carries_only_what_is_used(generation):
    row = case(noise(3), build=lambda x: count_to(500, lambda i, a, b, c: [a + c, b * 2, c], x, x, x)[1])
    model = flow_graph(row, generation)
    (loop,) = converted(model.data, "core", **model.options).walk("core.while")
    assert [result.shape for result in loop.results] == [(), (3,)]


def switch_cases(x, indices):
    branches = [lambda: x, lambda: x * 2, lambda: -x, lambda: x + 5]
    return [tf.switch_case(index, branches) for index in tf.unstack(indices)]


def truth_of_tensors(x, *conditions):
    then, otherwise = (tf.function(f).get_concrete_function(x) for f in (tf.negative, tf.square))
    return [
        tf.raw_ops.If(cond=c, input=[x], Tout=[x.dtype], then_branch=then, else_branch=otherwise) for c in conditions
    ]


def for_loop(x, *bounds):
    body = tf.function(lambda i, y: y + tf.cast(i, y.dtype)).get_concrete_function(tf.TensorSpec([], tf.int32), x)
    return tf.raw_ops.For(start=bounds[0], limit=bounds[1], delta=bounds[2], input=[x], body=body)


def merge_index(x, p):
    no, yes = tf.raw_ops.Switch(data=x, pred=p)
    return list(tf.raw_ops.Merge(inputs=[yes + 1, no]))


OTHERS = {
    "case, in and out of range": (switch_cases, case(noise(3), int32([0, 1, 2, 3, 4, -1]))),
    "conditions that are not bools": (truth_of_tensors, case(noise(3), 0, 2.5, float32([0, 0]))),
    "for, upwards": (for_loop, case(noise(3), 1, 8, 3)),
    "for, downwards": (for_loop, case(noise(3), 5, 0, -2)),
    "index of a merge, first": (merge_index, case(noise(3), True)),
    "index of a merge, second": (merge_index, case(noise(3), False)),
}


@each(OTHERS)
def test_other_forms(row, target):
    assert_same_results(tf_graph(*row), target)


def test_an_output_inside_a_branch_is_refused_by_name():
    def build(x, p):
        return tf.cond(p, lambda: tf.negative(x, name="inner"), lambda: x, name="choice")

    model = flow_graph(case(noise(3), True, build=build), 1)
    with pytest.raises(CannotConvert, match=r"Neg 'choice/inner'.*in a branch"):
        converted(model.data, "core", outputs=["choice/inner"])


def test_an_op_that_blocks_a_loop_is_the_one_reason(generation):
    def build(x):
        def step(i, y, rows):
            y = tf.raw_ops.MatrixSquareRoot(input=y)
            return [y, rows.write(i, y)]

        return count_to(2, step, x, tf.TensorArray(x.dtype, 2))[2].stack()

    model = flow_graph(case(float32([[4, 1], [1, 3]]), build=build), generation)
    with pytest.raises(CannotConvert) as refusal:
        converted(model.data, "core", **model.options)
    assert [blocker.op for blocker in refusal.value.blockers] == ["MatrixSquareRoot"]


def test_a_long_chain_of_conditions_needs_no_recursion():
    with building(old_control_flow=True) as graph:
        x, flag = tf.compat.v1.placeholder(np.float32, [], "x"), tf.compat.v1.placeholder(bool, [], "flag")
        for _ in range(400):
            no, yes = tf.raw_ops.Switch(data=x, pred=flag)
            x = tf.raw_ops.Merge(inputs=[no, tf.negative(yes)])[0]
    module = converted(graph.as_graph_def(), "core", outputs=[x.name])
    assert len(list(module.walk("core.if"))) == 400
