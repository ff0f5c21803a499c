import random

import numpy as np
import pytest

from tensorferry import ops as core
from tensorferry.errors import NotKnown
from tensorferry.ir import Block, Builder, Function, Module, Symbol, TensorType, build
from tensorferry.ir.sizes import larger, smaller
from tensorferry.ir.types import f32
from tensorferry.ops.definition import offer_sizes
from tests.support.core_runtime import CoreProgram


def test_equal_expressions_are_one_size():
    n, t = Symbol(), Symbol()
    assert n * t * 8 // (t * 2) is 4 * n
    assert n + 3 - 3 is n
    assert (n + 5) - (n + 1) == 4
    assert n * 6 % 3 == 0
    assert n != t


def test_the_number_of_an_open_size_is_not_known():
    for use in int, range, lambda size: size < 3, lambda size: max(1, size):
        with pytest.raises(NotKnown):
            use(Symbol())


OPERATIONS = [lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, larger, smaller]
DIVISIONS = [lambda a, b: a // b, lambda a, b: a % b]


@pytest.mark.parametrize("seed", range(20))
def test_sizes_compute_what_integers_do(seed):
    rng = random.Random(seed)
    real = (rng.randint(1, 9), rng.randint(1, 9))
    block = Block([TensorType(f32, (Symbol(), Symbol()))])
    pairs = [*zip(block.arguments[0].shape, real), (1, 1), (2, 2), (-3, -3)]
    for _ in range(12):
        (a, a_real), (b, b_real) = rng.choice(pairs), rng.choice(pairs)
        operation = rng.choice(OPERATIONS + DIVISIONS * bool(b_real))
        pairs.append((operation(a, b), operation(a_real, b_real)))
    with Builder(block):
        offer_sizes(block.arguments)
        build("func.return", [core.vector([size for size, _ in pairs])])
    (computed,) = CoreProgram(Module([Function("main", block)])).run([np.zeros(real, np.float32)])
    assert computed.tolist() == [number for _, number in pairs]
