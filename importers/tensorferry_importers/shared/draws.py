"""Random numbers. A converted model draws from the same distributions, but not the same numbers."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Element, Value
from tensorferry.ir.types import bf16, f16, f32, f64, i64
from tensorferry.lowering.state import Handle
from tensorferry.lowering.table import lowers
from tensorferry.lowering.training import DRAWS
from tensorferry.lowering.walk import lowering
from tensorferry.ops.control import READ_STATE
from tensorferry.ops.draws import random_classes, random_normal, random_uniform
from tensorferry.rewrite.blockers import mark_blocked
from tensorferry.rewrite.translator import result_type

ONLY_ONNX = "only for ONNX"
_FLOATS = f"{ONLY_ONNX} and .tflite"
_OF_A_GENERATOR = f"{ONLY_ONNX}, and with a seed that the model itself advances, as a generator does"
_MOST_STEPS_TO_SEED = 256
_STEPS = {f16: 1 << 10, bf16: 1 << 7}  # how many values TensorFlow draws from in these types


def _mixed(seed: int, seed2: int) -> int:
    """One seed that fits in a float32, from TensorFlow's two. It is 0, which means unseeded, only if both are."""
    return zlib.crc32(repr((seed, seed2)).encode()) % 0xFFFFFF + 1 if seed or seed2 else 0


def _drawn_as(element: Element) -> Element:
    return f64 if element is f64 else f32


def _fine_uniform(shape: core.Sizes, seed: int) -> Value:
    """A uniform draw in float64. It is made of two in float32, since OpenVINO draws in no other type."""
    pairs = core.cast(random_uniform((2, *core.entries(shape)), element=f32, seed=seed), to=f64)
    coarse, fine = (core.squeeze(each, axes=(0,)) for each in core.split(pairs, axis=0, sizes=(1, 1)))
    return core.mul(core.add(core.floor(core.mul(coarse, 2**24)), fine), 2**-24)


def uniform(shape: Value, *, seed: int = 0, seed2: int = 0) -> Value:
    element = result_type().element
    drawn = random_uniform(shape, element=_drawn_as(element), seed=_mixed(seed, seed2))
    if steps := _STEPS.get(element):  # rounding to the narrow type could give 1
        drawn = core.mul(core.floor(core.mul(drawn, steps)), 1 / steps)
    return core.cast(drawn, to=element)


def normal(shape: Value, *, seed: int = 0, seed2: int = 0) -> Value:
    element = result_type().element
    return core.cast(random_normal(shape, element=_drawn_as(element), seed=_mixed(seed, seed2)), to=element)


def truncated_normal(shape: Value, *, seed: int = 0, seed2: int = 0) -> Value:
    """Within two standard deviations."""
    from tensorferry.ops.special import erfinv

    element = result_type().element
    drawn = random_uniform(shape, element=_drawn_as(element), seed=_mixed(seed, seed2))
    share = core.mul(core.sub(drawn, 0.5), 2 * math.erf(math.sqrt(2)))
    return core.cast(core.clamp(core.mul(erfinv(share), math.sqrt(2)), low=-2, high=2), to=element)


def integers(shape: Value, low: Value, high: Value, *, seed: int = 0, seed2: int = 0) -> Value:
    drawn = _fine_uniform(shape, _mixed(seed, seed2))
    first, end = (core.cast(core.reshape(each, ()), to=i64) for each in (low, high))
    steps = core.cast(core.mul(drawn, core.sub(core.cast(end, to=f64), core.cast(first, to=f64))), to=i64)
    return core.minimum(core.cast(core.add(steps, first), to=low.element), core.sub(core.reshape(high, ()), 1))


