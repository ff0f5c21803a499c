"""Samples from image files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageOps

from tensorferry.data.fitting import Part, Sample, typed
from tensorferry.errors import BadInput
from tensorferry.ir import Array
from tensorferry.ir.types import u8
from tensorferry.runtimes.program import TensorSpec, gist

_MODES = {1: "L", 3: "RGB", 4: "RGBA", None: "RGB"}  # by the number of channels
_NAMED = {"imagenet": "123.675,116.28,103.53/58.395,57.12,57.375", "caffe": "bgr:103.939,116.779,123.68/1"}
_FORMS = "give LOW,HIGH as in --pixels 0,1 or --pixels=-1,1, or MEAN/STD as in --pixels 127.5/127.5, or imagenet"


def image_part(path: str, inputs: Sequence[TensorSpec], pixels: str | None) -> Part:
    if len(inputs) != 1:
        raise BadInput(f"images are for a model with one input, and this has {len(inputs)}", "set the others by --fix")
    (input,) = inputs
    shape = (1, None, None, 3) if input.shape is None else input.shape
    has_batch = len(shape) == 4 or (len(shape) == 3 and shape[0] in (1, None) and shape[2] not in _MODES)
    sizes = (*shape[has_batch:], 1)[:3]
    is_channels_first = len(sizes) == 3 and sizes[0] in (1, 3, 4) and sizes[2] not in (1, 3, 4)
    sizes = (*sizes[1:], sizes[0]) if is_channels_first else sizes
    is_flat = len(shape) == 2 and (shape[0] == 1 or (shape[0] is None and shape[1] is not None))  # such as [?,784]
    if is_flat or not 2 <= len(shape) <= 4 or sizes[2] not in _MODES or (has_batch and shape[0] not in (1, None)):
        reason = f"input {input.name!r} is a {input.type!r}, which is not the shape of one image"
        raise BadInput(reason, "give its samples as arrays, in a .npy or a .npz")
    if pixels is None and input.element is not u8:
        raise BadInput(f"input {input.name!r} is {input.element}, so its images need --pixels", _FORMS)
    scaling = None if pixels is None else _scaling(pixels, sizes[2] or 3)

    def read() -> Iterator[Sample]:
        array = _pixels(path, *sizes)
        if scaling:
            order, mean, deviation = scaling
            array = (array[..., order] - mean) / deviation
        array = np.moveaxis(array, -1, 0) if is_channels_first else array
        yield [typed(input, array.reshape((1,) * has_batch + array.shape[: len(shape) - has_batch]))]

    return Part(1, read)


def _scaling(text: str, channels: int) -> tuple[list[int], Array, Array]:
    """Parse --pixels into the order of the channels, the mean to subtract and the deviation to divide by."""
    spelled = _NAMED.get(text, text)
    try:
        numbers = [np.array(part.split(","), float) for part in spelled.removeprefix("bgr:").split("/")]
        if len(numbers) == 1:
            low, high = numbers[0].tolist()
            numbers = [np.array(-255 * low / (high - low)), np.array(255 / (high - low))]
        mean, deviation = (np.broadcast_to(each, channels) for each in numbers)
        if not (np.isfinite(mean + deviation).all() and deviation.all()):
            raise ValueError(text)
    except (ValueError, ZeroDivisionError):
        raise BadInput(f"cannot read --pixels {text!r} for images of {channels} channels", _FORMS) from None
    order = list(range(channels))
    if spelled.startswith("bgr:"):
        order[:3] = order[2::-1]  # alpha stays last
    return order, mean, deviation


def _pixels(path: str, height: int | None, width: int | None, channels: int | None) -> Array:
    """Read an image, turn it upright, scale it until it covers the size, and crop it to its middle."""
    try:
        with Image.open(path, formats=("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):  # 16 bits, which `convert` would clip
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            if image.mode == "F" and not (1 < (peak := np.asarray(image).max()) <= 255 or peak == 0):
                raise ValueError("its pixels are floats that do not run from 0 to 255; give them in a .npy")
            image = image.convert(_MODES[channels])
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadInput(f"{path} cannot be read as an image: {gist(error)}") from None
    image = ImageOps.fit(image, (width or image.width, height or image.height), Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(image))
