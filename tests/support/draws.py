"""Quantized one-op models over seeded random scales and zero points.

A row is a function from a `Draw` to a model. Seeds take turns at three kinds of scales. Arbitrary ones are like those
of real models. Powers of two make exact ties, which tell the rounding modes apart. Short decimals make near ties, which
tell a multiplier that is derived in float32 from one in float64.
"""

from functools import cache

import numpy as np

from tests.support.cases import assert_same_results, case, const
from tests.support.targets import converted, run_module
from tests.support.tflite import lite_model, quantized, typed


class Draw:
    def __init__(self, seed):
        self.rng, self.kind = np.random.default_rng(seed), seed % 3

    def scale(self, low, high, count=None):
        scales = np.exp(self.rng.uniform(np.log(low), np.log(high), count))
        decade = 10 ** np.floor(np.log10(scales))
        return [scales, 2 ** np.round(np.log2(scales)), np.round(scales / decade) * decade][self.kind]

    def zero_point(self, dtype):
        return int(self.integers((), dtype)) if np.dtype(dtype).itemsize == 1 else 0

    def integers(self, shape, dtype, reach=None):
        limits = np.iinfo(dtype)
        low, high = (max(-reach, limits.min), reach) if reach else (limits.min, limits.max)
        return self.rng.integers(low, high, shape, dtype, endpoint=True)

    def floats(self, *shape, low=-2, high=2):
        return self.rng.uniform(low, high, shape).astype(np.float32)

    def result(self, dtype, low=0.01, high=0.1):
        """The scales are those of 8 bits. A wider type gets finer ones, for about the same range."""
        finer = 256 if np.dtype(dtype).itemsize > 1 else 1
        return typed(dtype, self.scale(low / finer, high / finer), self.zero_point(dtype))

    def holding(self, array, low=0.01, high=0.1):
        type = self.result(array.dtype.name, low, high)
        return quantized(array, type.scale, type.zero_point)

    def tensor(self, shape, dtype, low=0.01, high=0.1):
        return self.holding(self.integers(shape, dtype), low, high)

    def weights(self, shape, dtype="int8", axis=None, low=0.002, high=0.02):
        """Constant and symmetric, but for uint8."""
        if dtype == "uint8":
            return const(self.tensor(shape, dtype, low, high))
        array = self.integers(shape, "int8", 7 if dtype == "int4" else 127)
        scales = self.scale(low, high, None if axis is None else shape[axis])
        return const(quantized(array, scales, 0, axis or 0, dtype))


def type_of(operand):
    return operand.details["type"]


def like(operand, array):
    """Other integers in the same steps."""
    type = type_of(operand)
    return quantized(np.asarray(array, operand.array.dtype), type.scale, type.zero_point)


def every(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


def one_op(kind, *operands, **keywords):
    return lite_model(kind, case(*operands), **keywords)


@cache
def _model(row, seed):
    return row(Draw(seed))


def assert_exact(row, target, seeds=6, **tolerances):
    """The kernels are the same for every target, so the quickest one gets the most seeds."""
    for seed in range(seeds if target == "core" else 1):
        assert_same_results(_model(row, seed), target, **{"rtol": 0, "atol": 0} | tolerances)


def assert_exact_widely(row, target, **tolerances):
    for seed in range(6, 96 if target == "core" else 12):
        assert_same_results(row(Draw(seed)), target, **{"rtol": 0, "atol": 0} | tolerances)


def assert_within_a_step(model, kind, target):
    """For an op that cannot be exact. The summary must know of it."""
    if target == "tflite":  # the op stays as it is
        return assert_same_results(model, target)
    module = converted(model.data, target)
    assert any(note.startswith(f"{kind} may be one step") for note in module.notes)
    ((got,),), ((wanted,),) = run_module(module, target, model.calls), model.expected
    assert np.abs(got - wanted.astype(int)).max() <= 1
