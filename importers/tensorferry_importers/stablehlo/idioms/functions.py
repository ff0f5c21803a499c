"""Functions that StableHLO has no op for, found again in the core ops that JAX writes them as."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ir.sizes import product
from tensorferry.ops.definition import CORE_OPS
from tensorferry.ops.special import erfc
from tensorferry.passes.neutral import keeps_type
from tensorferry.passes.recognise import Part, number, plus, times
from tensorferry.passes.simplify.identities import merge_clamps
from tensorferry.rewrite.constraints import is_float_constant, splat_of
from tensorferry.rewrite.patterns import Capture, Match, pattern

__all__ = ["merge_clamps"]  # a pattern here too, since ReLU6 arrives as two clamps

X = Capture("x", where=[lambda value: value.element.is_float])
NUMBER = Capture("number", where=[is_float_constant, lambda value: value.rank == 0 and math.isfinite(splat_of(value))])
_BOUND = Capture("bound", where=[is_float_constant, lambda value: value.rank == 0 and not math.isnan(splat_of(value))])


@pattern(Match((core.maximum, core.minimum), X, _BOUND, any_order=True))
def bound_as_clamp(root: Op, x: Value, bound: Value) -> Value:
    """The maximum or the minimum of a tensor and one number is a clamp, such as ReLU."""
    limit = float(splat_of(bound))
    return core.clamp(x, low=limit) if root.name == core.maximum.name else core.clamp(x, high=limit)


def _restores_axes(op: Op) -> bool:
    kinds = (core.reduce_sum, core.reduce_max, core.reduce_min, core.mean)
    reduction = op.operands[0].defined_by(*(kind.name for kind in kinds))
    if reduction is None or reduction.attrs["keep"]:
        return False
    sizes = enumerate(reduction.operands[0].shape)
    return op.result.type.shape == tuple(1 if axis in reduction.attrs["axes"] else size for axis, size in sizes)


@pattern(Match((core.reshape, core.unsqueeze), where=[_restores_axes]))
def keep_reduced_axes(root: Op) -> Value:
    """A reduction whose axes are put back keeps them."""
    reduction = root.operands[0].op
    assert reduction is not None
    kept: Value = CORE_OPS[reduction.name](*reduction.operands, axes=reduction.attrs["axes"], keep=True)
    return kept


_TURNED, _GREATEST = Match(core.transpose, X, name="turned"), Match(core.reduce_max, X, name="greatest")


def _turned_alike(root: Op, turned: Op, greatest: Op, turned_too: Op) -> bool:
    """Whether the transposes and the axis that is put back line each maximum up with its own row."""
    order, axes = turned.attrs["order"], greatest.attrs["axes"]
    kept = [axis for axis in sorted(order) if axis not in axes]
    shape = tuple(1 if axis in axes else size for axis, size in zip(order, turned.result.shape))
    same = [kept[at] for at in turned_too.attrs["order"] if at < len(kept)] == [each for each in order if each in kept]
    return same and not greatest.attrs["keep"] and root.operands[1].shape == shape


_TURNED_TOO = Match(core.transpose, _GREATEST, name="turned_too")


@pattern(
    Match(core.sub, _TURNED, Match(core.unsqueeze, _TURNED_TOO)),
    Match(core.sub, _TURNED, Match(core.reshape, _TURNED_TOO, Capture("shape"))),
    provided=_turned_alike,
)
def maximum_after_transpose(root: Op, turned: Op, greatest: Op) -> Value:
    """`vmap` may transpose a tensor in the middle of a softmax, after its maximum is taken."""
    axes = tuple(sorted(map(turned.attrs["order"].index, greatest.attrs["axes"])))
    return core.sub(turned.result, core.reduce_max(turned.result, axes=axes, keep=True))


def _is_count(root: Op, total: Op, x: Value, count: Value) -> bool:
    entries = product(x.shape[axis] for axis in total.attrs["axes"])
    if count.constant is not None:
        return bool(count.rank == 0 and splat_of(count) == entries)
    while op := count.defined_by(core.cast.name, core.reshape.name, core.unsqueeze.name):
        if count.partial is not None:
            break
        count = op.operands[0]
    return count.partial is not None and list(count.partial.flat) == [entries] and root.result.type == total.result.type


@pattern(Match(core.div, Match(core.reduce_sum, X, name="total"), Capture("count")), provided=_is_count)
def sum_as_mean(root: Op, total: Op, x: Value) -> Value:
    """A sum that is divided by the number of its terms is a mean."""
    return core.mean(x, **total.attrs)


_POOL = Match(core.average_pool, name="pool")
_CELLS, _DIVISOR = (Capture(name, where=[is_float_constant]) for name in ("cells", "divisor"))


def _cancels(root: Op, pool: Op, cells: Value, divisor: Value) -> bool:
    same = core.constant(cells).ndim <= pool.result.rank and (core.constant(cells) == core.constant(divisor)).all()
    return bool(same and root.result.type == pool.result.type)


@pattern(Match(core.div, Match(core.mul, _POOL, _CELLS), _DIVISOR), provided=_cancels)
def window_sum_as_mean(root: Op, pool: Op) -> Value:
    """The sum of a window that is divided by the number of its cells is an average pool."""
    return pool.result


_MEAN, _MEAN_SQUARE = Match(core.mean, X, name="mean"), Match(core.mean, Match(core.mul, X, X), name="squares")
_NOT_NEGATIVE = [lambda op: (op.attrs["low"], op.attrs["high"]) == (0, math.inf)]


@pattern(
    Match(core.clamp, Match(core.sub, _MEAN_SQUARE, Match(core.mul, _MEAN, _MEAN)), where=_NOT_NEGATIVE),
    provided=lambda root, x, mean, squares: mean.attrs == squares.attrs and mean.attrs["axes"] == (x.rank - 1,),
)
def variance_from_mean(root: Op, x: Value, mean: Op) -> Value:
    """Flax takes a variance as the mean square less the squared mean. A layer norm takes the mean off first."""
    return core.mean(core.square(core.sub(x, core.mean(x, axes=mean.attrs["axes"], keep=True))), **mean.attrs)


_SHIFTED = Match(core.sub, X, _GREATEST)
_TOTAL = Match(core.reduce_sum, Match(core.exp, _SHIFTED), name="total")


def _over_one_axis(root: Op, greatest: Op, total: Op) -> bool:
    return bool(greatest.attrs == total.attrs and total.attrs["keep"] and len(total.attrs["axes"]) == 1)


@pattern(Match(core.div, Match(core.exp, _SHIFTED), _TOTAL), provided=_over_one_axis)
def written_out_softmax(root: Op, x: Value, total: Op) -> Value:
    """exp(x - max(x)), divided by its sum."""
    return core.softmax(x, axis=total.attrs["axes"][0])


@pattern(Match(core.sub, _SHIFTED, Match(core.log, _TOTAL)), provided=_over_one_axis)
def written_out_log_softmax(root: Op, x: Value, total: Op) -> Value:
    """x - max(x), less the logarithm of the sum of its exponentials."""
    return core.log_softmax(x, axis=total.attrs["axes"][0])


_ONE = Capture("one", where=[lambda value: splat_of(value) == 1])


@pattern(Match(core.div, _ONE, plus(Match(core.exp, Match(core.neg, X)), number(1))), provided=keeps_type)
def written_out_sigmoid(root: Op, x: Value) -> Value:
    """1 / (1 + exp(-x))"""
    return core.sigmoid(x)


@pattern(Match(core.select, Match(core.greater_equal, X, number(0)), X, times(X, NUMBER)), provided=keeps_type)
def written_out_leaky_relu(root: Op, x: Value, number: Value) -> Value:
    """x where it is not negative, and a multiple of it elsewhere."""
    return core.leaky_relu(x, alpha=splat_of(number))


def _polynomial(x: Part, coefficients: Sequence[float]) -> Part:
    """By Horner's rule, with the highest power first."""
    first: Part = number(coefficients[0])
    return reduce(lambda total, each: Match(core.add, Match(core.mul, total, x), number(each)), coefficients[1:], first)


