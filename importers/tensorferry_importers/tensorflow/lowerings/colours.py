"""Colour spaces and adjustments. The last axis is the channels, and a hue is a share of a full turn."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.lowering.table import lowers


def _channels(x: Value) -> list[Value]:
    return core.split(x, axis=x.rank - 1, sizes=(1, 1, 1))


def _hue_and_bounds(rgb: Value) -> tuple[Value, Value, Value]:
    """The hue, the greatest channel, and how far the least is below that."""
    (red, green, blue), axes = _channels(rgb), (rgb.rank - 1,)
    top = core.reduce_max(rgb, axes=axes, keep=True)
    spread = core.sub(top, core.reduce_min(rgb, axes=axes, keep=True))

    def around(centre: float, ahead: Value, behind: Value) -> Value:
        return core.add(core.div(core.sub(ahead, behind), core.mul(spread, 6)), centre)

    hue = core.select(core.equal(green, top), around(1 / 3, blue, red), around(2 / 3, red, green))
    hue = core.select(core.equal(red, top), around(0, green, blue), hue)
    hue = core.select(core.greater(spread, 0), hue, core.scalar(0, like=hue))
    return core.select(core.less(hue, 0), core.add(hue, 1), hue), top, spread


def _saturation(top: Value, spread: Value) -> Value:
    return core.select(core.greater(top, 0), core.div(spread, top), core.scalar(0, like=top))


def _rgb(hue: Value, top: Value, spread: Value) -> Value:
    """Each channel follows a trapezoid around the colour wheel."""
    distance = core.abs_(core.sub(core.mul(hue, 6), core.const([3, 2, 4], hue.element)))
    dip = core.add(core.mul(distance, core.const([-1, 1, 1], hue.element)), core.const([2, -1, -1], hue.element))
    return core.sub(top, core.mul(spread, core.clamp(dip, low=0, high=1)))


@lowers("tf.RGBToHSV")
def rgb_to_hsv(rgb: Value) -> Value:
    hue, top, spread = _hue_and_bounds(rgb)
    return core.concat(hue, _saturation(top, spread), top, axis=rgb.rank - 1)


@lowers("tf.HSVToRGB")
def hsv_to_rgb(hsv: Value) -> Value:
    hue, saturation, top = _channels(hsv)
    return _rgb(hue, top, core.mul(saturation, top))


@lowers("tf.AdjustHue")
def adjust_hue(rgb: Value, turn: Value) -> Value:
    hue, top, spread = _hue_and_bounds(rgb)
    hue = core.add(hue, core.cast(turn, to=rgb.element))
    return _rgb(core.sub(hue, core.floor(hue)), top, spread)


@lowers("tf.AdjustSaturation")
def adjust_saturation(rgb: Value, factor: Value) -> Value:
    hue, top, spread = _hue_and_bounds(rgb)
    saturation = core.clamp(core.mul(_saturation(top, spread), core.cast(factor, to=rgb.element)), low=0, high=1)
    return _rgb(hue, top, core.mul(saturation, top))


@lowers("tf.AdjustContrastv2")
def adjust_contrast(images: Value, factor: Value) -> Value:
    means = core.mean(images, axes=core.axes_of((-3, -2), images.rank), keep=True)
    return core.add(core.mul(core.sub(images, means), core.cast(factor, to=images.element)), means)