def classes(logits: Value, count: Value, *, seed: int = 0, seed2: int = 0) -> Value:
    logits, element = core.with_rank(logits, 2), result_type().element
    if count.constant is not None:
        return random_classes(logits, count=core.integer(count), element=element, seed=_mixed(seed, seed2))
    # The greatest logit, once each has Gumbel's noise added, is a draw from their softmax.
    shape = (logits.shape[0], *core.entries(count), logits.shape[1])
    noise = core.log(core.neg(core.log(_fine_uniform(shape, _mixed(seed, seed2)))))
    return core.argmax(core.sub(core.unsqueeze(core.cast(logits, to=f64), axes=(1,)), noise), axis=2, element=element)


def shuffle(x: Value, *, seed: int = 0, seed2: int = 0) -> Value:
    if not x.rank:
        return x
    _, order = core.top_k(_fine_uniform(x.shape[:1], _mixed(seed, seed2)), x.shape[:1])
    return core.gather(x, order, axis=0)


lowers("tf.RandomUniform", "tfl.RANDOM_UNIFORM", limits=_FLOATS)(uniform)
lowers("tf.RandomStandardNormal", "tfl.RANDOM_STANDARD_NORMAL", limits=_FLOATS)(normal)
lowers("tf.TruncatedNormal", limits=_FLOATS)(truncated_normal)
lowers("tf.RandomUniformInt", limits=ONLY_ONNX)(integers)
lowers("tf.Multinomial", "tfl.MULTINOMIAL", ignores=["output_dtype"], limits=_FLOATS)(classes)
lowers("tf.RandomShuffle", limits=ONLY_ONNX)(shuffle)


def _is_advanced(seeds: tuple[Value, ...]) -> bool:
    """Whether the seeds are computed from the model's state, and not from its inputs."""
    reached, has_state = list(seeds), False
    for value in reached:
        if value.op is None or value.op.regions or len(reached) > _MOST_STEPS_TO_SEED:
            return False
        has_state = has_state or value.op.name == READ_STATE
        reached += [operand for operand in value.op.operands if operand not in reached]
    return has_state


# What each op draws, how many of its operands come before its seed, and how many make that up.
_STATELESS: dict[str, tuple[Callable[..., Value], int, int]] = {
    "RandomUniform": (uniform, 1, 1), "RandomUniformV2": (uniform, 1, 3), "RandomNormal": (normal, 1, 1),
    "RandomNormalV2": (normal, 1, 3), "TruncatedNormal": (truncated_normal, 1, 1),
    "TruncatedNormalV2": (truncated_normal, 1, 3), "RandomUniformInt": (integers, 1, 1),
    "RandomUniformIntV2": (integers, 1, 3), "Multinomial": (classes, 2, 1), "Shuffle": (shuffle, 1, 3),
}  # fmt: skip


@lowers(*(f"tf.Stateless{kind}" for kind in _STATELESS), limits=_OF_A_GENERATOR)
def stateless(*operands: Value, **ignored: object) -> Value:
    """These ops compute their numbers from a seed. A generator gives a new one each time, so that is a plain draw."""
    kind = lowering().current_op.kind
    draw, first, count = _STATELESS[kind.removeprefix("Stateless")]
    if len(operands) != first + count + 2 * (draw is integers):
        raise Invalid(f"it cannot have {len(operands)} operands")
    drawn = draw(*operands[:first], *operands[first + count :])
    if _is_advanced(operands[first : first + count]):
        return drawn
    error = Unsupported(
        "it computes random numbers from a fixed or a given seed, which no target does as TensorFlow does",
        "make the numbers an input with --input, or draw them with a generator",
    )
    marker = mark_blocked(error, [drawn], [drawn.type])
    marker.attrs[DRAWS] = True
    return marker.result


@lowers("tf.RngReadAndSkip", limits="its result may only be the seed of a draw")
def read_and_skip(generator: Handle | Value, algorithm: Value, delta: Value) -> Value:
    state = lowering().state
    error = Unsupported("it reads the state of a generator, which the converted model does not keep")
    before = state.read(generator)
    if isinstance(generator, Handle):
        state.mark_unknown(generator, error)
    return mark_blocked(error, [before], [before.type]).result