def _below(a: Part, b: Part) -> Match:
    return Match(core.greater, b, a)


def _erfc_of_xla() -> Match:
    """XLA's approximation in float32, which JAX writes out whole: one polynomial near zero, and two for the tail."""
    near = (7.85386146e-5, -8.0101937e-4, 0.00518832775, -0.0268538129, 0.112835854, -0.37612626, 1.12837911)
    middle = (
        0.0232682, -0.138703942, 0.368742466, -0.582473278, 0.621000468, -0.494451523, 0.340488, -0.274112701,
        0.563825965,
    )  # fmt: skip
    far = (-10.477664, 12.9772, -7.49551868, 2.92101908, -1.01526523, 0.42184633, -0.282076746, 0.564189494)
    size, square = Match(core.abs_, X), Match(core.mul, X, X)
    exponent, inverse = Match(core.neg, square), Match(core.div, number(1), square)
    series = Match(core.select, _below(size, number(2)), _polynomial(inverse, middle), _polynomial(inverse, far))
    tail = Match(core.mul, Match(core.mul, Match(core.exp, exponent), Match(core.div, number(1), size)), series)
    tail = Match(core.select, _below(exponent, number(-88.7228394)), number(0), tail, name="tail")
    signed = Match(core.select, _below(X, number(0)), Match(core.sub, number(2), tail), Match(core.select, name="tail"))
    central = Match(core.sub, number(1), Match(core.mul, X, _polynomial(square, near)))
    return Match(core.select, _below(size, number(1)), central, signed)


@pattern(_erfc_of_xla(), provided=keeps_type)
def written_out_erfc(root: Op, x: Value) -> Value:
    """The sixty ops that JAX writes for erfc, which is most of its GELU."""
    return erfc(x)
