"""Tables of numeric cases. The source runtime gives the expected values, and every row runs on every target.

Operands are model inputs unless they are marked `const`, or folding would hide the lowering.
"""

import inspect
import zlib
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pytest

from tensorferry.errors import CannotConvert
from tests.support.targets import converted, run_graph, run_module


class Operand(NamedTuple):
    array: np.ndarray
    is_constant: bool = False
    open: tuple = ()  # the axes whose size the model does not state

    @property
    def declared_shape(self):
        return [None if axis in self.open else size for axis, size in enumerate(self.array.shape)]


class Row(NamedTuple):
    operands: list  # each an Operand, a list of them, or None for one that is left out
    attrs: dict
    refused_by: dict  # a target that cannot express the row, and words of its message
    models: dict  # those that were made from it, so that the targets share one


class Model(NamedTuple):
    data: Any  # what `convert` is given
    calls: list  # the input arrays of each call
    expected: list  # the output arrays of each call
    shapes: dict | None = None  # the --input flags that TOSA needs, if any size is open
    refused_by: dict | None = None
    options: dict | None = None  # of `convert`, for every target
    kernels: str | None = None  # the name of LiteRT's kernels that gave `expected`, if not the reference ones


def _typed(dtype):
    return lambda values: np.asarray(values, dtype)


float16, float32, float64, boolean = map(_typed, ("float16", "float32", "float64", "bool"))
int8, int16, int32, int64 = map(_typed, ("int8", "int16", "int32", "int64"))
uint8, uint16, uint32 = map(_typed, ("uint8", "uint16", "uint32"))


def operand(value, open=()):
    if isinstance(value, Operand):
        return value._replace(open=tuple(open) or value.open)
    array = np.asarray(value)
    if not isinstance(value, np.ndarray | np.generic):  # Python numbers are 32 bits wide, as in TensorFlow
        array = array.astype({"f": "float32", "i": "int32"}.get(array.dtype.kind, array.dtype))
    return Operand(array, open=tuple(open))


def const(value):
    return operand(value)._replace(is_constant=True)


def noise(*shape, dtype="float32", low=None, high=None, open=(), seed=0):
    """Seeded values from `low` to `high`. `case` shuffles the second of two equal ones, so that they differ."""
    rng, dtype = np.random.default_rng([seed, zlib.crc32(repr(shape).encode())]), np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        low, high = max(limits.min, -128) if low is None else low, min(limits.max, 255) if high is None else high
        array = rng.integers(low, high, shape, endpoint=True)
    else:
        array = rng.uniform(-2 if low is None else low, 2 if high is None else high, shape)
    return _Noise(np.asarray(array > 0 if dtype.kind == "b" else array).astype(dtype), open=tuple(open))


class _Noise(Operand):
    pass


def case(*operands, refused_by=None, **attrs):
    """A list of Operands or arrays is one list operand. Any other list is a tensor."""
    seen, seeds = set(), count()

    def one(value):
        if value is None:
            return None
        if isinstance(value, list) and value and isinstance(value[0], Operand | np.ndarray):
            return [one(each) for each in value]
        if isinstance(value, _Noise):
            if value.array.tobytes() in seen:
                shuffled = np.random.default_rng(next(seeds)).permutation(value.array.reshape(-1))
                value = value._replace(array=shuffled.reshape(value.array.shape))
            seen.add(value.array.tobytes())
        return operand(value)

    return Row([one(value) for value in operands], attrs, refused_by or {}, {})


def each(table):
    return pytest.mark.parametrize("row", table.values(), ids=table.keys())


def tf_model(op, row):
    """A graph of one TensorFlow op. The row's operands are its inputs, in order."""
    import tensorflow as tf

    function = getattr(tf.raw_ops, op)
    names = list(inspect.signature(function).parameters)  # the inputs come first
    return _graph_model(op, lambda *tensors, **attrs: function(**dict(zip(names, tensors)), **attrs), row)


def tf_graph(function, row):
    """The graph that `function` builds from the row's operands and attributes. It returns a tensor or several."""
    return _graph_model(function, function, row)


