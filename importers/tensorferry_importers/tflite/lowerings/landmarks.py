"""MediaPipe's ops that crop a turned box around some landmarks, and map the points found in there back.

The box is a matrix of 4 by 4 that takes (x, y, 0, 1) in the crop to the image. Only its first two rows are read.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Value
from tensorferry.ir.types import f32, i32
from tensorferry.limits import MAX_IMAGE_SIDE
from tensorferry.lowering.table import lowers
from tensorferry.ops.sampling import filled_outside, interpolated, pixels_at
from tensorferry.ops.trigonometry import atan2

_OLD_VERSION = "it is version 1 of the op, and only version 2 is supported"


def _option(options: Mapping[str, Any], name: str, low: float, high: float) -> Any:
    """MediaPipe takes an option that is left out as 0."""
    return _checked(name, options.get(name, 0), low, high)


def _checked(name: str, value: object, low: float, high: float) -> Any:
    if not isinstance(value, int | float) or not low <= value <= high:
        raise Invalid(f"its {name} is {str(value)[:40]}, which is not a number from {low} to {high}")
    return value


def _crop_size(options: Mapping[str, Any]) -> list[int]:
    return [int(_option(options, name, 1, MAX_IMAGE_SIDE)) for name in ("output_height", "output_width")]


def _mapped(matrix: Value, x: Value, y: Value) -> list[Value]:
    entries = core.split(core.reshape(matrix, [16]), axis=0, sizes=(1,) * 16)
    return [core.add(core.add(core.mul(a, x), core.mul(b, y)), shift) for a, b, _, shift in (entries[:4], entries[4:8])]


@lowers("tfl.Landmarks2TransformMatrix", "tfl.Landmarks2TransformMatrixV2", limits="version 2")
def landmarks_to_matrix(landmarks: Value, **options: Any) -> Value:
    """The box is turned so that the line between two landmarks has a set angle, and then fitted around a subset."""
    if "subset" in options:
        raise Unsupported(_OLD_VERSION)
    points = core.reshape(core.with_rank(landmarks, 3), (-1, 3))
    last, subset = int(points.shape[0]) - 1, options.get("subset_idxs")
    if not isinstance(subset, tuple) or not subset:
        raise Invalid("it has no subset_idxs")

    def chosen(numbers: list[float]) -> list[Value]:
        rows = core.gather(points, core.const([int(each) for each in numbers]), axis=0)
        return core.split(rows, axis=1, sizes=(1, 1, 1))[:2]

    left, right = (chosen([_option(options, f"{side}_rotation_idx", 0, last)]) for side in ("left", "right"))
    slope = atan2(core.sub(right[1], left[1]), core.sub(right[0], left[0]))
    angle = core.sub(_option(options, "target_rotation_radians", -1e9, 1e9), slope)
    cos, sin = core.cos(angle), core.sin(angle)

    def turned(x: Value, y: Value, sin: Value) -> tuple[Value, Value]:
        return core.sub(core.mul(cos, x), core.mul(sin, y)), core.add(core.mul(sin, x), core.mul(cos, y))

    x, y = chosen([_checked("subset_idxs", each, 0, last) for each in subset])
    steps, corner = [], []
    for side, name, size in zip(turned(x, y, sin), ("scale_x", "scale_y"), _crop_size(options)[::-1]):
        low, high = (reduce(side, axes=(0,), keep=True) for reduce in (core.reduce_min, core.reduce_max))
        steps.append(core.mul(core.sub(high, low), _option(options, name, 0, 1e9) / size))
        corner.append(core.sub(core.mul(core.add(low, high), 0.5), core.mul(steps[-1], size / 2)))
    zero, back = core.full((1, 1), 0, f32), core.neg(sin)
    columns = (
        turned(steps[0], zero, back),
        turned(zero, steps[1], back),
        (zero, zero),
        turned(corner[0], corner[1], back),
    )
    rows = [core.concat(*row, axis=1) for row in zip(*columns)]
    return core.reshape(core.concat(*rows, core.const([[0, 0, 1, 0], [0, 0, 0, 1]], f32), axis=0), (1, 4, 4))


@lowers("tfl.TransformLandmarks", limits="version 2")
def transform_landmarks(landmarks: Value, matrix: Value) -> Value:
    if landmarks.rank != 3:
        raise Unsupported(_OLD_VERSION)
    if landmarks.shape[2] not in (2, 3):
        raise Invalid("a landmark has 2 or 3 coordinates")
    x, y, *depth = core.split(landmarks, axis=2, sizes=(1,) * int(landmarks.shape[2]))
    return core.concat(*_mapped(matrix, x, y), *depth, axis=2)


@lowers("tfl.TransformTensorBilinear", limits="version 2")
def transform_tensor(image: Value, matrix: Value, **options: Any) -> Value:
    """The matrix maps the centres of pixels. What lies outside the image is 0."""
    if "output_size" in options:
        raise Unsupported(_OLD_VERSION)
    if core.with_rank(image, 4).shape[0] != 1:
        raise Unsupported("its batch size is not 1, which is all that MediaPipe takes", "set it with --input")
    height, width = _crop_size(options)
    x = core.reshape(core.add(core.iota([width], element=f32), 0.5), (1, 1, width))
    y = core.reshape(core.add(core.iota([height], element=f32), 0.5), (1, height, 1))
    columns, rows = (core.sub(each, 0.5) for each in _mapped(matrix, x, y))
    first = core.const([0], i32)
    crop = interpolated(lambda row, column: pixels_at(image, first, row, column), rows, columns, "bilinear")
    return filled_outside(crop, image, rows, columns, core.scalar(0, f32))
