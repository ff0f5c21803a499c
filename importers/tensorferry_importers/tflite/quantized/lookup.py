"""Functions of one integer, as tables that are filled while converting."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Array, Block, Builder, Element, Value
from tensorferry.ir.types import i8, i16, i32
from tensorferry.ops.fixed_point import interpolate, interpolate_by_gathers, table
from tensorferry_importers.tflite.quantized.tensors import Encoded, nearest


def all_values(element: Element) -> Array:
    low, high = element.bounds
    return np.arange(low, high + 1).astype(element.dtype)


def tabulated(function: Callable[[Value], Value], arguments: Array) -> Array:
    """What the core ops of `function` make of a constant. They leave nothing in the model."""
    with Builder(Block()):
        return core.constant(function(core.const(arguments)))


def pointwise(x: Encoded, kernel: Callable[[Encoded], Value]) -> Value:
    """`kernel(x)`, for a kernel that takes each entry alone. On 8 bits that is one table."""
    if x.element is not i8:
        return kernel(x)
    return table(x.value, core.const(tabulated(lambda every: kernel(Encoded(every, x.type)), all_values(i8))))


def sampled(function: Callable[[Array], Array], inputs: Array, outputs: Array) -> Array:
    """The 513 samples by which LiteRT interpolates a function of int16.

    `inputs` and `outputs` each hold the least and the greatest real value, in the float type to compute in. Each sample
    is moved by half the error at the midpoint to the next.
    """
    step = (inputs[1] - inputs[0]) / 512
    places = inputs[0] + np.arange(513).astype(inputs.dtype) * step
    scale = 65536 / (outputs[1] - outputs[0])
    exact, midpoints = function(places) * scale, nearest(function(places[:-1] + step / 2) * scale)
    rounded = nearest(exact)
    errors = nearest((exact[1:] + rounded[:-1].astype(inputs.dtype)) / 2) - midpoints
    samples = np.append(rounded[:-1] - nearest(errors / 2), nearest(function(inputs[1:]) * scale))
    return np.array(np.clip(np.nan_to_num(samples), *i16.bounds), np.int32)


def interpolated(x: Value, samples: Array) -> Value:
    """Look up an int16. A slope that is too steep wraps around in 16 bits, as it does in LiteRT."""
    slopes = np.diff(samples)
    fits = i16.bounds[0] <= slopes.min() and slopes.max() <= i16.bounds[1]
    return interpolate(x, core.const(samples, i16)) if fits else interpolate_by_gathers(x, core.const(samples, i16))


def stepped(x: Value, estimate: Value, edges: Array, axis: int | None, to: Element) -> Value:
    """Round `x` to `to` exactly, by correcting an estimate with a table of the points at which the result rises.

    `edges` has a row for each index of `axis`, with the least `x` of every step but the first. `estimate` counts from
    0, stays below the last step, and is right or one too low.
    """
    index = estimate
    if axis is not None:
        rows = np.arange(len(edges), dtype=np.int32).reshape(-1, *(1,) * (x.rank - axis - 1))
        index = core.add(index, core.const(rows * edges.shape[1]))
    passed = core.greater_equal(x, core.gather(core.const(edges.reshape(-1)), index, axis=0))
    low = to.bounds[0]
    return core.cast(core.add(estimate, core.select(passed, core.scalar(low + 1, i32), core.scalar(low, i32))), to=to)