def _graph_model(key, function, row):
    import tensorflow as tf

    if key in row.models:
        return row.models[key]
    fed = {}

    def tensor(value):
        if isinstance(value, list):
            return [tensor(each) for each in value]
        if value.is_constant:
            return tf.constant(value.array)
        placeholder = tf.compat.v1.placeholder(tf.as_dtype(value.array.dtype), value.declared_shape, f"x{len(fed)}")
        fed[placeholder.op.name] = value
        return placeholder

    with tf.Graph().as_default() as graph:
        results = tf.nest.flatten(function(*map(tensor, row.operands), **row.attrs))
        outputs = [tf.identity(result, f"y{position}") for position, result in enumerate(results)]
    feeds = {f"{name}:0": value.array for name, value in fed.items()}
    (expected,) = run_graph(graph, [output.name for output in outputs], [feeds])
    shapes = {name: value.array.shape for name, value in fed.items()}
    interface = {"inputs": dict.fromkeys(fed), "outputs": [output.op.name for output in outputs]}
    data = graph.as_graph_def().SerializeToString()
    row.models[key] = Model(data, [list(feeds.values())], [expected], shapes, row.refused_by, interface)
    return row.models[key]


def assert_same_results(model, target, *, rtol=1e-5, atol=1e-6, **options):
    """Integers must be equal. `options` are those of `convert`; `quantized` is "exact" unless given."""
    options = (model.options or {}) | options
    if target == "tosa" and model.shapes:
        options["inputs"] = model.shapes
    if words := (model.refused_by or {}).get(target):
        with pytest.raises(CannotConvert, match=words):
            converted(model.data, target, **options)
        return
    module = converted(model.data, target, **options)
    results = run_module(module, target, model.calls, **{"kernels": model.kernels} if target == "tflite" else {})
    if target == "tflite" and module.format != "tflite" and _has_extremes(model.calls):
        reference = run_module(module, target, model.calls, kernels="BUILTIN_REF")
        results = _where_litert_is_defined(results, reference, model)
    for actual, expected in zip(results, model.expected, strict=True):
        for got, wanted in zip(actual, expected, strict=True):
            assert_close(got, wanted, rtol=rtol, atol=atol, narrowed=target == "tosa")


def _has_extremes(calls):
    floats = [array for arrays in calls for array in map(np.asarray, arrays) if array.dtype == np.float32]
    return not all((np.abs(array) < 1e19).all() for array in floats)


def _where_litert_is_defined(default, reference, model):
    """LiteRT does not say what NaN, infinity and numbers near it give. See "Limits" in docs/tflite.md.

    Its kernels may drop a NaN that is fed to them. Any other entry must be right in the default or the reference ones.
    """

    def settled(fast, plain, wanted, is_fed_nan):
        if np.asarray(wanted).dtype != np.float32 or not np.shape(fast) == np.shape(plain) == np.shape(wanted):
            return fast
        either = np.where(np.isclose(fast, wanted, rtol=1e-3, equal_nan=True), fast, plain)
        return np.where(np.isnan(wanted) & is_fed_nan, wanted, either)

    return [
        [settled(*outputs, any((array != array).any() for array in arrays)) for outputs in zip(*versions, strict=True)]
        for arrays, *versions in zip(model.calls, default, reference, model.expected, strict=True)
    ]


def assert_close(got, wanted, *, rtol=1e-5, atol=1e-6, narrowed=False):
    got, wanted = np.asarray(got), np.asarray(wanted)
    if narrowed and (wanted.dtype.kind == "u" or wanted.dtype == np.int64) and got.dtype.kind == "i":
        got = got.astype(wanted.dtype)  # TOSA holds unsigned bits in a signed type, and int64 in int32
    if wanted.dtype.kind in "OSU":
        got, wanted = (np.vectorize(lambda s: s.encode() if isinstance(s, str) else s, "O")(a) for a in (got, wanted))
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    if wanted.dtype.kind in "biuO":
        np.testing.assert_array_equal(got, wanted)
    else:
        wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(got.astype(wide), wanted.astype(wide), rtol=rtol, atol=atol)
