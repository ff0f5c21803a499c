"""Core ops on types and ranks that TensorFlow's usual kernel does not take."""

import numpy as np
import pytest

from tensorferry import ops as core
from tensorferry_exporters.tensorflow.legalize import legalize_tensorflow
from tests.support.cases import assert_close
from tests.support.core_graphs import core_module, corners, sample
from tests.support.core_runtime import CoreProgram
from tests.support.ir_text import kinds
from tests.support.targets import run_module


def assert_tensorflow_agrees(function, x):
    """Returns the kinds of its nodes."""
    module = core_module(function, x)
    (wanted,) = CoreProgram(module).run([x])
    legalize_tensorflow(module)
    assert_close(run_module(module, "graphdef", [[x]])[0][0], wanted)
    return kinds(module)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize("padding", ["same", ((0, 0), (0, 0))])
def test_a_max_pool_keeps_all_64_bits(dtype, padding):
    image = np.resize(corners(dtype), (1, 3, 5, 2))
    assert_tensorflow_agrees(lambda x: core.max_pool(x, window=(2, 2), strides=(1, 2), padding=padding), image)


def test_a_volume_is_convolved_in_groups():
    def function(x):
        weights, bias = core.const(sample(4, 2, 2, 2, 3)), core.const(sample(4))
        return core.conv(x, weights, bias, strides=(1, 2, 1), dilations=(1, 1, 1), padding="same", groups=2)

    assert assert_tensorflow_agrees(function, sample(1, 3, 4, 3, 6)).count("Conv3D") == 2


@pytest.mark.parametrize("rank", [5, 6])
def test_the_softmax_kernel_gets_at_most_five_axes(rank):
    written = assert_tensorflow_agrees(lambda x: core.softmax(x, axis=rank - 1), sample(*[2] * rank))
    assert ("Softmax" in written) == (rank == 5)
